"""The whole output of a command whose result was cut for the model. The shell saves it in the scratch folder."""

import asyncio
import re

from threadhand.agent.environment.environment import folders_of
from threadhand.conversations.context import ActionContext
from threadhand.session.events import Finished
from threadhand_tools.files.safe_paths import SafePath, open_file
from threadhand_tools.shell.transcript import MAX_SAVED_CHARACTERS
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import ToolError

MAX_BYTES = 4 * MAX_SAVED_CHARACTERS
MAX_SHOWN_BYTES = 200_000
"""A longer output is downloaded, since a browser is slow to lay it out."""
GONE = "The whole output is not at hand. A thread keeps its newest ones, and packs them away while it is idle."
_NOTICE = re.compile(r"^\[[\d,]+ bytes cut here, .*/(output-\w+\.log)\]$", re.MULTILINE | re.ASCII)


def saved_name(result: Finished | None) -> str:
    """Taken from the result's text, so an erased result leads to no file."""
    return found[1] if result and (found := _NOTICE.search(result.text)) else ""


async def saved_output(context: ActionContext, name: str, *, most: int) -> str | None:
    """None if it is gone, and empty if it has over `most` bytes."""
    # Commands can write to this folder, so no link is followed, and the text is masked again.
    place = SafePath(str(folders_of(context.settings.home, context.thread).scratch), (name,), in_workspace=False)
    secrets = context.secrets

    def read() -> str | None:
        try:
            with open_file(place) as file:
                data = file.read(most + 1)
        except (OSError, ToolError):
            return None
        return "" if len(data) > most else mask(data.decode(errors="replace"), secrets) or None

    return await asyncio.to_thread(read)
