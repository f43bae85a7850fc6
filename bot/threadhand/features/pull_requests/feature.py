"""Opens a pull request at `publish`, watches it, and wakes the agent for failed checks and reviews."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from threadhand.accounts.provider import Provider
from threadhand.agent.session import Session
from threadhand.feature import Feature
from threadhand.features.pull_requests import ForgeSettings
from threadhand.features.pull_requests.location import uses_forge
from threadhand.host import Host
from threadhand.outside_events import EventSource
from threadhand.session.events import ThreadNotice
from threadhand_tools.tool import Tool

if TYPE_CHECKING:
    from threadhand.features.pull_requests.service import PullRequestService


def _milestone(notice: ThreadNotice) -> str:
    from threadhand.features.pull_requests.record import milestone_of

    return milestone_of(notice)


def feature(host: Host) -> Feature:
    loaded: list[PullRequestService] = []

    def service() -> "PullRequestService | None":
        """None while the settings name no forge. A reload may change that."""
        if not uses_forge(host.settings):
            return None
        if not loaded:
            from threadhand.features.pull_requests.service import PullRequestService

            loaded.append(PullRequestService(host))
        return loaded[0]

    def tools(session: Session) -> Sequence[Tool]:
        active = service()
        return active.tools(session) if active else ()

    def prompt(session: Session) -> str:
        active = service()
        return active.prompt(session) if active else ""

    def events(kind: str) -> EventSource | None:
        active = service()
        return active.events if active and kind in ("mention", "pull_request") else None

    def providers() -> Sequence[Provider]:
        active = service()
        return list(active.people.providers.values()) if active else ()

    async def git_credentials(source: str) -> Mapping[str, str]:
        active = service()
        return await active.git_credentials(source) if active else {}

    async def before_request(session: Session) -> str:
        active = service()
        return await active.before_request(session) if active else ""

    async def background() -> None:
        while True:
            # Sleeping first gives the chat platforms time to connect. A fix needs them, to check the requester's roles.
            await asyncio.sleep(host.settings.of(ForgeSettings).forge_poll_seconds)
            if active := service():
                await active.polling.start_pass()

    async def aclose() -> None:
        for each in loaded:
            await each.aclose()

    return Feature(
        tools=tools,
        prompt=prompt,
        events=events,
        providers=providers,
        milestone=_milestone,
        changed=lambda session: loaded[0].polling.note_change(session) if loaded else None,
        git_credentials=git_credentials,
        before_request=before_request,
        background=background,
        aclose=aclose,
    )
