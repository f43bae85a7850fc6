"""What holds for everybody, as folded from the team's log."""

from dataclasses import dataclass, field

from threadhand.session import events as ev


@dataclass(eq=False)
class TeamState:
    seq: int = 0
    admitted: dict[str, str] = field(default_factory=dict)
    """The roles given from chat, by id. An empty role was taken away."""
    grants: dict[int, ev.Granted] = field(default_factory=dict)
    host_grants: dict[int, ev.HostsGranted] = field(default_factory=dict)
    channels: dict[str, dict[ev.ChannelKey, str]] = field(default_factory=dict)
    """What admins have set from chat, by channel."""
    last_reload: int = 0

    def apply(self, entry: ev.Entry) -> None:
        self.seq = entry.seq
        match event := entry.event:
            case ev.RoleSet():
                self.admitted[event.id] = event.role or ""
            case ev.ChannelSet():
                self.channels.setdefault(event.channel, {})[event.key] = event.value
            case ev.Granted():
                self.grants[entry.seq] = event
            case ev.HostsGranted():
                self.host_grants[entry.seq] = event
            case ev.Revoked():
                self.grants.pop(event.grant, None)
                self.host_grants.pop(event.grant, None)
            case ev.Reloaded():
                self.last_reload = entry.seq
