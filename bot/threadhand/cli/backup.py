"""`backup` and `restore`: the whole home as one file."""

import asyncio
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, ProgressColumn, TimeRemainingColumn

from threadhand.accounts.vault import KEY_FILE, LOCKS
from threadhand.cli.output import agrees, complain, is_interactive, say
from threadhand.cli.records import opened
from threadhand.errors import Problem, UsageProblem
from threadhand.locks import sole_use
from threadhand.session.events import ModelNote, Person, Stopped, ThreadNotice
from threadhand.session.journal import Journals
from threadhand.settings.loading import home_folder, load_settings
from threadhand.settings.schema import Settings
from threadhand.store.backup.archive import Advance, read_archive, write_archive
from threadhand.store.backup.walk import walk
from threadhand.store.database import transfer
from threadhand.store.database.engines import FILE_NAME, locate
from threadhand.store.store import Store, make_private
from threadhand_tools.atomic import replacing

DRAFT = ".threadhand-draft-"
REPLACED = "replaced-"
OF_THE_MACHINE = ("serve.lock", "locks", "home.mark", "lost+found", KEY_FILE, LOCKS, f"{DRAFT}*", f"{REPLACED}*")
"""What in a home is neither backed up nor replaced."""
NOT_COPIED = (f"{FILE_NAME}*", "projects")
"""The database is read through a transaction instead, and the projects' mirrors are fetched again."""
MAX_NAMED = 10
STOPPED = (
    "⚠️ The bot was restored from a backup taken during this request, which may have been finished since. "
    "So it is stopped. Check what was done before asking again."
)


def backup(file: Path) -> None:
    settings, file = load_settings(), Path(os.path.expanduser(file))
    home, left_out = settings.home, dict[str, str]()
    if os.path.lexists(file):
        raise UsageProblem(f"{file} already exists. Choose another name, or move it away.")
    if file.resolve().is_relative_to(home.resolve()):
        raise UsageProblem(f"{file} is inside the home, so each later backup would hold it. Choose another folder.")
    try:
        with (
            tempfile.TemporaryDirectory(dir=file.parent, prefix=DRAFT) as folder,
            replacing(file, durable=True) as draft,
        ):
            # The database comes first. Files that are newer than the log are what any crash leaves behind.
            with _progress("Reading the database", None):
                asyncio.run(_save_database(settings, Path(folder, FILE_NAME)))
                parts = [(Path(folder), [FILE_NAME]), (home, _names(home, *OF_THE_MACHINE, *NOT_COPIED))]
                sized = chain(*(walk(*part, lambda path, why: None, lock=False) for part in parts))
                total = sum(each.status.st_size for each in sized if stat.S_ISREG(each.status.st_mode))
            with _progress("Writing the backup", total) as advance:
                write_archive(draft, chain(*(walk(*part, left_out.__setitem__, lock=True) for part in parts)), advance)
    except OSError as error:
        raise Problem(f"Cannot write {file}: {error.strerror}. Choose a writable folder with room for it.") from None
    say(f"Wrote {file} ({decimal(file.stat().st_size)}). It holds the bot's keys, so keep it private.")
    if (home / KEY_FILE).exists():
        say(f"It leaves out {home / KEY_FILE}. Keep a copy elsewhere, or people must connect their accounts again.")
    if left_out:
        complain(*(f"{path[:300]}: {why}." for path, why in list(left_out.items())[:MAX_NAMED]))
        raise Problem(f"The backup lacks {len(left_out):,} path(s) that could not be read. Mend them, and try again.")


async def _save_database(settings: Settings, file: Path) -> None:
    async with opened(settings) as store:
        await transfer.backup(store, file)


def restore(file: Path, *, confirmed: bool, keep_database: bool) -> None:
    home, file = home_folder(os.environ), Path(os.path.expanduser(file))
    size = file.stat().st_size
    with ExitStack() as stack:
        in_use = f"The bot is running on {home}. Stop it, its workers and its terminals, then try again."
        stack.enter_context(sole_use(home / "serve.lock", in_use))
        for terminal in home.glob("locks/*"):
            # Only tried, since a home may have more of these than a process may keep open.
            with sole_use(terminal, in_use):
                pass
        kept = (f"{FILE_NAME}*",) if keep_database else ()
        present = [name for name in _names(home, *OF_THE_MACHINE, *kept) if home / name != file.absolute()]
        aside = home / f"{REPLACED}{time.strftime('%Y%m%d-%H%M%S')}"
        if present and not confirmed:
            _confirm(home, aside)

        draft = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home, prefix=DRAFT)))
        with _progress("Reading the backup", size) as advance:
            read_archive(file, draft, advance)
        if not (draft / FILE_NAME).is_file():
            raise Problem(f"{file} has no database. Nothing was changed. Use another backup.")
        settings, server = load_settings(environ={**os.environ, "THREADHAND_HOME": str(draft)}), ""
        lacks_key = not keep_database and not (home / KEY_FILE).exists() and asyncio.run(_has_accounts(settings))
        if not keep_database:
            with _progress("Restoring the database", None):
                server = asyncio.run(_restore_database(settings))

        make_private(home)
        if present:
            aside.mkdir(mode=0o700)
        for name in present:
            (home / name).rename(aside / name)
        for name in _names(draft, *OF_THE_MACHINE, *([f"{FILE_NAME}*"] if server else kept)):
            (draft / name).rename(home / name)
        os.sync()
    say(f"Restored {file} to {home}{f', and its database to {server}' if server else ''}.")
    if present:
        say(f"What the home held before is in {aside}. Delete that once the bot runs well.")
    if not keep_database:
        say("What was asked or due since the backup will start nothing, since the bot may have done it already.")
    if lacks_key:
        say(f"The backup has connected accounts but not their key. Put {home / KEY_FILE} back before anybody connects.")
    say("`threadhand doctor` checks the settings on this machine.")


async def _has_accounts(settings: Settings) -> bool:
    async with opened(settings.model_copy(update={"database_url": None})) as unpacked:
        return bool(await unpacked.accounts.every())


async def _restore_database(settings: Settings) -> str:
    """Upgrades the unpacked file, and copies it to the server if the settings name one. Returns that server."""
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    async with opened(settings.model_copy(update={"database_url": None})) as unpacked:
        await unpacked.properties.note_restore()
        await _stop_requests(unpacked)
        if locate(settings.home, url).get_backend_name() == "sqlite":
            return ""
        try:
            async with opened(settings) as target:
                await transfer.copy_database(unpacked, target)
        except Problem as problem:
            raise Problem(
                f"{problem}\nNothing was restored. THREADHAND_DATABASE_URL chooses another database than the "
                "backup's settings name, and --keep-database restores only the files."
            ) from None
        return target.database.place


async def _stop_requests(store: Store) -> None:
    """A request that was under way has most likely been finished since. One at a card needs a person anyway."""
    journals = Journals(store.log)
    for session in await store.sessions.at_work():
        journal = await journals.open(session)
        if (request := journal.state.active) and not (request.waits_for_person or request.stopped_by):
            await journal.append(Stopped(Person("", "Threadhand")), ThreadNotice(STOPPED), ModelNote(STOPPED))


def _names(folder: Path, *skipped: str) -> list[str]:
    return [name for name in sorted(os.listdir(folder)) if not any(fnmatch(name, pattern) for pattern in skipped)]


def _confirm(home: Path, aside: Path) -> None:
    about = f"{home} is not empty. What it holds would be moved to {aside.name} inside it."
    if not is_interactive():
        raise UsageProblem(f"{about} Add --yes, or set THREADHAND_HOME to an empty folder.")
    say(about)
    if not agrees("Restore over it?"):
        raise Problem("Nothing was changed.")


@contextmanager
def _progress(label: str, total: int | None) -> Iterator[Advance]:
    """A bar on a terminal, and nothing in a log or a pipe."""
    columns: list[ProgressColumn] = [DownloadColumn(), TimeRemainingColumn()] if total else []
    console, is_hidden = Console(stderr=True), not sys.stderr.isatty()
    with Progress("{task.description}", BarColumn(), *columns, console=console, disable=is_hidden) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)
