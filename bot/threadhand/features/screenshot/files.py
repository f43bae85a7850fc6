"""An HTML file's view of the workspace.

The page is opened at an http address whose requests the bot answers itself. From there a page cannot load `file:`
addresses, so every file that it shows has passed the rules. Module scripts and `fetch` work too, unlike at `file:`.
"""

import mimetypes
import os
from urllib.parse import quote, unquote, urlsplit

from threadhand_tools.files.safe_paths import SafePath, explained, locate, open_file
from threadhand_tools.folders import Folders
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, File, ToolError

FILES_ORIGIN = "http://workspace.localhost"
MAX_FILE_BYTES = 10_000_000


def url_of(page: SafePath) -> str:
    return FILES_ORIGIN + quote(os.fsencode(page.absolute))


def file_at(url: str, page: SafePath, folders: Folders, context: CallContext) -> File:
    """Raises `ToolError` with the reason that the page may not have the file."""
    path = unquote(urlsplit(url).path, errors="surrogateescape")
    if not path.startswith(tuple(f"{base}/" for base in folders.reachable)):
        # A built site names its files from its own root, as in /assets/app.js.
        path = page.parent.absolute + path
    place = locate(folders, path)
    # The page itself is in the call's preview, so a rule that asks about it has been answered.
    if place != page and not context.may_read(place.shown):
        raise ToolError(f"A rule guards {place.shown}.")
    with explained(place.shown), open_file(place) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ToolError(f"{place.shown} is over {MAX_FILE_BYTES:,} bytes. Serve it with a dev server instead.")
    if context.secrets and (text := data.decode(errors="replace")) != mask(text, context.secrets):
        raise ToolError(f"{place.shown} holds a configured secret, which a picture cannot mask.")
    return File(place.name, mimetypes.guess_type(place.name)[0] or "text/plain", data)


def guarded_path_in(url: str, folders: Folders, context: CallContext) -> str:
    """The guarded file that a dev server would send for this address, if it serves the workspace as it lies."""
    path = os.path.normpath(unquote(urlsplit(url).path))
    # Vite serves any file by its absolute path, as /@fs/PATH.
    relative = path.rpartition(f"{folders.root}/")[2].lstrip("/")
    return "" if not relative or context.may_read(relative) else relative
