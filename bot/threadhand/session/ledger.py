"""Which events also go to the ledger."""

import json
from dataclasses import asdict, replace

from threadhand.policy.rules import describe_rule
from threadhand.session import events as ev
from threadhand.session.events import (
    Compacted,
    Decided,
    Entry,
    Finished,
    HelperCalled,
    Person,
    ProcessEnded,
    Replied,
    Spent,
)
from threadhand.session.log import Administration, LedgerLine
from threadhand.session.messages import NO_USAGE, Usage
from threadhand.session.request import Call
from threadhand.session.state import State
from threadhand.session.team import TeamState
from threadhand_tools.tool import Json


def ledger_line(state: State, entry: Entry) -> LedgerLine | None:
    """`state` is that before the entry."""
    line = _work(state, entry) or _thread_administration(state, entry) or _grant_or_role(state, entry)
    return replace(line, project=state.context.project) if line and state.context else line


def team_ledger_line(state: TeamState, entry: Entry) -> LedgerLine | None:
    return _grant_or_role(state, entry)


def administration_line(kind: Administration, by: Person, detail: str, at: float, seq: int = 0) -> LedgerLine:
    return LedgerLine(kind, seq, at, by.id, by.name, detail=detail)


def _thread_administration(state: State, entry: Entry) -> LedgerLine | None:
    match event := entry.event:
        # A fresh start stores a stricter mode again, which changes nothing.
        case ev.SettingChanged(key="mode") if event is not state.choices.get("mode"):
            return administration_line("mode", event.by, event.value, entry.at, entry.seq)
        case ev.Erased():
            for command in state.queued_commands.values():
                if command.name == "delete":
                    return administration_line("delete", command.by, command.argument, entry.at, entry.seq)
    return None


def _grant_or_role(state: State | TeamState, entry: Entry) -> LedgerLine | None:
    match event := entry.event:
        case ev.RoleSet():
            return administration_line("role", event.by, f"{event.id}: {event.role or 'none'}", entry.at, entry.seq)
        case ev.ChannelSet():
            detail = f"{event.channel} {event.key}: {event.value or 'default'}"
            return administration_line("channel", event.by, detail, entry.at, entry.seq)
        case ev.Granted() | ev.HostsGranted():
            return administration_line("grant", event.by, _describe_grant(event), entry.at, entry.seq)
        case ev.Revoked() if grant := state.grants.get(event.grant) or state.host_grants.get(event.grant):
            return administration_line("revoke", event.by, _describe_grant(grant), entry.at, entry.seq)
    return None


def _describe_grant(grant: ev.Granted | ev.HostsGranted) -> str:
    scopes = {"": "in this thread", ev.EVERY_CHANNEL: "for everybody"}
    scope = scopes.get(grant.channel, f"in the channel {grant.channel}")
    if isinstance(grant, ev.HostsGranted):
        return f"allow {', '.join(grant.hosts)} {scope}"
    if grant.rule:
        return f"{describe_rule(grant.rule)} {scope}"
    return "allow all sandboxed edits and commands in this request"


def _work(state: State, entry: Entry) -> LedgerLine | None:
    if not state.latest:
        return None
    match event := entry.event:
        case Replied():
            return _spend(entry, state.latest.asker, event.model, event.usage)
        case Spent():
            return _spend(entry, event.payer, event.model, event.usage)
        case Compacted() if event.usage != NO_USAGE:
            return _spend(entry, state.latest.asker, event.model, event.usage)
        case Decided():
            call = state.cards[event.card].call
            edited = event.arguments if event.verdict == "edit" else call.edited
            grant = event.text if event.verdict == "approve" else ""
            line = replace(_about(call, entry, event.by, edited), kind="decision", outcome=event.verdict, basis=grant)
            # Connecting an account approves nothing.
            is_connect = state.cards[event.card].asked.kind == "connect"
            return None if is_connect and event.verdict == "approve" else line
        case Finished():
            call = state.calls[event.call]
            line = _with_result(_about(call, entry, call.decider, call.edited), event)
            return replace(line, basis=call.started.basis if call.started else "")
        case ProcessEnded() if event.hosts_reached or event.hosts_refused:
            call = state.processes.running[event.process].call
            reached, refused = " ".join(event.hosts_reached), " ".join(event.hosts_refused)
            line = replace(_about(call, entry, call.decider, call.edited), hosts_reached=reached, hosts_refused=refused)
            return replace(line, outcome="failed" if event.exit_code else "ok", basis="in the background")
        case HelperCalled():
            line = _with_result(_about(state.calls[event.call], entry, None, None), event.result)
            call_id = f"{event.call}/{event.result.call}"
            return replace(line, call=call_id, tool=event.tool, arguments=event.arguments, basis="a helper's read")
    return None


def _spend(entry: Entry, payer: Person, model: str, usage: Usage) -> LedgerLine:
    return LedgerLine(
        "spend",
        entry.seq,
        entry.at,
        payer.id,
        payer.name,
        model=model,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost=usage.cost,
        estimated=usage.estimated,
    )


def _with_result(line: LedgerLine, result: Finished) -> LedgerLine:
    reached, refused = " ".join(result.hosts_reached), " ".join(result.hosts_refused)
    pushed = asdict(result.pushed) if result.pushed else {}
    detail = "; ".join(filter(None, [line.detail, result.reason]))
    return replace(line, outcome=result.outcome, detail=detail, hosts_reached=reached, hosts_refused=refused, **pushed)


def _about(call: Call, entry: Entry, decider: Person | None, edited: Json | None) -> LedgerLine:
    is_conversation = call.card is not None and call.card.asked.kind == "question"
    return LedgerLine(
        "call",
        entry.seq,
        entry.at,
        call.request.asker.id,
        call.request.asker.name,
        decider.id if decider else "",
        decider.name if decider else "",
        call.id,
        call.name,
        "" if is_conversation else call.made.arguments,
        "" if edited is None else json.dumps(edited, ensure_ascii=False),
        detail="; ".join(filter(None, [call.request.via and f"via {call.request.via}", _account_of(call)])),
    )


def _account_of(call: Call) -> str:
    account = call.started.account if call.started else ""
    return account and f"with the account of {call.request.asker.name}: {account}"
