"""The core's settings, to which each feature adds its own. The descriptions make the reference page."""

import os
import posixpath
import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    create_model,
    model_validator,
)

from threadhand.declarations import declarations
from threadhand.policy.rules import Rule
from threadhand.settings.credentials import CredentialSettings
from threadhand.settings.table import Table, lowered
from threadhand.settings.values import (
    AbsolutePath,
    AddressRange,
    BranchPrefix,
    ChannelId,
    CommitAuthor,
    Host,
    Id,
    SandboxNetwork,
    TimeZone,
    Variables,
    WebAddress,
)

DEFAULT_PROJECT = "default"

Provider = Literal["openai-compatible", "openai", "anthropic"]
Mode = Literal["manual", "contained", "auto"]
SandboxMode = Literal["auto", "off"]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def _lower_rule(rule: object) -> object:
    if not isinstance(rule, dict):
        return rule
    return {key: lowered(value) if key in ("action", "decisions") else value for key, value in rule.items()}


def _check_rule(rule: Rule) -> Rule:
    """A rule that could never match would leave its author thinking that something is guarded."""
    if not (rule.tool or rule.path or rule.command):
        raise ValueError('a rule must name a tool, a path or a command; tool = "*" covers every call')
    if not {"approve", "reject"} <= set(rule.decisions):
        raise ValueError("decisions must include approve and reject")
    words = shlex.shlex(rule.command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    if any(word in ("|", "||", "&&", ";", "&", ">", ">>", "<") or word.endswith("*") for word in words):
        raise ValueError('command takes the first words of one command, such as "git push", without operators or *')
    path = rule.path and posixpath.normpath(os.path.expanduser(rule.path))
    if path.partition("/")[0] == ".." or "\\" in path:
        raise ValueError("path is written with /, and is absolute or inside the workspace")
    return replace(rule, path="**" if path == "." else path)


CheckedRule = Annotated[Rule, BeforeValidator(_lower_rule), AfterValidator(_check_rule)]


def _joined(tables: Iterable[type[BaseModel] | None]) -> Any:
    return create_model("FeatureSettings", __base__=(*reversed(list(filter(None, tables))), Table))


if TYPE_CHECKING:

    class _FeatureSettings(Table): ...

    class _FeatureProjectSettings(Table): ...
else:
    _FeatureSettings = _joined(each.settings for each in declarations().values())
    _FeatureProjectSettings = _joined(each.project_settings for each in declarations().values())


class Price(Table):
    input: float = Field(ge=0)
    """US dollars for a million input tokens."""
    output: float = Field(ge=0)
    """US dollars for a million output tokens."""
    cached: float | None = Field(None, ge=0)
    """US dollars for a million cached input tokens. Unset: as `input`."""


class ModelSettings(Table):
    provider: Provider | None = None
    """`openai-compatible` (Chat Completions), `openai` (Responses) or `anthropic`. Unset: from the key found."""
    model: str = ""
    """The model's name at the service."""
    base_url: WebAddress = ""
    """The service's address."""
    api_key: SecretStr | None = None
    """Unset, the service's usual variable serves. Local servers need no key."""
    api_key_env: str = ""
    """The variable that holds the key, instead of `api_key`."""
    temperature: float | None = Field(None, ge=0, le=2)
    """Sent only when set."""
    reasoning_effort: ReasoningEffort | None = None
    """`none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`, sent in each service's own form. Unset: its
    default."""
    max_output_tokens: int | None = Field(None, gt=0)
    """The longest reply."""
    context_window: int | None = Field(None, gt=0)
    """In tokens. Unset: from the price list, or learnt from the first overflow."""
    price: Price | None = None
    """Overrides the price list."""
    extra_body: dict[str, Any] = {}
    """Added to every request, such as a service's switch for thinking."""


class _ProjectSettings(Table):
    source: str
    """A folder or git URL."""
    ref: str = ""
    """The branch to start from. Unset: the default branch."""
    setup_command: str = ""
    """Runs in the sandbox once a thread's copy is made."""
    check_command: str = ""
    """Runs in the sandbox on exactly what is about to be published."""
    description: str = ""
    """What the model is told about the project."""
    allowed_hosts: tuple[Host, ...] = ()
    """Adds to the global `allowed_hosts` in threads on this project."""
    channels: tuple[Id, ...] | None = None
    """The channels that may use the project, or people for their direct messages. Unset, or with `*`: all that no
    guest reads."""
    approvers: tuple[Id, ...] | None = None
    """Who may approve in any thread on the project. Where a channel has its own approvers, both must be met."""
    self_approval: bool = True
    """`false`: a second person must approve in any thread on the project."""


class ProjectSettings(_FeatureProjectSettings, _ProjectSettings):
    """An entry of `projects`."""


class ChannelSettings(Table):
    """Replaces the global value in one channel. `rules`, `allowed_hosts` and `tools_off` add to it instead."""

    project: str | None = None
    model: str | None = None
    instructions: str | None = None
    tools: tuple[str, ...] | None = None
    tools_off: tuple[str, ...] = ()
    approval_mode: Mode | None = None
    rules: tuple[CheckedRule, ...] = ()
    sandbox: SandboxMode | None = None
    sandbox_network: SandboxNetwork | None = None
    allowed_hosts: tuple[Host, ...] = ()
    sandbox_vars: Variables | None = None
    sandbox_read: tuple[AbsolutePath, ...] | None = None
    sandbox_env: tuple[str, ...] | None = None
    approvers: tuple[Id, ...] | None = None
    self_approval: bool | None = None


class _Settings(ModelSettings):
    home: Path = Field(exclude=True)
    environ: dict[str, str] = Field({}, exclude=True, repr=False)
    """The environment over the home's `.env`: platform tokens, services' keys, `${VAR}` in `mcp.json`."""

    models: dict[str, ModelSettings] = {}
    """More models, by the name that `model` switches to."""
    fallback_model: str = ""
    """Answers when the model stays unavailable."""
    summary_model: str = ""
    """Writes the summary at a compaction. Unset: the thread's model."""
    model_retries: int = Field(5, ge=0)
    """Further tries after a rate limit, overload or broken stream."""
    model_stall_seconds: float = Field(180, gt=0)
    """A stream that is silent for this long is tried again."""
    instructions: str = ""
    """Added to the system prompt."""
    max_rounds: int = Field(30, gt=0)
    """Rounds in one stretch of work."""
    max_continuations: int = Field(3, ge=0)
    """Further stretches that run before the request pauses."""
    max_run_minutes: float = Field(60, gt=0)
    """Working time for one request. Waiting for a person does not count."""
    compact_at: float = Field(0.8, gt=0, lt=1)
    """The share of the context window at which older rounds are summarised."""
    compact_keep: float = Field(0.2, ge=0, lt=1)
    """The share of the window that a compaction keeps word for word."""
    status: Literal["request", "round"] = "request"
    """One status message a request, or one a round."""

    project: str = ""
    """A folder, a git URL or a name in `projects` that each thread gets a copy of. Unset: an empty folder."""
    setup_command: str = ""
    """Runs in the sandbox once a thread's copy of `project` is made."""
    check_command: str = ""
    """Runs in the sandbox on exactly what is about to be published to `project`."""
    branch_prefix: BranchPrefix = "threadhand/"
    """What the names of the bot's branches start with."""
    commit_author: CommitAuthor = ""
    """`Name <address>` of the bot's commits. Unset: the forge's account."""
    projects: dict[str, ProjectSettings] = {}
    """More projects, by the name that `project` switches to."""
    workspace_idle_days: float = Field(14, gt=0)
    """An idle workspace is packed away after this long. Unpublished work is kept."""
    tools: tuple[str, ...] | None = None
    """The tools or MCP servers offered to the model. Unset: all."""
    tools_off: tuple[str, ...] = ()
    """Tools or MCP servers to leave out."""
    features_off: Annotated[tuple[str, ...], BeforeValidator(lowered)] = ()
    """Features to turn off, by name."""

    timezone: TimeZone = "UTC"
    """For schedules and reports, where the person's own time zone is unknown."""

    approval_mode: Mode = "manual"
    """`manual`: reads run, the rest asks. `contained`: only what leaves the sandbox asks. `auto`: all runs, except
    what a rule asks about or denies."""
    rules: tuple[CheckedRule, ...] = ()
    """Allow, ask or deny by tool, path or command prefix. The strictest wins."""
    users: tuple[Id, ...] = ()
    """User, group or role ids that may use the bot, or `*`."""
    approvers: tuple[Id, ...] | None = None
    """Who may approve. Unset: `users`."""
    admins: tuple[Id, ...] = ()
    """Who may let others in, loosen a mode and reload."""
    guilds: tuple[Id, ...] = ()
    """The Discord servers whose members `*` covers."""
    self_approval: bool = True
    """`false`: a second person must approve."""
    thread_budget: float | None = Field(None, gt=0)
    """US dollars for one thread."""
    daily_budget: float | None = Field(None, gt=0)
    """US dollars for one person in a UTC day."""
    team_budget: float | None = Field(None, gt=0)
    """US dollars for everybody together in a UTC day. The admins are warned at 80%."""

    sandbox: SandboxMode = "auto"
    """`auto`: commands run in bubblewrap, and all ask where it cannot start. `off`: no sandbox."""
    sandbox_network: SandboxNetwork = "allowlist"
    """`"allowlist"`: commands reach only allowed hosts, through a proxy. `false`: no network. `true`: the host's."""
    allowed_hosts: tuple[Host, ...] = ()
    """Hosts to download from with no approval: `name`, `*.name` or `name:port`. With no port, 80 and 443."""
    upload_hosts: tuple[Host, ...] = ()
    """Like `allowed_hosts`, but commands may also send to them, through a plain tunnel."""
    credentials: dict[str, CredentialSettings] = {}
    """Secrets that commands can use without seeing them, by name."""
    private_networks: tuple[AddressRange, ...] = ()
    """Private address ranges (CIDR) that an allowed or approved host may lie in."""
    sandbox_read: tuple[AbsolutePath, ...] = ()
    """More paths that commands may read."""
    sandbox_env: tuple[str, ...] = ()
    """Variables given to commands, and masked in their output."""
    sandbox_vars: Variables = {}
    """Plain variables for commands, with their values. They are not masked."""
    sandbox_memory_mb: int | None = Field(None, gt=0)
    """Memory for all of one thread's commands together. Unset: half the machine's."""
    sandbox_processes: int = Field(1_024, gt=0)
    """Processes and threads for all of one thread's commands together."""
    workspace_max_mb: int = Field(20_000, gt=0)
    """Disk for one thread."""
    min_free_disk_mb: int = Field(500, ge=0)
    """With less free disk than this, no command starts."""
    channels: dict[ChannelId, ChannelSettings] = {}
    """A channel's own settings, by its id."""

    database_url: SecretStr | None = None
    """PostgreSQL, MySQL or `memory`. Unset: SQLite in the home."""
    temporal_address: str = ""
    """With it, `serve` is the gateway and `worker` processes run the agent."""
    temporal_namespace: str = "default"
    """The Temporal namespace."""
    temporal_tls: bool = False
    """Connect to Temporal over TLS. An API key implies it."""
    temporal_tls_ca: AbsolutePath | None = None
    """The certificate authority that signed Temporal's certificate, if the system lacks it."""
    temporal_tls_cert: AbsolutePath | None = None
    """A client certificate, for a Temporal that asks for one."""
    temporal_tls_key: AbsolutePath | None = None
    """The client certificate's private key."""
    temporal_api_key: SecretStr | None = None
    """Sent to Temporal with every call."""
    health_port: int | None = Field(None, ge=1, le=65535)
    """Serves `/health` and `/metrics` on this port."""
    health_host: str = "127.0.0.1"
    """The address that the health endpoint listens on."""
    log_format: Literal["text", "json"] = "text"
    """How `serve` and `worker` log."""
    drain_seconds: float = Field(20, ge=0)
    """How long running work may go on after SIGTERM."""

    max_message_characters: int = Field(100_000, gt=0)
    """The longest message."""
    max_messages_per_minute: int = Field(60, gt=0)
    """Messages to the bot by one person."""
    max_attachments: int = Field(10, ge=0)
    """Attachments on one message."""
    max_attachment_mb: float = Field(25, gt=0)
    """The largest attachment, in or out."""
    max_edit_mb: float = Field(10, gt=0)
    """The largest file to write or edit."""
    max_result_lines: int = Field(2_000, ge=10)
    """Lines of a tool's result that the model is shown."""
    max_result_kb: float = Field(50, ge=1)
    """Kilobytes of a tool's result that the model is shown."""
    max_runs: int = Field(100, gt=0)
    """Runs at once. More wait, and are told so."""
    max_processes: int = Field(8, gt=0)
    """Background processes in one session."""
    process_idle_minutes: float = Field(30, gt=0)
    """Background processes and per-thread MCP servers end when their thread is idle for this long."""

    @model_validator(mode="after")
    def _compaction_frees_room(self) -> Self:
        if self.compact_keep >= self.compact_at:
            raise ValueError(f"compact_keep ({self.compact_keep}) must be below compact_at ({self.compact_at})")
        return self

    @model_validator(mode="after")
    def _credentials_are_safe(self) -> Self:
        tables: list[BaseModel] = [self, *self.channels.values(), *self.projects.values()]
        addresses = {"project", "source", *(key for key in ProjectSettings.model_fields if key.endswith("_url"))}
        for name, credential in self.credentials.items():
            if problem := credential.problem(
                repositories=[value for table in tables for key, value in table if key in addresses and value],
                own_tokens=[variable for each in declarations().values() for variable in each.variables],
                shown=[*self.sandbox_env, *(name for own in self.channels.values() for name in own.sandbox_env or ())],
                projects=[DEFAULT_PROJECT, *self.projects],
            ):
                raise ValueError(f"credentials.{name}: {problem}")
        return self

    @property
    def has_budget(self) -> bool:
        return bool(self.thread_budget or self.daily_budget or self.team_budget)

    @property
    def models_for_tasks(self) -> list[str]:
        """The models that settings such as `summary_model` name."""
        return [value for key, value in self if key.endswith("_model") and value]

    def for_channel(self, channel: str) -> Self:
        """`model` may then name an entry of `models`, and `project` one of `projects`."""
        own = self.channels.get(channel)
        if own is None:
            return self
        changes = {key: value for key, value in own if value is not None}
        if own.project is not None:
            changes["setup_command"] = changes["check_command"] = ""
        added = {"rules": self.rules + own.rules, "allowed_hosts": self.allowed_hosts + own.allowed_hosts}
        return self.model_copy(update=changes | added | {"tools_off": self.tools_off + own.tools_off})

    def named_project(self, choice: str) -> ProjectSettings | None:
        """The entry of `projects` that a thread works on. `choice` is `NAME [REF]`, or empty for the default."""
        name = choice.partition(" ")[0]
        is_default = not name or (name == DEFAULT_PROJECT and name not in self.projects)
        return self.projects.get(self.project if is_default else name)


class Settings(_FeatureSettings, _Settings):
    """The core's settings and every feature's, whether it is on or off."""
