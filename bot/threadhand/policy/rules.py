"""The vocabulary of permissions."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["allow", "ask", "deny"]
Choice = Literal["approve", "always", "edit", "reject", "reply"]
ALL_CHOICES: tuple[Choice, ...] = ("approve", "always", "edit", "reject", "reply")


@dataclass(frozen=True)
class Rule:
    """Matches a call when every field that is set does."""

    action: Action
    tool: str = ""
    """A tool's name, a glob of names, or an MCP server."""
    path: str = ""
    """A glob, relative to the workspace."""
    command: str = ""
    """The first words of a command."""
    decisions: tuple[Choice, ...] = ALL_CHOICES
    """What the card of an `ask` rule offers."""


def describe_rule(rule: Rule) -> str:
    """Such as `deny git push`, or `ask about edit_file on docs/**`."""
    subject = rule.command if rule.tool == "run_shell" and rule.command else f"{rule.tool} {rule.command}".strip()
    target = " on ".join(filter(None, (subject, rule.path))) or "everything"
    return f"{'ask about' if rule.action == 'ask' else rule.action} {target}"
