"""The one path that every call takes before it runs: validate it, apply the policy, and ask if need be."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import TypeVar

from threadhand.accounts.accounts import MustConnect
from threadhand.agent.calls.accounts import connect_card, has_owners_consent, owners_card
from threadhand.agent.progress import Progress
from threadhand.agent.session import Session
from threadhand.errors import Problem
from threadhand.policy.holdings import authors_of
from threadhand.policy.permissions import channel_grants, grants_in_force
from threadhand.policy.ruling import ANY_HOST, BY_BLANKET, BY_GRANT, READ_ONLY, Policy, Ruling
from threadhand.session.events import Asked, Finished, Outcome, Person
from threadhand.session.journal import TEAM
from threadhand.session.request import Call, Card
from threadhand.session.work import commands_run, files_written
from threadhand_tools.text.graphemes import head
from threadhand_tools.text.secrets import mask
from threadhand_tools.text.truncate import truncate
from threadhand_tools.tool import CallContext, Json, PathDenied, Plan, Preview, Risk, Tool, ToolError, ToolLimits

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_SUMMARY = 100
READ_IN_PLACE = 300
"""Characters. A longer command or diff is judged and masked off the event loop, so that other threads go on."""
HELPER_REFUSAL = "A helper can only read, and only what needs no approval. Say in your answer what you could not see."


@dataclass(frozen=True)
class AuthorizedCall:
    """Leave for a call to run this plan. It lapses if the call gets a newer card than `card`."""

    plan: Plan
    preview: Preview
    risk: Risk
    local: bool
    card: Card | None
    basis: str
    """Why the call needs no card, if it has none."""
    granted_by: Person | None
    read_only: bool = False
    """A command that the sandbox keeps from changing anything."""


def limits_of(session: Session) -> ToolLimits:
    settings = session.settings
    # A token is about four bytes, so one byte for each token of the window fills a quarter of the window.
    result_bytes = min(int(settings.max_result_kb * 1_000), max(session.window or 10**9, 2_000))
    megabytes = (settings.max_edit_mb, settings.max_attachment_mb)
    return ToolLimits(settings.max_result_lines, result_bytes, *(int(size * 1e6) for size in megabytes))


def result_of(session: Session, call: Call, outcome: Outcome, text: str) -> Finished:
    """Every result passes through here, to be masked and cut before it is stored."""
    preview = call.card.asked.preview if call.card else Preview("")
    text = truncate(mask(text, session.secrets), limits_of(session))
    summary = call.started.summary if call.started else preview.summary
    return Finished(call.id, outcome, text or "(no output)", summary, folder=preview.folder)


async def authorize(
    session: Session, call: Call, tools: dict[str, Tool], *, may_prepare: bool = False
) -> Finished | Asked | AuthorizedCall:
    """The call's result if it cannot run, a card if a person must decide, or else leave to run.

    With `may_prepare`, the call's turn has come, so its `Plan.first` runs.
    """
    try:
        if call.name not in tools:
            # After a restart, the call's MCP server may still be starting.
            await session.services.shared_tools.mcp.wait_for_tool(call.name)
            tools.update(session.usable_tools())
        _require_open(session)
        tool, arguments = _understand(call, tools)
        if tool.risk is not Risk.READS or not tool.local:
            await session.services.journals.open(TEAM)  # Another process may have granted or revoked something.
        policy = _policy(session)
        plan = await tool.plan(arguments, _context(session, call, tool, policy))
    except MustConnect as needed:
        return connect_card(call, needed)
    except PathDenied as denial:
        return _refuse(session, call, "denied", _denied(str(denial)))
    except ToolError as error:
        return _refuse(session, call, "invalid", str(error))
    except Problem:
        raise  # The database, not the call, is at fault.
    except Exception as error:
        log.exception("Preparing a call of %s failed", call.name)
        return _refuse(session, call, "invalid", f"{type(error).__name__}: {error}")

    risk = plan.risk or tool.risk
    judge = partial(
        policy.judge,
        tool,
        risk,
        can_run_read_only=plan.run_read_only is not None,
        always_asks=plan.always_asks,
        personal=plan.personal,
    )
    ruling = await _read_through(plan.preview, judge)
    if ruling.action == "deny":
        return _refuse(session, call, "denied", _denied(ruling.reason))
    read_only = ruling.reason == READ_ONLY and not call.card
    if session.root is not session and not (ruling.action == "allow" and (read_only or risk is Risk.READS)):
        return _refuse(session, call, "denied", HELPER_REFUSAL)
    if plan.first and may_prepare:
        try:
            await plan.first()
        except ToolError as error:
            return result_of(session, call, "failed", str(error))
        finally:
            session.newest_output.pop(call.id, None)
        return await authorize(session, call, tools)

    preview = await _read_through(plan.preview, partial(_masked, secrets=session.secrets))
    ruling = replace(ruling, warnings=tuple(mask(text, session.secrets) for text in ruling.warnings))
    if preview.choices is not None:
        return Asked(call.id, "question", arguments, preview)
    if asked := _card_needed(session, call, arguments, preview, ruling, needs_owner=plan.needs_owner):
        return asked
    card = call.card
    if read_only and plan.run_read_only:
        plan = replace(plan, run=plan.run_read_only)
    basis = "" if card else ruling.reason
    granted_by = _granter(session, ruling)
    return AuthorizedCall(plan, preview, risk, tool.local, card, basis, granted_by, read_only)


def _card_needed(
    session: Session, call: Call, arguments: Json, preview: Preview, ruling: Ruling, *, needs_owner: bool
) -> Asked | None:
    """An account's owner comes first. An approver follows only if the owner's approval could not count as one."""
    card, readers = call.card, session.holdings.readers
    if needs_owner and not session.thread.folder and readers.person != call.request.asker.id:
        if not has_owners_consent(call, preview, readers.readers):
            return owners_card(call, arguments, preview, ruling, readers.readers)
        ruling = replace(ruling, choices=tuple(each for each in ruling.choices if each not in ("edit", "always")))
        ruling = replace(
            ruling, rule=None, blanket=False, note=f"The account's owner has agreed. {ruling.note}".strip()
        )
    if card and card.decision and not card.decision.only_as_owner:
        note = _reason_to_ask_again(session, card, preview, ruling)
        return _approval_card(call, arguments, preview, ruling, note) if note else None
    return _approval_card(call, arguments, preview, ruling, ruling.note) if ruling.action == "ask" else None


def _require_open(session: Session) -> None:
    """A card may have waited since before the thread's project was closed to it."""
    if reason := session.reason_closed():
        raise PathDenied(reason.removesuffix("."))


def _policy(session: Session) -> Policy:
    policy = session.policy()
    if session.root is session:
        return policy
    # In `manual` a listed command runs read-only, which is all that a helper may run.
    hosts = (*policy.hosts, ANY_HOST) if policy.reaches_any_host else policy.hosts
    return replace(policy, mode="manual", hosts=hosts)


def _denied(reason: str) -> str:
    return f"Denied: {reason}. Do not work around this."


def _approval_card(call: Call, arguments: Json, preview: Preview, ruling: Ruling, note: str) -> Asked:
    return Asked(
        call.id,
        "approval",
        arguments,
        preview,
        warnings=ruling.warnings,
        note=note,
        choices=ruling.choices,
        rule=ruling.rule,
        blanket=ruling.blanket,
        hosts=ruling.hosts,
        hosts_only=ruling.hosts_only,
    )


def _granter(session: Session, ruling: Ruling) -> Person | None:
    """Who gave the grant that lets the call run, for the receipt and the audit."""
    if ruling.reason not in (BY_GRANT, BY_BLANKET):
        return None
    shared = channel_grants(session.services.journals.team.state, session.thread.channel).values()
    grants = grants_in_force(session.settings, session.root.state, shared)
    return next((grant.by for grant in reversed(grants) if grant.rule == ruling.grant), None)


async def _read_through(preview: Preview, work: Callable[[Preview], T]) -> T:
    is_short = max(len(preview.command or preview.body), len(preview.summary)) <= READ_IN_PLACE
    return work(preview) if is_short else await asyncio.to_thread(work, preview)


def _understand(call: Call, tools: dict[str, Tool]) -> tuple[Tool, Json]:
    if call.reply.cut_off and call.made is call.reply.calls[-1]:
        raise ToolError("Your reply reached the output limit, so this call was not run. Send less in one call.")
    if call.made.held_secret:
        raise ToolError("Not run: the call holds one of the bot's secrets. Name its variable instead, as in $NAME.")
    if call.name not in tools:
        names = get_close_matches(call.name, tools, n=40, cutoff=0)
        raise ToolError(f"There is no tool named {call.name!r}. The tools are: {', '.join(names) or 'none'}.")
    if call.arguments is None:
        raise ToolError("The arguments are not a valid JSON object. Call the tool again with valid JSON.")
    return tools[call.name], call.arguments


def _refuse(session: Session, call: Call, outcome: Outcome, why: str) -> Finished | Asked:
    result = result_of(session, call, outcome, why)
    if call.card and call.decision and call.decision.verdict == "edit":
        # The mistake is in a person's edit, not in the model's call, so the card comes back with the error.
        return replace(call.card.asked, note=f"{call.decision.by.name}'s edit was not run. {result.text[:400]}")
    return result


def _reason_to_ask_again(session: Session, card: Card, preview: Preview, ruling: Ruling) -> str:
    assert card.decision
    shown, by = card.asked, card.decision.by
    has_news = not (set(ruling.warnings) <= set(shown.warnings) and set(ruling.hosts) <= set(shown.hosts))
    if card.decision.verdict == "approve":
        return "This has changed since it was approved." if preview != shown.preview or has_news else ""
    if not session.settings.self_approval:
        return f"Edited by {by.name}, so somebody else must approve it."
    if has_news or preview.fingerprint != shown.preview.fingerprint or "edit" not in ruling.choices:
        return f"Edited by {by.name}. Check what it does now."
    return ""


def _masked(preview: Preview, secrets: tuple[str, ...]) -> Preview:
    hide = partial(mask, secrets=secrets)
    return replace(
        preview,
        summary=_one_line(hide(preview.summary)),
        body=hide(preview.body),
        command=hide(preview.command),
        folder=hide(preview.folder),
        account=hide(preview.account),
        paths=tuple(map(hide, preview.paths)),
        hosts=tuple(map(hide, preview.hosts)),
        warnings=tuple(map(hide, preview.warnings)),
        evidence=tuple(map(hide, preview.evidence)),
        changes=tuple(replace(change, path=hide(change.path)) for change in preview.changes),
    )


def _one_line(summary: str) -> str:
    """Tools leave the cutting to this, because half of a secret could no longer be masked."""
    line = " ".join(summary.split(maxsplit=MAX_SUMMARY)[:MAX_SUMMARY])
    return line if len(line) <= MAX_SUMMARY else f"{head(line, MAX_SUMMARY - 1)}…"


def _context(session: Session, call: Call, tool: Tool, policy: Policy) -> CallContext:
    secrets = session.secrets
    authors = [] if tool.risk is Risk.READS else authors_of(session.root.state)

    def check_path(path: str) -> None:
        if reason := policy.denial_of(tool, path):
            raise PathDenied(reason)

    async def elicit(message: str, schema: Json) -> Json | None:
        asked = Asked(call.id, "form", schema, Preview("", mask(message, secrets)))
        if not await session.journal.record(lambda: [] if call.result else [asked]):
            return None
        card = call.cards[-1]
        await session.journal.until(lambda: not card.is_open)
        return card.decision.arguments if card.decision else None

    def progress(text: str) -> None:
        session.newest_output[call.id] = masked = mask(text, session.secrets)
        session.report(Progress("output", masked, call.id))

    return CallContext(
        limits=limits_of(session),
        secrets=secrets,
        requesters=tuple(person.name for person in authors),
        progress=progress,
        may_read=policy.may_read,
        elicit=elicit,
        check_path=check_path,
        guarded_paths=policy.guarded_paths,
        allowed_hosts=(ANY_HOST,) if policy.reaches_any_host else tuple(policy.hosts),
        asker_id=call.request.asker.id,
        approved_by=call.decision.by.name if call.decision else "",
        call_id=call.id,
        commands=lambda: commands_run(session.state, partial(mask, secrets=secrets)),
        written=lambda: files_written(session.state),
    )
