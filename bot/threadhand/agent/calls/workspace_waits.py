"""The waits that stand between a call and the workspace. Asking the model waits for neither."""

from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.session.events import Event, ModelNote, ThreadNotice
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import Risk, Tool
from threadhand_tools.workspace.workspace import News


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
    news = await session.environment.workspace.wait_for_files(lambda text: show_progress(session, text))
    await _record(session, news)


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
