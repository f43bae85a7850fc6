"""The hosts that one command reached or was refused, for the audit and for the model."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from threadhand_tools.network.exchange import BadAnswer
from threadhand_tools.network.routes import AddressRefused, HostUnreachable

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


HostAudit = Callable[[str, str, bool, HostReport], Awaitable[None]]
"""Records the hosts of a command that is no call's own: its setting's name, its line, and whether it succeeded."""

PROBE = "probe"
"""In place of a session, for the bot's own trial of the network. Its hosts are made up, so they are not logged."""


class HostRecord:
    """Also logs each host once, since no result reports those of a server or of a process that nobody reads."""

    def __init__(self, session: str) -> None:
        self._session = session
        self._reached: list[str] = []
        self._refused: list[str] = []
        self._to_ask_for: list[str] = []
        self._opened: list[str] = []
        self._problems: list[str] = []

    def reached(self, host: str) -> None:
        self._note(self._reached, "reached", host)

    def not_allowed(self, host: str) -> None:
        self._note(self._refused, "was refused", host)
        _add(self._to_ask_for, host, MAX_NAMED)

    def upload_refused(self, host: str, method: str, *, is_push: bool) -> None:
        self._note(self._refused, "was refused", host)
        refusal = f"{host} is allowed for downloads only, so {'a push' if is_push else f'a {method}'} was refused."
        advice = " The project's changes leave through publish." if is_push else ""
        self.failed(f"{refusal}{advice} If the task needs to send there, {_how_to_ask([host])}")

    def opened(self, host: str) -> None:
        """Records that the proxy answered in the host's place. If no request follows, the client did not take that."""
        _add(self._opened, host, MAX_NAMED)

    def spent(self, credential: str, host: str, request: str, status: int) -> None:
        _add(self._reached, f"{host} with credentials.{credential}", MAX_HOSTS)
        log.info("Session %s sent credentials.%s to %s: %.300s, %d.", self._session, credential, host, request, status)

    @contextmanager
    def watching(self, host: str) -> Iterator[None]:
        """Records why an allowed host could not be used. The error goes on, with a text that suits the client."""
        try:
            yield
        except AddressRefused as error:
            self._note(self._refused, "was refused", host)
            self.failed(str(error))
            raise
        except (HostUnreachable, BadAnswer) as error:
            reason = f"{host} sent no HTTP answer." if isinstance(error, BadAnswer) else str(error)
            self.failed(reason)
            self._opened = [each for each in self._opened if each != host]
            raise HostUnreachable(reason) from None

    def failed(self, reason: str) -> None:
        _add(self._problems, reason, MAX_NAMED)

    def take(self) -> HostReport:
        """What has happened since the last call."""
        sentences = list(self._problems)
        if self._to_ask_for:
            named = ", ".join(self._to_ask_for)
            sentences.append(f"Not allowed: {named}. If the task needs that, {_how_to_ask(self._to_ask_for)}")
        if unused := [host for host in self._opened if host not in (*self._reached, *self._refused, MORE)]:
            sentences.append(
                f"No HTTP request came for {', '.join(unused)}, where the proxy opens TLS and takes only downloads. "
                f"If the program refused the certificate or speaks another protocol, {_how_to_ask(unused)}"
            )
        note = f"[Network: {' '.join(sentences)}]" if sentences else ""
        report = HostReport(tuple(self._reached), tuple(self._refused), note)
        for entries in (self._reached, self._refused, self._to_ask_for, self._opened, self._problems):
            entries.clear()
        return report

    def _note(self, hosts: list[str], verb: str, host: str) -> None:
        if _add(hosts, host, MAX_HOSTS) and self._session != PROBE:
            log.info("Session %s %s %s.", self._session, verb, hosts[-1])


def _how_to_ask(hosts: list[str]) -> str:
    return f"ask by calling run_shell with hosts={json.dumps([host for host in hosts if host != MORE])}."


def _add(entries: list[str], entry: str, most: int) -> bool:
    if entry in entries or len(entries) > most:
        return False
    entries.append(entry if len(entries) < most else MORE)
    return True
