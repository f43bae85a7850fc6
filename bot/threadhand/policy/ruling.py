"""Whether a call runs, asks or is denied. Pure: it looks at no file and keeps no state."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from threadhand.policy import hazards, paths
from threadhand.policy.rules import ALL_CHOICES, Action, Choice, Rule, describe_rule
from threadhand.policy.shell.line import ShellLine, prefix_to_offer
from threadhand.policy.shell.parsing import Command, Word
from threadhand.policy.shell.readonly import OPENS_NO_FILE, asks_for_version, only_reads
from threadhand.policy.shell.spellings import Match
from threadhand.policy.tool_rules import guards_reading, is_about
from threadhand.settings.schema import Mode
from threadhand_tools.network.hosts import host_allowed
from threadhand_tools.tool import Preview, Risk, Tool

BY_GRANT = "always allowed"
BY_BLANKET = "allowed for this request"
ANY_HOST = "*"
READ_ONLY = "read-only command"
OUTSIDE_TEXT = "Text from outside started this run or a process that still runs, so every host needs approval."
_SHELL_TOOLS = ("run_shell", "process")
_ONCE: tuple[Choice, ...] = tuple(choice for choice in ALL_CHOICES if choice != "always")


@dataclass(frozen=True)
class Ruling:
    action: Action
    reason: str
    warnings: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = _ONCE
    rule: Rule | None = None
    """The exact rule that Always allow may offer."""
    blanket: bool = False
    """Whether Always allow may offer the grant for the whole request."""
    grant: Rule | None = None
    """The granted rule that lets the call run."""
    hosts: tuple[str, ...] = ()
    """The hosts that the call wants and that are not allowed yet."""
    hosts_only: bool = False
    """The call would run unasked but for `hosts`."""
    note: str = ""
    """For the card: why the call asks although the mode suggests that it would not."""


@dataclass(frozen=True)
class _Call:
    tool: Tool
    risk: Risk
    paths: tuple[str, ...]
    line: ShellLine | None
    is_input: bool
    """The line is typed into a running process, which may be a shell or anything else."""
    can_run_read_only: bool = False
    is_personal: bool = False

    def meets(self, rule: Rule) -> Match:
        if not is_about(rule, self.tool):
            return "no"
        if self.line:
            return self.line.meets(rule)
        on_path = not rule.path or any(paths.guards(rule.path, path) for path in self.paths)
        return "yes" if on_path and not rule.command else "no"

    @property
    def parts(self) -> list[Command]:
        """The line's commands, or none unless the whole line is understood."""
        return self.line.written.commands if self.line and self.line.written.plain and not self.is_input else []


@dataclass(frozen=True)
class Policy:
    mode: Mode
    rules: Sequence[Rule] = ()
    grants: Sequence[Rule] = ()
    blanket: bool = False
    """The grant for all sandboxed edits and commands of this request is in force."""
    sandbox_problem: str = ""
    """Why the sandbox, which is wanted, cannot start."""
    containment_problem: str = ""
    """Why `contained` acts as `manual`."""
    has_outside_text: bool = False
    """Text from outside started the run, so no mode lets it reach a host."""
    hosts: Sequence[str] = ()
    """Patterns of the hosts that are listed or granted. A command may download from them."""
    upload_hosts: Sequence[str] = ()
    """Patterns of the hosts that a command may also send to."""
    open_network: bool = True
    is_system_program: Callable[[str], bool] = lambda name: True
    """False for a name that only a program in the workspace or the thread's home could answer to."""

    def judge(
        self,
        tool: Tool,
        risk: Risk,
        preview: Preview,
        *,
        can_run_read_only: bool = True,
        always_asks: bool = False,
        personal: bool = False,
    ) -> Ruling:
        """The options come from the call's plan."""
        is_input = tool.name == "process" and risk is Risk.ACTS
        line = ShellLine(preview.command or preview.body, preview.folder) if preview.command or is_input else None
        call = _Call(
            tool, risk, preview.paths, line, is_input, can_run_read_only, personal and not self.has_outside_text
        )
        ruling = self._judge(call, always_asks or tool.always_asks)
        new_hosts = self._new_hosts(call, preview.hosts)
        ruling = replace(ruling, warnings=(*ruling.warnings, *preview.warnings, *hazards.wildcard_hosts(new_hosts)))
        if ruling.action == "deny" or not new_hosts:
            return ruling
        if ruling.action == "allow":
            # Always allow on one card also approves those with `hosts_only`. A command gets a tunnel only from its own.
            ruling = Ruling("ask", "new host", ruling.warnings, ALL_CHOICES, hosts_only=not line)
        if known := [host for host in new_hosts if host_allowed(host, self.hosts)]:
            # A warning would be news after Always allow, and bring the approved card back.
            note = f"This lets the command send anything to {', '.join(known)}. Downloads need no approval."
            ruling = replace(ruling, note=f"{note} {ruling.note}".strip())
        if len(known) == len(new_hosts):
            ruling = replace(ruling, choices=tuple(choice for choice in ruling.choices if choice != "always"))
        if self.has_outside_text:
            ruling = replace(ruling, note=f"{OUTSIDE_TEXT} {ruling.note}".strip())
        # On a card about hosts, Always allow grants the hosts. So a grant for the command never covers such a card.
        return replace(ruling, rule=None, blanket=False, hosts=new_hosts)

    def _judge(self, call: _Call, always_asks: bool) -> Ruling:
        """The ruling apart from hosts. Deny and ask rules come first, then hazards, and last what lets a call run."""
        line = call.line
        met = [(rule, call.meets(rule)) for rule in self.rules if rule.action != "allow"]
        for rule, match in met:
            if rule.action == "deny" and match == "yes":
                return Ruling("deny", f"rule: {describe_rule(rule)}", choices=())

        risky = hazards.risky_targets(() if call.risk is Risk.READS else call.paths, "Changes")
        risky += line.risky_targets if line else []
        needs_sandbox = line or _is_thread_server(call.tool)
        exposed = []
        if needs_sandbox and self.sandbox_problem:
            exposed = [f"Runs without the sandbox: {self.sandbox_problem}"]
        warnings = (*exposed, *(line.destruction if line else ()), *risky)

        asking = [(rule, match) for rule, match in met if match != "no"]
        if asking:
            rule, match = asking[0]
            reason = "rule" if match == "yes" else "cannot be checked against the rule"
            choices = tuple(choice for choice in _ONCE if all(choice in rule.decisions for rule, _ in asking))
            return Ruling("ask", f"{reason}: {describe_rule(rule)}", warnings, choices)
        if exposed:
            return Ruling("ask", "no sandbox", warnings, note=self._why_not_contained(call))
        # In a thread's own copy a risky target harms nobody until it is published, and that card calls it out.
        if risky and not self._is_contained(call):
            return Ruling("ask", "risky target", warnings)
        if always_asks:
            return Ruling("ask", "always asks", warnings)
        if line and line.too_long:
            return Ruling("ask", "too long to check", warnings)
        if reason := self._reason_to_run(call):
            return Ruling("allow", reason, warnings, grant=self._deciding_grant(call) if reason == BY_GRANT else None)

        offer = self._offer(call)
        blanket = bool(replace(self, blanket=True)._reason_to_run(call))
        reason = "destructive command" if warnings else "manual mode"
        choices = ALL_CHOICES if offer or blanket else _ONCE
        return Ruling("ask", reason, warnings, choices, offer, blanket, note=self._why_not_contained(call))

    @property
    def reaches_any_host(self) -> bool:
        return self.mode == "auto" and self.open_network and not self.has_outside_text

    def _new_hosts(self, call: _Call, wanted: Sequence[str]) -> tuple[str, ...]:
        # With an open network, a command reaches every host whether or not it names one.
        if self.reaches_any_host or ANY_HOST in self.hosts or (call.line and self.open_network):
            return ()
        # A host that a command names becomes a plain tunnel, which being allowed for downloads does not cover.
        allowed = self.upload_hosts if call.line else self.hosts
        return tuple(host for host in wanted if not host_allowed(host, allowed))

    def _is_contained(self, call: _Call) -> bool:
        """Whether `contained` mode leaves this call to the sandbox."""
        if self.mode != "contained" or self._why_not_contained(call):
            return False
        if not call.tool.confined or call.tool.source != "built-in":
            return False
        return not (call.line and call.line.acts_remotely)

    def _why_not_contained(self, call: _Call) -> str:
        if self.mode != "contained" or not call.tool.local:
            return ""
        if self.containment_problem:
            return f"The mode contained acts as manual here, because {self.containment_problem}."
        # A screenshot counts as a command, since a dev server can build a guarded file into any page.
        is_command = call.tool.confined and call.risk is Risk.ACTS
        if is_command and any(rule.action != "allow" and rule.path for rule in self.rules):
            return "Commands ask as in manual, because a rule guards a path, and a command could reach that path."
        return ""

    def denial_of(self, tool: Tool, path: str) -> str:
        """The rule that denies the tool this path, in words, or nothing. It is asked before the path is looked at."""
        call = _Call(tool, tool.risk, (path,), None, is_input=False)
        denying = (rule for rule in self.rules if rule.action == "deny" and call.meets(rule) == "yes")
        return next((f"rule: {describe_rule(rule)}" for rule in denying), "")

    def may_read(self, path: str) -> bool:
        return not any(paths.guards(glob, path) for glob in self.guarded_paths)

    def describe(self, tool: Tool) -> str:
        rules = [rule for rule in self.rules if is_about(rule, tool)]
        narrow = [rule for rule in rules if (rule.path and tool.local) or (rule.command and tool.name in _SHELL_TOOLS)]
        actions = {rule.action for rule in rules if not rule.path and not rule.command}
        if "deny" in actions:
            return "denied"
        is_exposed = self.sandbox_problem and (tool.name in _SHELL_TOOLS or _is_thread_server(tool))
        if "ask" in actions or tool.always_asks or is_exposed:
            return "always asks"
        if self._reason_to_run(_Call(tool, tool.risk, (), None, False)):
            usual = "runs"
        else:
            usual = "asks unless read-only" if tool.name == "run_shell" and tool.confined else "asks"
        return f"{usual}, subject to rules" if narrow else usual

    def _reason_to_run(self, call: _Call) -> str:
        """Why the call need not ask, or nothing."""
        if call.risk is Risk.READS and not call.line:
            return "only reads"
        if call.is_personal:
            return "only the asker's own"
        if self._is_contained(call):
            return "contained mode"
        if self.mode == "auto":
            return "auto mode"
        if self._is_read_only(call):
            return READ_ONLY
        allowing = [rule for rule in self.rules if rule.action == "allow"]
        if call.line and call.line.destruction:
            return "allowed by a rule" if self._spelt_out(call, allowing) else ""
        if self._covered(call, allowing):
            return "allowed by a rule"
        if self._covered(call, [*allowing, *self.grants]):
            return BY_GRANT
        return BY_BLANKET if self.blanket and call.tool.confined else ""

    def _deciding_grant(self, call: _Call) -> Rule:
        """The first grant with which the rules and the grants before it cover the call."""
        allowing = [rule for rule in self.rules if rule.action == "allow"]
        return next(
            grant for at, grant in enumerate(self.grants, 1) if self._covered(call, [*allowing, *self.grants[:at]])
        )

    def _covered(self, call: _Call, rules: Sequence[Rule]) -> bool:
        rules = [rule for rule in rules if is_about(rule, call.tool)]
        if any(not rule.path and not rule.command for rule in rules):
            return True
        if call.line:
            # A line with no allowed command in it runs unasked only as a read, which the sandbox holds to that.
            has_allowed = any(call.line.allowed_by(rule, part) for rule in rules for part in call.parts)
            return has_allowed and not self._uncovered(call, rules)
        globs = [rule.path for rule in rules if not rule.command]
        touched = list(map(paths.in_its_copy, call.paths))
        return bool(touched) and all(any(paths.covers(glob, path) for glob in globs) for path in touched)

    def _spelt_out(self, call: _Call, rules: Sequence[Rule]) -> bool:
        """Allowing `git push` does not allow `git push --force`; allowing `rm -rf build` means what it says."""
        if not call.line or not call.parts or not self._covered(call, rules):
            return False
        written = {tuple(map(Word, shlex.split(rule.command))) for rule in rules if is_about(rule, call.tool)}
        return all(command in written for command in call.line.seen.commands if hazards.destruction(command))

    def _uncovered(self, call: _Call, rules: Sequence[Rule]) -> list[Command]:
        """The commands of the line that no rule allows and that are not harmless beside the others."""
        line, rules = call.line, [rule for rule in rules if rule.action == "allow" and is_about(rule, call.tool)]
        parts = list(dict.fromkeys(call.parts))
        allowed = [part for part in parts if line and any(line.allowed_by(rule, part) for rule in rules)]
        allowed_programs = {part[0].text for part in allowed}

        def is_harmless(part: Command) -> bool:
            # Such a line can write and connect. So its readers must be ones that nothing in the workspace can
            # replace or configure, unless the same program is allowed anyway.
            name = part[0].text
            is_fixed = name == "cd" or (name != "git" and self.is_system_program(name))
            return self._is_listed(call, part) and (is_fixed or name in allowed_programs)

        uncovered = [part for part in parts if part not in allowed and not is_harmless(part)]
        return sorted(uncovered, key=only_reads)

    def _is_read_only(self, call: _Call) -> bool:
        if not call.line or call.is_input or not call.can_run_read_only or not call.line.written.plain_with_wildcards:
            return False
        return all(self._is_listed(call, part) or self._is_version(call, part) for part in call.line.written.commands)

    def _is_listed(self, call: _Call, part: Command) -> bool:
        # `cat link` or `grep -r` could read a guarded file without naming it. So while any path is guarded, no
        # command that reads files counts as read-only.
        may_open = part[0].text in OPENS_NO_FILE or not self.guarded_paths
        return call.tool.confined and may_open and only_reads(part)

    def _is_version(self, call: _Call, part: Command) -> bool:
        # `yarn --version` can run the project's code, which could print a guarded file.
        is_safe = call.tool.confined and not self.guarded_paths
        return is_safe and asks_for_version(part) and self.is_system_program(part[0].text)

    def _offer(self, call: _Call) -> Rule | None:
        rule = Rule("allow", tool=call.tool.name)
        if call.line or call.tool.name in _SHELL_TOOLS:
            left = self._uncovered(call, [*self.rules, *self.grants])
            if not left or only_reads(left[0]) or not (prefix := prefix_to_offer(left[0])):
                return None
            rule = replace(rule, command=prefix)
        return rule if replace(self, grants=[*self.grants, rule])._reason_to_run(call) else None

    @property
    def guarded_paths(self) -> tuple[str, ...]:
        """The globs of the paths that may not be read unasked."""
        return tuple(rule.path for rule in self.rules if guards_reading(rule))


def _is_thread_server(tool: Tool) -> bool:
    return tool.local and tool.source not in ("built-in", "operator")
