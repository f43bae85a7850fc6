"""Which hosts and credentials a thread's commands have. The proxy asks the bot for them, and decides nothing itself."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

READ_METHODS = ("GET", "HEAD")


@dataclass(frozen=True)
class Credential:
    name: str
    host: str
    header: str
    """Such as `Authorization: Bearer {secret}`."""
    secret: str = field(repr=False)
    methods: Sequence[str]
    paths: Sequence[str]
    """Each covers itself and all below it. `*` stands for any part of one segment."""


@dataclass(frozen=True)
class HostPermissions:
    downloads: Sequence[str] = ()
    """Patterns of the hosts that commands may only download from."""
    uploads: Sequence[str] = ()
    """Patterns of the hosts that commands may also send to."""
    credentials: Sequence[Credential] = ()
    """The host of each is allowed for downloads too."""

    @property
    def hosts(self) -> tuple[str, ...]:
        return (*self.downloads, *self.uploads, *(credential.host for credential in self.credentials))


PermissionSource = Callable[[], Awaitable[HostPermissions]]
