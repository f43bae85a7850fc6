"""The feature's parts, put together. Imported only once a forge is configured, because httpx is slow to load."""

from collections.abc import Mapping

from threadhand.agent.session import Session
from threadhand.errors import UsageProblem
from threadhand.features.pull_requests import publish, record
from threadhand.features.pull_requests.clients import ForgeClients
from threadhand.features.pull_requests.events import ForgeEvents
from threadhand.features.pull_requests.location import locate
from threadhand.features.pull_requests.people.people import ForgePeople
from threadhand.features.pull_requests.polling import Polling
from threadhand.features.pull_requests.proposal import PublishPullRequest
from threadhand.features.pull_requests.store import PullRequests, Watch
from threadhand.features.pull_requests.tool.arguments import ABOUT, PullRequestArguments
from threadhand.features.pull_requests.tool.tool import PullRequestCall
from threadhand.features.pull_requests.watcher import Watcher
from threadhand.host import Host
from threadhand_tools.arguments import define
from threadhand_tools.tool import CallContext, Plan, Risk, Tool, ToolError
from threadhand_tools.workspace.open_project import OpenProject

AFTER_MERGE = (
    "This thread's pull request has been merged. Before you change more, call sync and merge the project's branch, "
    "or the next pull request will repeat the merged changes."
)


class PullRequestService:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._store = PullRequests(host.store.database)
        self._clients = ForgeClients(host.add_secret)
        self.people = ForgePeople(host, self._clients)
        self.events = ForgeEvents(host, self._clients, self._store, self.people)
        self._watcher = Watcher(host, self._clients, self._store, self.events, self.people)
        self.polling = Polling(host, self._clients, self._store, self._watcher)

    def tools(self, session: Session) -> list[Tool]:
        async def plan_publish(arguments: PublishPullRequest, context: CallContext) -> Plan:
            publisher = publish.PullRequestPublisher(session, self._clients, self._store, self._watcher, self.people)
            return await publisher.plan(arguments, context)

        async def plan_call(arguments: PullRequestArguments, context: CallContext) -> Plan:
            return await PullRequestCall(session, self._clients, self._store, arguments).plan(context)

        workspace, tools = session.environment.workspace, []
        if self._has_forge(workspace.current):
            model = PublishPullRequest
            tools.append(define("publish", publish.ABOUT, model, Risk.ACTS, plan_publish, always_asks=True))
        if any(map(self._has_forge, workspace.projects)):
            tools.append(define("pull_request", ABOUT, PullRequestArguments, Risk.ACTS, plan_call, local=False))
        return tools

    def prompt(self, session: Session) -> str:
        try:
            project = locate(self._host.settings, session.environment.workspace.source)
        except UsageProblem:
            return ""
        return f"publish opens a pull request in {project.path} on {project.forge_name}." if project else ""

    async def git_credentials(self, source: str) -> Mapping[str, str]:
        return await self._clients.git_environment(self._host.settings, source)

    async def before_request(self, session: Session) -> str:
        """Tells the model what has happened on the forge, so that its next publish builds on that."""
        watches = await self._store.of_thread(session.id) if record.has_notices(session.state) else {}
        workspace, notes = session.environment.workspace, []
        for copy in workspace.projects:
            watch = watches.get(copy.folder)
            if watch and watch.source == copy.source and (note := await self._news(session, copy, watch)):
                elsewhere = f"In the project {copy.name} (call use_project before you work on it): "
                notes.append(note if copy is workspace.current else elsewhere + note)
        return "\n".join(notes)

    async def aclose(self) -> None:
        await self.polling.aclose()
        await self._clients.aclose()

    async def _news(self, session: Session, copy: OpenProject, watch: Watch) -> str:
        if record.has_just_merged(session.state, watch):
            return (
                "The pull request is merged. For more work, checkout without a number."
                if watch.is_adopted
                else AFTER_MERGE
            )
        if not (record.is_fixing(session.state, watch) or (watch.is_open and watch.has_others_commits)):
            return ""
        if not session.environment.sandbox.enabled:
            # A fetch obeys the workspace's git settings. Without a sandbox, `sync` therefore asks first.
            return "Reviewers may have pushed to this thread's branch. Call sync before you change anything."
        try:
            note = await copy.fetch()
        except ToolError as error:
            note = f"Reviewers' commits could not be fetched. {error}"
        if (held := copy.publisher.record()) and held.branch != watch.branch:
            note += f" The workspace holds another branch now, so checkout {watch.number} first."
        return note

    def _has_forge(self, copy: OpenProject) -> bool:
        try:
            return locate(self._host.settings, copy.source) is not None
        except UsageProblem:
            return True  # The tools are offered, so that a call names the setting that is wrong.
