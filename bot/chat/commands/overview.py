"""Commands that only tell."""

import asyncio
import time

from bot.agent.permissions import mode_of
from bot.agent.workbench import DEFAULT_PROJECT
from bot.chat.commands.choices import current_model
from bot.chat.commands.permissions import grants_of
from bot.chat.display import Block, Bold, Link, Message, Mono, Option, Picker, line
from bot.chat.office import Visit
from bot.chat.views.status import receipt_line
from bot.chat.views.text import brief, count, spending
from bot.store.sessions import SessionRow

LISTED_SESSIONS = 15
USAGE_DAYS = 30
USAGE_ROWS = 7


async def status(visit: Visit, argument: str) -> Message:
    state, settings, request = visit.state, visit.settings, visit.state.latest
    if not request:
        now = "Nothing has been asked yet"
    elif request.ended:
        now = receipt_line(request)
    elif cards := request.open_cards:
        now = f"⏸️ Waiting for {count(len(cards), 'decision')}"
    else:
        now = f"⏳ Working, after {count(len(request.rounds), 'round')}"
    problem = visit.services.toolbox.sandbox_problem
    sandbox = "off" if settings.sandbox == "off" else f"unavailable. {problem}" if problem else "on"
    place = state.choice("project") or DEFAULT_PROJECT if visit.platform else visit.thread.channel
    spent = spending([usage for each in state.requests for usage in each.usage])
    blocks: list[Block] = [
        line(now),
        line(
            "Model ", Mono(current_model(visit)), " · mode ", Mono(mode_of(settings, state)), " · project ", Mono(place)
        ),
        line(" · ".join([f"About {count(state.history.tokens(0), 'token')} of context", *spent])),
        line(
            "Session ", Mono(visit.thread.session), " · muted" if state.choice("muted") else "", f" · sandbox {sandbox}"
        ),
    ]
    if not (grants := grants_of(visit)):
        return Message((*blocks, line("No grants.")))
    options = tuple(Option(brief(words, 75), value) for value, words in grants.items())[:25]
    blocks += [line(Bold("Grants")), *(line("• ", brief(words, 200)) for words in grants.values())]
    return Message(tuple(blocks), pickers=(Picker("Revoke a grant", visit.scene.action("revoke"), options),))


async def own_sessions(visit: Visit, most: int) -> list[tuple[SessionRow, str]]:
    """With their links. A thread that the person can no longer see is left out."""
    rows = await visit.office.store.sessions.of_person(visit.thread.platform, visit.person.id, most)
    if not visit.platform:
        return [(row, "") for row in rows]
    links = await asyncio.gather(*(visit.platform.link(row.thread, visit.member) for row in rows))
    return [(row, link) for row, link in zip(rows, links, strict=True) if link]


async def sessions(visit: Visit, argument: str) -> Message:
    blocks = []
    for row, link in await own_sessions(visit, LISTED_SESSIONS):
        title = brief(row.title, 60) or "(untitled)"
        name = Link(link, title) if link else f"{row.id}  {title}"
        blocks.append(line("📌 " if row.pinned else "• ", name, Bold(" waits for you") if row.waiting else ""))
    return Message((line("Your threads:" if blocks else "You have no threads yet."), *blocks))


async def usage(visit: Visit, argument: str) -> Message:
    from bot.reports import ledger

    period = ledger.Period(since=time.time() - USAGE_DAYS * 86_400)
    person = "" if visit.roles.admin else visit.person.id
    report = await ledger.usage(visit.office.store.ledger, period=period, person=person)
    tokens = count(report.total.input_tokens + report.total.output_tokens, "token")
    whose = "Your" if person else "Everybody's"
    blocks = [line(f"{whose} last {USAGE_DAYS} days: {tokens}, cost {report.total.cost_text}")]
    for heading, rows in report.tables().items():
        if rows:
            shown = rows[-USAGE_ROWS:] if heading == "Day" else rows[:USAGE_ROWS]
            blocks.append(line(Bold(f"By {heading.lower()}")))
            blocks += [line(f"• {brief(label, 60)}: {total.cost_text}") for label, total in shown]
    return Message(tuple(blocks))
