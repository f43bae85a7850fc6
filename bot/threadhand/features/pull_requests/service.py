"""The feature's parts, put together. Imported only once a forge is configured, because httpx is slow to load."""

from collections.abc import Mapping

from threadhand.agent.session import Session
from threadhand.errors import UsageProblem
from threadhand.features.pull_requests import publish, reading, record
from threadhand.features.pull_requests.clients import ForgeClients, ProjectAccess
from threadhand.features.pull_requests.location import locate
from threadhand.features.pull_requests.store import PullRequests
from threadhand.features.pull_requests.watcher import Watcher
from threadhand.host import Host
from threadhand_tools.arguments import define
from threadhand_tools.tool import CallContext, Plan, Risk, Tool, ToolError

AFTER_MERGE = (
    "This thread's pull request has been merged. Before you change more, call sync and merge the project's branch, "
    "or the next pull request will repeat the merged changes."
)


class PullRequestService:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._store = PullRequests(host.store.database)
        self.clients = ForgeClients(host.add_secret)
        self.watcher = Watcher(host, self.clients, self._store)

    def tools(self, session: Session) -> list[Tool]:
        try:
            if not locate(self._host.settings, session.environment.workspace.source):
                return []
        except UsageProblem:
            # The tools are offered, so that a call names the setting that is wrong.
            pass

        async def plan_publish(arguments: publish.PublishPullRequest, context: CallContext) -> Plan:
            publisher = publish.PullRequestPublisher(session, self._access(session), self._store, self.watcher)
            return await publisher.plan(arguments, context)

        async def plan_reading(arguments: reading.PullRequestArguments, context: CallContext) -> Plan:
            return await reading.PullRequestReader(session, self._access(session), self._store).plan(arguments, context)

        return [
            define("publish", publish.ABOUT, publish.PublishPullRequest, Risk.ACTS, plan_publish, always_asks=True),
            define("pull_request", reading.ABOUT, reading.PullRequestArguments, Risk.ACTS, plan_reading, local=False),
        ]

    async def git_credentials(self, source: str) -> Mapping[str, str]:
        return await self.clients.git_environment(self._host.settings, source)

    async def before_request(self, session: Session) -> str:
        """Tells the model what has happened on the forge, so that its next publish builds on that."""
        if record.is_fixing(session.state):
            return await self._fetch_reviewers_commits(session)
        watch = await self._store.get(session.id) if record.has_notices(session.state) else None
        if not watch or watch.source != session.environment.workspace.source:
            return ""
        if record.has_just_merged(session.state, watch):
            return AFTER_MERGE
        return await self._fetch_reviewers_commits(session) if watch.is_open and watch.has_others_commits else ""

    async def _fetch_reviewers_commits(self, session: Session) -> str:
        if not session.environment.sandbox.enabled:
            # A fetch obeys the workspace's git settings. Without a sandbox, `sync` therefore asks first.
            return "Reviewers may have pushed to this thread's branch. Call sync before you change anything."
        try:
            return await session.environment.workspace.fetch()
        except ToolError as error:
            return f"Reviewers' commits could not be fetched. {error}"

    def _access(self, session: Session) -> ProjectAccess:
        settings = self._host.settings
        try:
            project = locate(settings, session.environment.workspace.source)
        except UsageProblem as problem:
            raise ToolError(str(problem)) from None
        if project is None:
            raise ToolError("This thread's project has no forge any more. Call the tool again in a new request.")
        return self.clients.access(settings, project)
