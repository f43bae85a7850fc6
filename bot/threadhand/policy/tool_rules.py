"""Which tools a rule applies to."""

from fnmatch import fnmatchcase

from threadhand.policy.rules import Rule
from threadhand_tools.tool import Tool

_READING_TOOLS = ("read_file", "grep", "list_directory")
_ALSO_READ_FILES = ("edit_file", "apply_patch", "write_file", "send_file")


def is_about(rule: Rule, tool: Tool) -> bool:
    """Whether the rule is about this tool, or about one that reaches the same files in the same way."""
    wanted = rule.tool.lower()
    if not wanted or wanted == tool.source.lower() or fnmatchcase(tool.name.lower(), wanted):
        return True
    if tool.source != "built-in":
        return False
    if tool.name == "apply_patch":
        same_as = ("edit_file",) if rule.action == "allow" else ("edit_file", "write_file")
        if any(fnmatchcase(name, wanted) for name in same_as):
            return True
    # An edit's diff or its error shows what a file holds, and so does an upload.
    return (tool.shows_files or tool.name in _ALSO_READ_FILES) and guards_reading(rule)


def guards_reading(rule: Rule) -> bool:
    """Whether the rule keeps a path from being read unasked."""
    if rule.action == "allow" or not rule.path or rule.command:
        return False
    return rule.tool in ("", "built-in") or any(fnmatchcase(name, rule.tool.lower()) for name in _READING_TOOLS)
