"""The `inbox` command and App Home: what waits for one person, across channels."""

from threadhand.conversations.access import has_role_anywhere, how_to_get_access
from threadhand.conversations.commands.command import Command
from threadhand.conversations.context import ActionContext
from threadhand.feature import Feature
from threadhand.features.inbox.home import HomePages
from threadhand.features.inbox.listing import OpenThreads, waiting_section
from threadhand.host import Host
from threadhand.views.blocks import Message


def feature(host: Host) -> Feature:
    open_threads = OpenThreads(host)
    home = HomePages(host, open_threads)

    async def inbox(context: ActionContext, argument: str) -> Message:
        member, front_end = context.member, context.actor.front_end
        settings, team = context.services.settings, context.team.state
        # An approver need not be a user, and may approve only in another channel or on one project.
        if not (context.roles.user or await has_role_anywhere(member, context.thread, settings, team, front_end)):
            return how_to_get_access(member, settings, team)
        threads = await open_threads.on(context.thread.platform)
        waiting = await open_threads.waiting_for(member, front_end, threads)
        return await waiting_section(waiting, member, front_end, settings)

    command = Command(
        "inbox",
        "List what waits for you",
        inbox,
        checks_access=True,
        more_roles="approvers",
        in_thread=False,
        confidential=True,
        slow=True,
        bare=True,
    )
    return Feature(
        commands=[command],
        home_opened=home.open,
        home_changed=home.redraw,
        changed=home.session_changed,
        background=home.keep_current,
    )
