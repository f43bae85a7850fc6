"""What a Slack account is to the bot's workspace, for one person and for thousands."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Literal

from threadhand.adapters.slack.api import Api, Json
from threadhand.chat.platform import Member, PlatformError, TryLater
from threadhand.session.events import Person
from threadhand_tools.backoff import Backoff

logger = logging.getLogger(__name__)

Standing = Literal["member", "colleague", "guest", "outsider"]
"""A colleague is a full member of another workspace of the same Enterprise organisation."""

FRESH_SECONDS = 300
REFRESH_SECONDS = 1_800
MAX_AGE_SECONDS = 3_600
PAGES_A_MINUTE = 20
PATIENCE_SECONDS = 2
LOOKUP_PAUSE_SECONDS = 1
MAX_LOOKUPS = 20
"""Slack allows 100 look-ups of a person a minute, and each new author of a message needs one too."""


@dataclass(frozen=True)
class Identity:
    user_id: str
    bot_id: str
    team_id: str
    enterprise_id: str
    url: str
    name: str


def member_of(user: Json, bot: Identity) -> Member:
    profile, standing = user.get("profile", {}), _standing(user, bot)
    name = profile.get("display_name") or profile.get("real_name") or user.get("name") or user["id"]
    is_app, has_left = _is_app(user), bool(user.get("deleted"))
    return Member(
        Person(user["id"], name),
        at_home=standing == "member" and not (is_app or has_left),
        guest=standing in ("guest", "outsider") or has_left,
        is_app=is_app,
        has_left=has_left,
    )


def _is_app(user: Json) -> bool:
    return bool(user.get("is_bot")) or user["id"] == "USLACKBOT"


def _standing(user: Json, bot: Identity) -> Standing:
    grid = user.get("enterprise_user", {})
    in_workspace = bot.team_id in (user.get("team_id"), *grid.get("teams", ()))
    if not in_workspace and not (bot.enterprise_id and grid.get("enterprise_id") == bot.enterprise_id):
        return "outsider"
    if user.get("is_restricted") or user.get("is_ultra_restricted"):
        return "guest"
    return "member" if in_workspace else "colleague"


class Roster:
    """The standing of every account. Slack cannot list a channel's guests, and listing 30,000 accounts takes over a
    minute. So the list is read in the background, and goes on after a rate limit where it stopped."""

    def __init__(
        self, api: Api, identity: Callable[[], Awaitable[Identity]], user: Callable[[str], Awaitable[Json | None]]
    ) -> None:
        self._api, self._identity, self._user = api, identity, user
        self._known: dict[str, tuple[float, Standing]] = {}
        """For each account: when it was read, and its standing."""
        self._listed_at = -math.inf
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def standings(self, ids: Collection[str]) -> dict[str, Standing]:
        """Apps and deactivated accounts count as members. Raises `TryLater` while too many are still unknown."""
        # A large workspace is listed less often, since each thousand accounts cost a call.
        self._list_if_older(min(max(FRESH_SECONDS, len(self._known) / 10), REFRESH_SECONDS))
        listing = self._tasks["listing"]
        if not listing.done():
            await asyncio.wait([listing], timeout=max(0, self._listed_at + PATIENCE_SECONDS - time.monotonic()))
        oldest = time.monotonic() - MAX_AGE_SECONDS
        unknown = [id for id in ids if id not in self._known or self._known[id][0] < oldest]
        if len(unknown) > MAX_LOOKUPS:
            if listing.done():
                self._start("look-ups", lambda: self._look_up_slowly(unknown))
            raise TryLater("I am still finding out who is in this Slack channel. Ask again in a few minutes.", 30)
        await asyncio.gather(*map(self._look_up, unknown))
        return {id: self._known[id][1] for id in ids}

    async def keep_fresh(self) -> None:
        """Runs until cancelled, so that no request has to wait for the list."""
        try:
            while True:
                self._list_if_older(FRESH_SECONDS)
                await asyncio.sleep(REFRESH_SECONDS)
        finally:
            for task in self._tasks.values():
                task.cancel()

    def _list_if_older(self, seconds: float) -> None:
        if time.monotonic() - self._listed_at > seconds and self._start("listing", self._list):
            self._listed_at = time.monotonic()

    def _start(self, name: str, work: Callable[[], Coroutine[Any, Any, None]]) -> bool:
        async def run() -> None:
            try:
                await work()
            except PlatformError as refusal:
                logger.warning("Cannot tell who is a guest in Slack. %s", refusal)

        if is_idle := name not in self._tasks or self._tasks[name].done():
            self._tasks[name] = asyncio.create_task(run())
        return is_idle

    async def _list(self) -> None:
        cursor = None

        async def read_page() -> None:
            nonlocal cursor
            bot, page = await self._identity(), await self._api.call("users.list", limit=999, cursor=cursor)
            for user in page["members"]:
                self._note(user, bot)
            cursor = page.get("response_metadata", {}).get("next_cursor")

        for pages in count(1):
            await _patiently(read_page)
            if not cursor:
                return
            if pages % PAGES_A_MINUTE == 0:
                await asyncio.sleep(60)

    async def _look_up_slowly(self, ids: list[str]) -> None:
        """The list lacks the people of other workspaces."""
        for id in ids:
            await _patiently(partial(self._look_up, id))
            await asyncio.sleep(LOOKUP_PAUSE_SECONDS)

    async def _look_up(self, id: str) -> None:
        self._note(await self._user(id) or {"id": id}, await self._identity())

    def _note(self, user: Json, bot: Identity) -> None:
        reads_nothing = _is_app(user) or user.get("deleted")
        self._known[user["id"]] = time.monotonic(), "member" if reads_nothing else _standing(user, bot)


async def _patiently(call: Callable[[], Awaitable[None]]) -> None:
    backoff = Backoff(first=1, longest=60)
    while True:
        try:
            return await call()
        except TryLater as delay:
            await asyncio.sleep(backoff.next_delay(at_least=delay.seconds))
