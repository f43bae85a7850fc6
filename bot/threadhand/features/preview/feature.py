"""The `preview` tool: a link through which people open a thread's dev server.

A preview lives in the process that runs the thread's commands, and ends with the command that it shows.
"""

import asyncio
import socket
from collections.abc import Sequence
from functools import partial

from pydantic import Field

from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.features.preview import PreviewSettings
from threadhand.host import Host
from threadhand.settings.schema import Settings
from threadhand_tools.arguments import Arguments, define
from threadhand_tools.network.listeners import addresses_in_host_network, ports_in_private_network
from threadhand_tools.network.preview import PreviewServer, listen, public_url
from threadhand_tools.network.sockets import dial
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.shell.job import Job
from threadhand_tools.tool import CallContext, Output, Plan, Preview, Risk, Tool, ToolError


class PreviewArguments(Arguments):
    port: int = Field(gt=0, lt=65536)


class Previews:
    def __init__(self) -> None:
        self._links: dict[tuple[Job, int], str] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def tools(self, session: Session) -> Sequence[Tool]:
        sandbox = session.environment.sandbox
        if not (sandbox.private_network or sandbox.network):
            return []
        about = "Post a link through which people open your running dev server."
        return [define("preview", about, PreviewArguments, Risk.ACTS, partial(self._plan, session), always_asks=True)]

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _plan(self, session: Session, arguments: PreviewArguments, context: CallContext) -> Plan:
        port, network = arguments.port, session.environment.sandbox.private_network
        job = await _job_listening_on(port, session.environment.shell.running_jobs(), network)

        async def run() -> Output:
            link = self._links.get((job, port)) or self._open(session, job, port, network)
            return Output(
                "The link is posted in the thread. It works until the server's process ends.",
                announcement=f"Preview of port {port}: <{link}>\n\n"
                "Anybody who has this link can use it, until the server's process ends.",
            )

        warning = f"Anybody who has the link can use the server that this command runs on port {port}."
        return Plan(Preview(f"port {port}", job.line, "bash", warnings=(warning,)), run)

    def _open(self, session: Session, job: Job, port: int, network: ThreadNetwork | None) -> str:
        settings = session.settings
        listener = listen(settings.of(PreviewSettings).preview_host, settings.of(PreviewSettings).preview_ports)
        url = public_url(
            settings.of(PreviewSettings).preview_host,
            listener.getsockname()[1],
            settings.of(PreviewSettings).preview_url,
        )
        connect = partial(network.connect, port) if network else partial(_connect_in_host_network, job, port)
        server = PreviewServer(listener, url, port, connect)
        self._links[job, port] = server.link
        task = asyncio.create_task(self._serve_until_ended(server, job, port))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return server.link

    async def _serve_until_ended(self, server: PreviewServer, job: Job, port: int) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                serving = group.create_task(server.run())
                await job.ended()
                serving.cancel()
        finally:
            del self._links[job, port]


async def _job_listening_on(port: int, jobs: Sequence[Job], network: ThreadNetwork | None) -> Job:
    """Only a port that one of the thread's commands holds can be shown: any other may be a service of the host's."""
    open_ports: set[int] = set()
    for job in jobs:
        if job.pid is None:
            continue
        if network:
            open_ports.update(await asyncio.to_thread(ports_in_private_network, job.pid))
        else:
            open_ports.update(await asyncio.to_thread(addresses_in_host_network, job.pid))
        if port in open_ports:
            return job
    others = ", ".join(map(str, sorted(open_ports)[:10])) or "none"
    raise ToolError(
        f"No process of this thread listens on port {port} (open ports: {others}). "
        "Start the server with run_shell, and wait until it is ready."
    )


async def _connect_in_host_network(job: Job, port: int) -> socket.socket:
    """Checks again each time, since any program on the machine may take a port that the dev server lets go of."""
    addresses = await asyncio.to_thread(addresses_in_host_network, job.pid) if job.pid else {}
    if port not in addresses:
        raise ConnectionRefusedError
    return await dial([addresses[port]], port)


def _site(settings: Settings) -> str:
    own = settings.of(PreviewSettings)
    return public_url(own.preview_host, 1, own.preview_url)


def feature(host: Host) -> Feature:
    previews = Previews()
    return Feature(tools=previews.tools, agent_site=_site, aclose=previews.aclose)
