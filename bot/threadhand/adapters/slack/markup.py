"""Makes untrusted Markdown harmless in Slack's `markdown` block.

Slack has no switch for mentions, and an entity would show as such inside code. So each thing that
could ping is broken by an invisible character, which reads the same in prose, in code and in a table.
"""

import re

INVISIBLE = "\u200b"

_PINGS = re.compile(
    r"<(?=[@#]\w|!(?:here|channel|everyone|group|subteam|date)|\\[@#!]|&(?:#|commat;|excl;|num;))"
    r"|(?<![^\W_])@(?=(?:here|channel|everyone)(?![^\W_]))",
    re.IGNORECASE,
)
_LINKS = re.compile(r":(?=//)|\](?=[(:])|\w(?=\.[^\W\d_]{2})")
_OWN_BLOCK = re.compile(r"^ {0,3}(?:#{1,6}\s|```|~~~|!\[|[-*_=|: ]{3,}$)", re.MULTILINE)


def without_pings(markdown: str) -> str:
    return _PINGS.sub(rf"\g<0>{INVISIBLE}", markdown)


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
