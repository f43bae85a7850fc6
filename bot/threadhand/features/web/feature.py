"""The web console, and the `web` command that signs a person in to it. docs/web.md describes both."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from urllib.parse import urlsplit

from threadhand.chat.platform import Platform
from threadhand.conversations.access import has_role_anywhere, how_to_get_access
from threadhand.conversations.commands.command import Command
from threadhand.conversations.context import ActionContext
from threadhand.errors import Refusal
from threadhand.feature import Feature
from threadhand.features.web import WebSettings
from threadhand.features.web.live import Followers
from threadhand.features.web.platform import WebPlatform
from threadhand.features.web.store import LINK_SECONDS, SignIn, SignIns
from threadhand.host import Host
from threadhand.settings.schema import Settings
from threadhand.views.blocks import Link, Message, say


class _Web:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._platform: WebPlatform | None = None
        self.followers = Followers()

    def platforms(self, settings: Settings) -> Sequence[Platform]:
        if origin := settings.of(WebSettings).web_origin():
            self._platform = WebPlatform(self._host, origin)
        return [self._platform] if self._platform else []

    def page_of(self, session: str) -> str:
        return f"{self._platform.origin}/threads/{session}" if self._platform else ""

    def callback_page(self) -> str:
        """OAuth sends a code only over HTTPS, or to the browser's own machine."""
        origin = self._platform.origin if self._platform else ""
        is_fit = origin.startswith("https:") or urlsplit(origin).hostname in ("localhost", "127.0.0.1", "::1")
        return f"{origin}/callback" if is_fit else ""

    def listen(self) -> AbstractAsyncContextManager[object]:
        if not self._platform:
            return nullcontext()
        from threadhand.features.web.server import serving

        return serving(self._host, self._platform, self.followers)

    async def command(self, context: ActionContext, argument: str) -> Message:
        thread, member, sign_ins = context.thread, context.member, SignIns(context.store.database)
        if member.is_operator:
            raise Refusal("Run threadhand web for a link.")
        if argument:
            await sign_ins.revoke_all(context.person.id)
            self.followers.wake_all()
            return say("You are signed out of the web console everywhere.")
        settings, team, front_end = context.services.settings, context.team.state, context.actor.front_end
        if not (context.roles.user or await has_role_anywhere(member, thread, settings, team, front_end)):
            return how_to_get_access(member, settings, team)
        if not self._platform:
            raise Refusal("The web console is off. The operator can set web_port, and restart the bot.")
        # Otherwise a stolen sign-in could renew itself for ever.
        if context.actor.via != "chat":
            raise Refusal("A link is sent only in chat. Type !web there.")
        row = await context.store.sessions.get(thread.session)
        landing = f"/threads/{row.id}" if row and row.title and thread.id else "/"
        secret = await sign_ins.new_link(SignIn(thread.platform, context.person, landing))
        return say(
            Link(f"{self._platform.origin}/sign-in#{secret}", "Open the web console"),
            f". The link signs you in, works once, and ends in {LINK_SECONDS // 60} minutes. Do not pass it on.",
        )


def feature(host: Host) -> Feature:
    web = _Web(host)
    command = Command(
        "web",
        "Get a link to the web console, or sign out",
        web.command,
        "[sign-out]",
        "(sign[- ]?out)?",
        lambda context: ("sign-out",),
        checks_access=True,
        more_roles="approvers",
        in_thread=False,
        confidential=True,
    )
    return Feature(
        commands=[command],
        platforms=web.platforms,
        page_of=web.page_of,
        callback_page=web.callback_page,
        listen=web.listen,
        progress=web.followers.report,
        changed=web.followers.changed,
    )
