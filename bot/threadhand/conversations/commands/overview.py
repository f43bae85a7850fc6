"""Commands that only report."""

import asyncio
import re
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from threadhand.conversations.access import actor_in
from threadhand.conversations.commands.choices import current_model, current_project
from threadhand.conversations.commands.permissions import grants_of, mode_caveat
from threadhand.conversations.context import ActionContext
from threadhand.policy.permissions import mode_of, thread_settings
from threadhand.policy.waits import waits_of
from threadhand.session.log import Thread
from threadhand.store.sessions import SessionRow
from threadhand.views.blocks import Block, Bold, Link, Message, Mono, Option, Picker, line
from threadhand.views.status.message import receipt_line
from threadhand.views.text import brief, count, spending

LISTED_SESSIONS = 15
MAX_WAITING = 100
USAGE_DAYS = 30
USAGE_ROWS = 7
USAGE_PERIOD = r"(today|yesterday|(this|last) (week|month)|(last )?[1-9]\d{0,3} days?)?"


async def status(context: ActionContext, argument: str) -> Message:
    state, settings, request = context.state, context.settings, context.state.latest
    if not request:
        now = "Nothing has been asked yet"
    elif request.ended:
        now = receipt_line(request)
    elif cards := request.open_cards:
        now = f"⏸️ Waiting for {count(len(cards), 'decision')}"
    else:
        now = f"⏳ Working, after {count(len(request.rounds), 'round')}"
    problem = context.services.shared_tools.sandbox_problem
    sandbox = "off" if settings.sandbox == "off" else f"unavailable. {problem}" if problem else "on"
    place = str(context.thread.folder or current_project(context))
    spent = spending([usage for each in state.requests for usage in each.usage])
    blocks: list[Block] = [
        line(now),
        line(
            "Model ",
            Mono(current_model(context)),
            " · mode ",
            Mono(mode_of(settings, state)),
            " · project ",
            Mono(place),
        ),
        line(" · ".join([f"About {count(state.history.tokens(0), 'token')} of context", *spent])),
        line(
            "Session ",
            Mono(context.thread.session),
            " · muted" if state.choice("muted") else "",
            f" · sandbox {sandbox}",
        ),
    ]
    if caveat := mode_caveat(context):
        blocks.append(line(caveat))
    if not (grants := grants_of(context)):
        return Message((*blocks, line("No grants.")))
    options = tuple(Option(brief(words, 75), value) for value, words in grants.items())[:25]
    blocks += [line(Bold("Grants")), *(line("• ", brief(words, 200)) for words in grants.values())]
    return Message(tuple(blocks), pickers=(Picker("Revoke a grant", context.view_context.action("revoke"), options),))


async def own_sessions(context: ActionContext, most: int) -> list[tuple[SessionRow, str]]:
    """The threads that the person has asked in or may approve in, with links. Those they cannot see are left out."""
    own = await context.store.sessions.of_person(context.thread.platform, context.person.id, most)
    by_id = {row.id: row for row in (*own, *await _waiting_for_approval_by(context))}
    rows = sorted(by_id.values(), key=lambda row: (row.pinned, row.updated), reverse=True)[:most]
    links = await asyncio.gather(*(context.actor.front_end.link(row.thread, context.member) for row in rows))
    return [(row, link) for row, link in zip(rows, links, strict=True) if link is not None]


async def _waiting_for_approval_by(context: ActionContext) -> list[SessionRow]:
    """Uses the same checks as a click on Approve, so roles from chat and from groups count as they are now."""
    actor = context.actor
    found = []
    for row in await context.store.sessions.waiting(context.thread.platform, MAX_WAITING):
        roles = (await actor_in(context.services, row.thread, actor.member, actor.front_end, via=actor.via)).roles
        if not (roles.approver or roles.admin):
            continue
        state = (await context.services.journals.open(row.id)).state
        settings = thread_settings(context.services.settings, row.thread, state)
        waits = waits_of(state)
        if any(wait.is_for(actor.person.id, settings, approver=roles.approver, admin=roles.admin) for wait in waits):
            found.append(replace(row, waiting=True))
    return found


async def sessions(context: ActionContext, argument: str) -> Message:
    blocks = []
    for row, link in await own_sessions(context, LISTED_SESSIONS):
        title = brief(row.title, 60) or "(untitled)"
        name = Link(link, title) if link else f"{row.id}  {title}"
        blocks.append(line("📌 " if row.pinned else "• ", name, Bold(" waits for you") if row.waiting else ""))
    return Message((line("Your threads:" if blocks else "You have no threads yet."), *blocks))


async def usage(context: ActionContext, argument: str) -> Message:
    from threadhand.reports import ledger

    zone = ZoneInfo(context.settings.timezone)
    words, first, last = _days_meant(argument, datetime.now(zone).date())
    period = ledger.parse_period(first.isoformat(), last.isoformat(), zone)
    person = "" if context.roles.admin else context.person.id
    report = await ledger.usage(context.store.ledger, period=period, person=person, zone=zone)
    channels = [place for place, _ in ledger.dearest_first(report.by_channel.items())[:USAGE_ROWS]]
    names = await asyncio.gather(*(_name_if_visible(context, Thread(*place)) for place in channels))
    report.channel_names = dict(zip(channels, names, strict=True))
    tokens = count(report.total.input_tokens + report.total.output_tokens, "token")
    whose = "Your" if person else "Everybody's"
    blocks = [line(f"{whose} usage {words}: {tokens}, cost {report.total.cost_text}")]
    # Each of these would only repeat the total.
    needless = {"Person": bool(person), "Project": set(report.by_project) == {ledger.NO_PROJECT}, "Day": first == last}
    for heading, rows in report.tables().items():
        if rows and not needless.get(heading):
            shown = rows[-USAGE_ROWS:] if heading == "Day" else rows[:USAGE_ROWS]
            blocks.append(line(Bold(f"By {heading.lower()}")))
            blocks.append(line("\n".join(f"• {brief(label, 60)}: {total.cost_text}" for label, total in shown)))
    return Message(tuple(blocks))


def _days_meant(argument: str, today: date) -> tuple[str, date, date]:
    """The period in words, and its first and last day. `argument` fits `USAGE_PERIOD`."""
    words, day = argument.lower(), timedelta(days=1)
    monday, first_of_month = today - today.weekday() * day, today.replace(day=1)
    named = {
        "today": (today, today),
        "yesterday": (today - day, today - day),
        "this week": (monday, today),
        "last week": (monday - 7 * day, monday - day),
        "this month": (first_of_month, today),
        "last month": ((first_of_month - day).replace(day=1), first_of_month - day),
    }
    if words in named:
        return words, *named[words]
    days = int(number[0]) if (number := re.search(r"\d+", words)) else USAGE_DAYS
    return f"in the last {count(days, 'day')}", today - (days - 1) * day, today


async def _name_if_visible(context: ActionContext, channel: Thread) -> str:
    """A private channel's name is private too, even from the bot's admin."""
    front_end = context.actor.front_end
    if channel.platform != context.thread.platform or await front_end.link(channel, context.member) is None:
        return ""
    return await front_end.channel_name(channel.channel)
