"""A shell line as commands and words, with a note of whether anything could not be understood."""
# ruff: noqa: SIM905

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_LINE = 20_000
MAX_MARKS = 1_000
"""The grammar's recovery from errors takes quadratic time, and cannot be interrupted."""

_LITERAL = re.compile(
    rb"""(?![#~])(?:[^\s'"\\$`*?\[{~;&|<>()]|(?<![=:])~|\{\}(?!\S)|\\[^\n]|'[^']*+'|"(?:[^"\\$`]|\\[^\n]|\$(?="))*+")++"""
)
_WITH_WILDCARDS = re.compile(rb"""(?![#~])(?:[^\s'"\\$`~;&|<>()]|'[^']*+'|"[^"\\$`]*+")++""")
_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*+)\"""", re.DOTALL)
_ONE_WORD = re.compile(rb"(?:[^\s\\`'\";&|<>()]|\\[^\n])++")
_BETWEEN_WORDS = re.compile(rb"(?:[ \t]|\\\n)++")
_BETWEEN_COMMANDS = re.compile(rb"(?:[ \t\n]|\\\n)*+")
_HARMLESS_REDIRECT = re.compile(rb"[12]?>&[12]|(?:[12&]?>>?|<)[ ]*/dev/null")
# Where the grammar and bash are known to part ways: odd white space, and a word continued on the next line.
_MISREAD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\x85\ufeff\ud800-\udfff]|[^\S \t\n]|(?<![ \t])\\\n|\\[ \t]\\\n")

_JOINS = frozenset(["program", "list", "pipeline", "redirected_statement"])
_PLAIN = _JOINS | {"command", "file_redirect", "comment", "&&", "||", "|", ";"}
_FOLLOWED = _PLAIN | frozenset(
    """subshell compound_statement negated_command if_statement elif_clause else_clause for_statement while_statement
    do_group variable_assignment variable_assignments variable_name special_variable_name simple_expansion
    command_name word number string string_content raw_string concatenation file_descriptor process_substitution
    command_substitution expansion declaration_command heredoc_redirect heredoc_start heredoc_body heredoc_content
    heredoc_end herestring_redirect""".split()
)
_RESERVED = frozenset(
    "! [[ ]] { } case coproc do done elif else esac fi for function if in select then until while".split()
)


@dataclass(frozen=True)
class Word:
    text: str
    literal: bool = True
    """False when the shell will expand it. `text` is then only a hint: the end of what was written."""


Command = tuple[Word, ...]


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    """With `reads`, the files that redirections name."""
    plain: bool = True
    """Nothing but literal words, joined by `&&`, `||`, `;`, `|` or new lines."""
    opaque: bool = False
    """The line may run something that `commands` does not list."""
    plain_with_wildcards: bool = False
    """As `plain`, except that arguments may hold `*`, `?`, `[]` or `{}`."""


def is_too_long(line: str) -> bool:
    return len(line) > MAX_LINE or sum(map(line.count, "|&;(<$`{[")) > MAX_MARKS


def parse(line: str) -> Script:
    if is_too_long(line):
        return Script(plain=False, opaque=True)

    import tree_sitter_bash
    from tree_sitter import Language, Parser

    source = line.encode(errors="replace")
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    script = Script(opaque=root.has_error or _MISREAD.search(line) is not None)
    script.opaque |= bool(source[: root.start_byte].strip() or source[root.end_byte :].strip())
    pending = [root]
    while pending:
        node = pending.pop()
        script.plain &= node.type in _PLAIN
        script.opaque |= not _can_follow(node, source)
        if node.type == "command":
            inner = _command(node, source, script)
        elif node.type == "file_redirect":
            inner = _redirect(node, source, script)
        else:
            inner = node.children
        pending.extend(reversed(inner))
    script.plain_with_wildcards = script.plain and not script.opaque and bool(script.commands)
    script.plain = script.plain_with_wildcards and all(word.literal for words in script.commands for word in words)
    return script


def _can_follow(node: "Node", source: bytes) -> bool:
    start, end = node.start_byte, node.end_byte
    match node.type:
        case "word":
            return _ONE_WORD.fullmatch(source, start, end) is not None
        case "comment":
            return start == 0 or source[start - 1] in b" \t\n"
        case "expansion":
            return end - start < 200 and re.fullmatch(rb"\$\{\w+\}", source[start:end]) is not None
        case "command_substitution":
            return source.startswith(b"$(", start) and not source.startswith(b"$((", start)
        case "heredoc_redirect":
            return _is_inert_heredoc(node, source)
        case kind if kind in _JOINS:
            return all(_is_join(node, left, right, source) for left, right in pairwise(node.children))
    return not node.is_named or node.type in _FOLLOWED


def _is_join(parent: "Node", left: "Node", right: "Node", source: bytes) -> bool:
    gap = source[left.end_byte : right.start_byte]
    if not _BETWEEN_COMMANDS.fullmatch(gap):
        return False
    new_line = b"\n" in gap.replace(b"\\\n", b"")
    if parent.type == "redirected_statement":
        return not new_line and (bool(gap) or source.startswith((b"<", b">", b"&"), right.start_byte))
    if not right.is_named:
        return not new_line
    return new_line or not left.is_named or right.type == "comment"


def _is_inert_heredoc(node: "Node", source: bytes) -> bool:
    """True if the heredoc's text runs nothing, and the grammar ends it on the same line as bash does."""
    parts = {child.type: child for child in node.children}
    if node.child_by_field_name("argument") or not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
        return False
    opening = re.fullmatch(rb"(['\"]?)(\w+)\1", parts["heredoc_start"].text or b"")
    body, end = parts["heredoc_body"], parts["heredoc_end"]
    lines = source[source.rfind(b"\n", 0, body.start_byte) + 1 : end.end_byte].split(b"\n")
    if not opening or lines[-1] != opening[2] or opening[2] in (line.strip() for line in lines[:-1]):
        return False
    ends_line = source[end.end_byte : end.end_byte + 1] in (b"", b"\n")
    return ends_line and (bool(opening[1]) or not re.search(rb"`|\$[({\[]", body.text or b""))


def _command(node: "Node", source: bytes, script: Script) -> list["Node"]:
    """Adds the command to the script, and returns the parts that need a closer look."""
    words, inner = [], []
    for child in node.children:
        if child.type == "variable_assignment" or child.type.endswith("_redirect"):
            inner.append(child)
            continue
        words.append(_word(child, source))
        if not words[-1].literal and not _WITH_WILDCARDS.fullmatch(source, child.start_byte, child.end_byte):
            inner.append(child)
    script.opaque |= not all(
        _BETWEEN_WORDS.fullmatch(source, left.end_byte, right.start_byte) for left, right in pairwise(node.children)
    )
    if words:
        script.opaque |= not words[0].literal or words[0].text in _RESERVED or "=" in words[0].text
        script.commands.append(tuple(words))
    return inner


def _redirect(node: "Node", source: bytes, script: Script) -> list["Node"]:
    targets = node.children_by_field_name("destination")
    # The grammar takes `git >log push` for a redirection to two files.
    script.opaque |= len(targets) > 1
    if _HARMLESS_REDIRECT.fullmatch(source, node.start_byte, node.end_byte):
        return []
    script.plain = False
    files = script.reads if any(child.type == "<" for child in node.children) else script.writes
    files.extend(_word(target, source) for target in targets)
    script.opaque |= any(b"\n" in source[left.end_byte : right.start_byte] for left, right in pairwise(node.children))
    return targets


def _word(node: "Node", source: bytes) -> Word:
    start, end = node.start_byte, node.end_byte
    if _LITERAL.fullmatch(source, start, end):
        return Word(_QUOTING.sub(_unquote, source[start:end].decode(errors="replace")))
    hint = source[max(start, end - 200) : end].decode(errors="replace")
    return Word(re.sub("['\"]", "", hint), literal=False)


def _unquote(match: re.Match[str]) -> str:
    if match[3] is not None:
        return re.sub(r'\\([$`"\\])', r"\1", match[3])
    return match[1] or match[2]
