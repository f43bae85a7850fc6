"""Takes a deleted message, or all that one person wrote, out of a log that otherwise stays.

Text comes from a source: a chat message, a person or another session. A message's sources are its id and its author.
An event that only quotes something names the sources in its `quotes`.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import PurePosixPath

from threadhand.session import events as ev
from threadhand.session.messages import Blob
from threadhand.session.state import State

DELETED = "(This message was deleted.)"
QUOTED_DELETED = "(This quoted something that has since been deleted.)"
_ATTACHED = re.compile(r"^\[Attached: .*/([^/,\]\n]+)[,\]]", re.MULTILINE)


def source_of(id: str) -> str:
    """How a message's, a person's or a session's id is stored. No platform gives two of these the same id."""
    return sha256(id.encode(errors="surrogatepass")).hexdigest()[:32]


def sources_of(event: ev.Event) -> set[str]:
    return _written_by(event) | _quoted_by(event)


def _written_by(event: ev.Event) -> set[str]:
    match event:
        case ev.Said() if event.kind != "command":
            # The key of an edit is the message's own, then a space and more.
            return {source_of(id) for id in (event.key.partition(" ")[0], event.author.id) if id}
        case ev.Decided(verdict="reject" | "reply") if event.text:
            return {source_of(event.by.id)}
        case ev.SettingChanged(key="title") if event.value:
            return {source_of(event.by.id)}
    return set()


def _quoted_by(event: ev.Event) -> set[str]:
    match event:
        case ev.HelperCalled():
            return _quoted_by(event.result)
        case ev.Said() | ev.Finished() | ev.ModelNote() | ev.ThreadNotice() | ev.PromptPartSet():
            return set(map(source_of, event.quotes))
    return set()


def attachments_of(said: ev.Said) -> list[str]:
    """The names of the message's files in the scratch folder. An outsider's are never fetched."""
    return [] if said.kind == "quoted" else _ATTACHED.findall(said.text)


def blobs_of(event: ev.Event) -> Sequence[Blob]:
    match event:
        case ev.Said() | ev.Finished():
            return event.images
        case ev.HelperCalled():
            return event.result.images
        case ev.ThreadNotice():
            return event.files
    return ()


def redacted(entries: Sequence[ev.Entry], sources: Collection[str]) -> dict[int, ev.Event]:
    """By `seq`, the events that must change for nothing of these sources to be left. `entries` is a whole log."""
    redaction = _Redaction(sources)
    changed = ((entry, redaction.apply(entry.seq, entry.event)) for entry in entries)
    return {entry.seq: event for entry, event in changed if event != entry.event}


class _Redaction:
    """Goes through a log in order, and follows erased text into what the bot made of it."""

    def __init__(self, sources: Collection[str]) -> None:
        self._sources = set(sources)
        self._texts: set[str] = set()
        self._prompt_parts: set[str] = set()
        self._files: set[str] = set()
        self._calls_of_cards: dict[int, str] = {}
        self._results: dict[str, str] = {}
        """What becomes of the results of these calls."""
        self._answer = 0
        """The `seq` of the newest erased answer to a question. The decision after it repeats its text."""
        self._title = 0
        """The `seq` of the newest erased title. The notice after it repeats it."""
        self._has_begun = False
        self._is_in_history = False

    def apply(self, seq: int, event: ev.Event) -> ev.Event:
        if (erased := self._without_own_text(seq, event)) != event:
            self._has_begun = True
            self._is_in_history |= not isinstance(event, ev.ThreadNotice | ev.PromptPartSet | ev.SettingChanged)
            return erased
        return self._without_copies(seq, event)

    def _without_own_text(self, seq: int, event: ev.Event) -> ev.Event:
        is_written, is_quoted = self._sources & _written_by(event), self._sources & _quoted_by(event)
        match event:
            case ev.Said() if is_written or is_quoted:
                self._texts.add(event.text)
                self._files.update(attachments_of(event))
                self._answer = seq if event.kind == "answer" else 0
                # A message that is handed over brings its files to the request that quotes it.
                kept = (line for line in event.text.split("\n") if not _ATTACHED.match(line))
                text, quoted = (DELETED, "") if is_written else ("\n".join(kept), QUOTED_DELETED)
                return replace(event, text=text, quoted=quoted, quotes=(), images=(), heading=event.heading and DELETED)
            case ev.Decided() if is_written or (self._answer and seq == self._answer + 1):
                self._results[self._calls_of_cards[event.card]] = f"A person chose to {event.verdict}. {DELETED}"
                return replace(event, text=DELETED)
            case ev.SettingChanged() if is_written:
                self._title = seq
                return replace(event, value="")
            case ev.ThreadNotice() if self._title and seq == self._title + 1:
                return replace(event, text=QUOTED_DELETED)
            case ev.Finished() if is_quoted:
                return replace(event, text=QUOTED_DELETED, quotes=())
            case ev.HelperCalled() if is_quoted or any(name in event.arguments for name in self._files):
                return replace(event, result=replace(event.result, text=QUOTED_DELETED, images=(), quotes=()))
            case ev.ModelNote() | ev.ThreadNotice() if is_quoted:
                return replace(event, text=QUOTED_DELETED, quotes=())
            case ev.PromptPartSet() if is_quoted:
                self._prompt_parts.add(event.text)
                return replace(event, text="", quotes=())
        return event

    def _without_copies(self, seq: int, event: ev.Event) -> ev.Event:
        match event:
            case ev.Asked():
                self._calls_of_cards[seq] = event.call
            case ev.Cleared():
                self._is_in_history = False
            case ev.Replied():
                for position, call in enumerate(event.calls):
                    if any(f"/{name}" in call.arguments for name in self._files):
                        self._results[f"{seq}.{position}"] = QUOTED_DELETED
                # Reasoning restates what it read, and its signature covers the messages before it.
                return replace(event, native=None) if self._is_in_history else event
            case ev.Finished() if event.call in self._results:
                return replace(event, text=self._results[event.call], images=(), last_line="")
            case ev.Compacted() if self._is_in_history:
                return replace(event, summary="")
            case ev.ContextSet():
                system = event.system
                for part in self._prompt_parts:
                    system = system.replace(part, "")
                return replace(event, system=system)
            case ev.ThreadNotice() if self._has_begun:
                verbatim = DELETED if event.verbatim in self._texts and event.verbatim else event.verbatim
                return replace(event, verbatim=verbatim, files=tuple(_without_exports(event.files)))
        return event


def _without_exports(files: Sequence[Blob]) -> Iterator[Blob]:
    return (blob for blob in files if not blob.name.startswith(f"thread-{PurePosixPath(blob.path).parent}."))


def take_texts(state: State, fresh: State) -> None:
    """Gives `state` the texts of `fresh`, a new fold of the same log. A run's requests and calls stay."""
    state.history, state.announcements = fresh.history, fresh.announcements
    state.context, state.prompt_parts, state.choices = fresh.context, fresh.prompt_parts, fresh.choices
    for request, theirs in zip(state.requests, fresh.requests, strict=True):
        request.messages = theirs.messages
        for round, their_round in zip(request.rounds, theirs.rounds, strict=True):
            round.reply = their_round.reply
            for call, their_call in zip(round.calls, their_round.calls, strict=True):
                call.reply, call.result, call.helper_calls = round.reply, their_call.result, their_call.helper_calls
    for seq, card in state.cards.items():
        card.decision = fresh.cards[seq].decision
