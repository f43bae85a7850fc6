"""Makes untrusted Markdown harmless in Slack's `markdown` block.

Slack has no switch for mentions, and an entity would show as such inside code. So each thing that
could ping is broken by an invisible character, which reads the same in prose, in code and in a table.
A code block is there to be copied, so one that would be broken is sent as literal text instead.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from threadhand.views.blocks import Code, Markdown

INVISIBLE = "\u200b"

_PINGS = re.compile(
    r"<(?=@\w|#(?-i:[CGD][A-Z0-9]{2,}[|>])|!(?:here|channel|everyone|group|subteam|date)|\\[@#!]|&(?:#|commat;|excl;|num;))"
    r"|(?<![^\W_])@(?=(?:here|channel|everyone)(?![^\W_]))",
    re.IGNORECASE,
)
_LINKS = re.compile(r":(?=//)|\](?=[(:])|\w(?=\.[^\W\d_]{2})")
_OWN_BLOCK = re.compile(r"^ {0,3}(?:#{1,6}\s|```|~~~|!\[|[-*_=|: ]{3,}$)", re.MULTILINE)


def without_pings(markdown: str) -> str:
    return _PINGS.sub(rf"\g<0>{INVISIBLE}", markdown)


def with_exact_code(block: Markdown) -> Iterator[Markdown | Code]:
    """Takes out the code blocks that `without_pings` would change."""
    if not _PINGS.search(block.text):
        yield block
        return
    lines, start = re.split(r"\r\n?|\n", block.text), 0
    for token in MarkdownIt("commonmark", {"html": False}).disable("inline").parse(block.text):
        if token.type in ("fence", "code_block") and token.map and _PINGS.search(token.content):
            yield Markdown("\n".join(lines[start : token.map[0]]))
            yield Code(token.content.removesuffix("\n"))
            start = token.map[1]
    yield Markdown("\n".join(lines[start:]))


def without_links(markdown: str) -> str:
    """Breaks each link with an invisible character. An edit, unlike a post, cannot switch link previews off."""
    return _LINKS.sub(rf"\g<0>{INVISIBLE}", markdown)


def most_blocks(markdown: str) -> int:
    """The most blocks that this can become: Slack turns headings, rules, tables and code into blocks of their own."""
    return 1 + 2 * len(_OWN_BLOCK.findall(markdown))


def longest_table(markdown: str) -> int:
    longest = rows = 0
    for line in markdown.splitlines():
        rows = rows + 1 if line.lstrip().startswith("|") else 0
        longest = max(longest, rows)
    return longest
