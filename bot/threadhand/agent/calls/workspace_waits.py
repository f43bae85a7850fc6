"""The waits that stand between a call and the workspace. Asking the model waits for neither."""

from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.session.events import Event, ModelNote, ProjectOpened, ThreadNotice
from threadhand.session.request import Request
from threadhand.session.state import State
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import Risk, Tool
from threadhand_tools.workspace.open_project import OpenProject
from threadhand_tools.workspace.workspace import News, Workspace

FILES_MISSING = (
    "⚠️ This thread's newest files are missing from the bot's disk, as when a database is restored without its "
    "`workspaces` folder. The thread goes on without those unpublished changes. What was published is on its branch."
)


class WorkspaceWaits:
    """For the calls of one reply. A read needs the files; an edit or a command needs the setup command too."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._has_files = False
        self._is_set_up = False

    async def before_planning(self, tool: Tool | None) -> None:
        if not tool or not tool.local:
            return
        workspace = self._session.environment.workspace
        if not self._has_files:
            await wait_for_files(self._session)
            workspace.start_setup()
            self._has_files = True
        if tool.risk is not Risk.READS and not self._is_set_up:
            news = await workspace.wait_for_setup(lambda text: show_progress(self._session, text))
            await _record(self._session, news)
            self._is_set_up = True


async def wait_for_files(session: Session) -> None:
    workspace = session.environment.workspace
    news = await workspace.wait_for_files(lambda text: show_progress(session, text))
    if not session.thread.folder:
        journal = session.root.journal
        if copy_events(journal.state, workspace):
            await journal.record(lambda: copy_events(journal.state, workspace))
    await _record(session, news)


async def changed_files(session: Session, request: Request) -> tuple[str, ...]:
    """Takes the snapshot that ends the request's change."""
    started = [call for round in request.rounds for call in round.calls if call.started]
    written = [call.result.written if call.result else () for call in started]
    only = {path for paths in written for path in paths} if all(written) else set()
    return await session.environment.workspace.changed(request.snapshot, may_read=session.policy().may_read, only=only)


def copy_events(state: State, workspace: Workspace, switch: tuple[OpenProject, str] | None = None) -> list[Event]:
    """Brings the log's copies in step with the disk's. `switch` is the copy that becomes current, and its choice."""
    logged = state.copies
    choices = {folder: opened.choice for folder, opened in logged.items()} | {state.folder: state.choice("project")}
    current, choice = switch or (workspace.current, choices[state.folder])
    copies = [(each, choices[each.folder]) for each in workspace.projects if each.folder != current.folder]
    on_disk = [
        ProjectOpened(each.folder, choice, record.source, record.id)
        for each, choice in (*copies, (current, choice))
        if (record := each.files.record())
    ]
    new = [each for each in on_disk if each.folder not in logged or logged[each.folder].copy != each.copy]
    opened = [*(each for each in new if each is not on_disk[-1]), on_disk[-1]] if new or switch else []
    return [*opened, *_loss_of_files(state, workspace, is_copied_again=any(each.folder in logged for each in new))]


def _loss_of_files(state: State, workspace: Workspace, *, is_copied_again: bool) -> list[Event]:
    """Tells of each loss once. The disk may have lost a whole copy, or be older than the log."""
    newest = state.undoable.snapshot if state.undoable else ""
    key = f"missing-{newest}" if newest and not workspace.has(newest) else ""
    is_news = key not in state.notice_keys if key else is_copied_again
    # The files of a first run that posted nothing are erased on purpose.
    if not is_news or (not key and state.requests and state.requests[0].is_hidden):
        return []
    return [ThreadNotice(FILES_MISSING, key=key), ModelNote(FILES_MISSING)]


def show_progress(session: Session, text: str) -> None:
    session.report(Progress("restart", mask(text, session.secrets)))


async def _record(session: Session, news: News) -> None:
    events: list[Event] = []
    if news.note:
        events.append(ModelNote(mask(news.note, session.secrets)))
    if news.notice:
        events.append(ThreadNotice(news.notice))
    if events:
        show_progress(session, "")
        await session.root.journal.record(lambda: events)
