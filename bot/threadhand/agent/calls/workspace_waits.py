"""The waits that stand between a call and the workspace. Asking the model waits for neither."""

from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.session.events import Event, ModelNote, ProjectOpened, ThreadNotice
from threadhand.session.state import State
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import Risk, Tool
from threadhand_tools.workspace.open_project import OpenProject
from threadhand_tools.workspace.workspace import News, Workspace

FILES_MISSING = (
    "⚠️ This thread's files are missing from the bot's disk, as when a database is restored without the `workspaces` "
    "folder. It goes on with a fresh copy, without its unpublished work. What was published is still on its branch."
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
    if not new and not switch:
        return []
    if logged:
        is_lost = any(each.folder in logged for each in new)
    else:
        # An older version logged no copies, and gave them no id. It did log that they were changed.
        is_lost = all(each.copy for each in new) and any(request.files for request in state.requests)
    # The files of a run that posted nothing are erased on purpose.
    must_tell = is_lost and not (state.requests and state.requests[0].is_hidden)
    told: list[Event] = [ThreadNotice(FILES_MISSING), ModelNote(FILES_MISSING)] if must_tell else []
    return [*(each for each in new if each is not on_disk[-1]), on_disk[-1], *told]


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
