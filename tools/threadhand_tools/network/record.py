"""The hosts that one command reached or was refused, for the audit and for the model."""

import json
import logging
from dataclasses import dataclass

log = logging.getLogger(__name__)

MAX_HOSTS = 200
MAX_NAMED = 10
MORE = "(more)"


@dataclass(frozen=True)
class HostReport:
    reached: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()
    note: str = ""
    """For the end of the tool's result. Clients hide why a proxy refused them: pip says that no version matches."""


class HostRecord:
    """Also logs each host once, since no result reports those of a stopped command, a setup command or a server."""

    def __init__(self, session: str) -> None:
        self._session = session
        self._reached: list[str] = []
        self._refused: list[str] = []
        self._to_ask_for: list[str] = []
        self._problems: list[str] = []

    def reached(self, host: str) -> None:
        self._note(self._reached, "reached", host)

    def not_allowed(self, host: str) -> None:
        self._note(self._refused, "was refused", host)
        _add(self._to_ask_for, host, MAX_NAMED)

    def refused(self, host: str, reason: str) -> None:
        """Records a refusal that no approval can lift."""
        self._note(self._refused, "was refused", host)
        self.failed(reason)

    def failed(self, reason: str) -> None:
        _add(self._problems, reason, MAX_NAMED)

    def take(self) -> HostReport:
        """What has happened since the last call."""
        sentences = list(self._problems)
        if self._to_ask_for:
            hosts = json.dumps([host for host in self._to_ask_for if host != MORE])
            sentences.append(
                f"Not allowed: {', '.join(self._to_ask_for)}. "
                f"If the task needs that, ask by calling run_shell with hosts={hosts}."
            )
        note = f"[Network: {' '.join(sentences)}]" if sentences else ""
        report = HostReport(tuple(self._reached), tuple(self._refused), note)
        for entries in (self._reached, self._refused, self._to_ask_for, self._problems):
            entries.clear()
        return report

    def _note(self, hosts: list[str], verb: str, host: str) -> None:
        if _add(hosts, host, MAX_HOSTS):
            log.info("Session %s %s %s.", self._session, verb, hosts[-1])


def _add(entries: list[str], entry: str, most: int) -> bool:
    if entry in entries or len(entries) > most:
        return False
    entries.append(entry if len(entries) < most else MORE)
    return True
