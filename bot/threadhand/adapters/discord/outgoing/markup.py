"""Blocks as Discord's markup. Markdown is parsed and written anew, so every mark that opens also closes."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import assert_never
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len

from threadhand.views.blocks import Block, Bold, Code, Line, Link, Markdown, Mono, Ping, Span
from threadhand_tools.markdown import bounded_tables

GAP = "\u200b"
"""A zero-width space. It keeps two backticks or asterisks from being read as one mark, where no escape works."""

SPECIAL = re.compile(
    r"(?P<url>https?://[\w./:%?=&#+~@,;!$-]*[\w/=])"
    r"|[\\*_~|`\[<]|:(?=//|[\w+-]+:)|@(?=everyone|here)"
    r"|^(?P<indent>[ \t]*)(?P<opener>[>#+-])|^(?P<number>[ \t]*\d+)\.(?=\s)",
    re.MULTILINE,
)
EMPHASIS = {"strong": "**", "em": "*", "s": "~~"}
MAX_NESTING = 20


def render(blocks: Sequence[Block], mention: Callable[[str], str]) -> str:
    """`mention` gives the markup for a `Ping`'s id."""
    return "\n".join(_block(block, mention) for block in blocks)


def _block(block: Block, mention: Callable[[str], str]) -> str:
    match block:
        case Line(spans):
            text = ""
            for span in spans:
                piece = _span(span, mention)
                text += GAP + piece if text.endswith("`") and piece.startswith("`") else piece
            return text
        case Code(code, language):
            return _opened(code, language) + (GAP if not code or code.endswith(("`", "\n")) else "") + "```"
        case Markdown(source):
            return _markdown(source)
        case _:
            assert_never(block)


@cache
def _parser() -> MarkdownIt:
    # A link's definition stays as text: the link may be in another message of a split answer.
    options = {"html": False, "maxNesting": MAX_NESTING}
    return MarkdownIt("commonmark", options).use(bounded_tables).enable("strikethrough").disable("reference")


def _markdown(source: str) -> str:
    tokens = _parser().parse(source)
    # The parser drops blocks that lie deeper than its limit, and puts no limit on emphasis.
    if any(inner.level >= MAX_NESTING - 1 for token in tokens for inner in (token, *(token.children or ()))):
        return literal(source)
    return _blocks(SyntaxTreeNode(tokens))


def _span(span: Span, mention: Callable[[str], str]) -> str:
    match span:
        case str():
            return literal(span)
        case Bold(text):
            return f"**{literal(text)}**{GAP}" if text.strip() else text
        case Mono(text):
            return _mono(text) if text else ""
        case Link(url, text):
            return _link(url, text)
        case Ping(target):
            return mention(target)
        case _:
            assert_never(span)


def literal(text: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        if found["url"]:
            return f"<{found['url']}>"
        if found["opener"]:
            return f"{found['indent']}\\{found['opener']}"
        if found["number"]:
            return f"{found['number']}\\."
        return "\\" + found[0]

    return SPECIAL.sub(escaped, text)


def _mono(text: str) -> str:
    return "``" + re.sub(r"\A(?=`)|(?<=`)(?=`|\Z)", GAP, text) + "``"


def _opened(code: str, language: str) -> str:
    language = language if re.fullmatch(r"[A-Za-z0-9_+.#-]{1,20}", language) else ""
    return f"```{language}\n" + re.sub(r"(?<=``)(?=`)", GAP, code)


def _link(url: str, text: str) -> str:
    if not re.match(r"https?://", url):
        return literal(text if text in ("", url) else f"{text} ({url})") or literal(url)
    target = "<" + quote(url, safe="/:%?=&#+~@,;!$") + ">"
    if text.strip() in ("", url):
        return target
    # Discord shows the markup itself when a link's text looks like an address.
    if re.search(r"://|[\[\]\n]", text):
        return f"{literal(text)} ({target})"
    return f"[{literal(text)}]({target})"


def _blocks(parent: SyntaxTreeNode, between: str = "\n\n") -> str:
    return between.join(_markdown_block(node) for node in parent.children)


def _markdown_block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "heading":
            level = int(node.tag[1])
            return f"{'#' * level} {_inline(node)}" if level <= 3 else f"**{literal(_plain(node)) or GAP}**"
        case "fence" | "code_block":
            return _opened(node.content.removesuffix("\n") or GAP, node.info.strip().partition(" ")[0]) + "\n```"
        case "table":
            return _opened(_table(node), "") + "\n```"
        case "blockquote":
            # Quotes do not nest on Discord.
            return "\n".join("> " + row.removeprefix("> ") for row in _blocks(node).split("\n"))
        case "bullet_list" | "ordered_list":
            first = int(node.attrs.get("start", 1))
            ordered = node.type == "ordered_list"
            return "\n".join(_item(item, f"{n}. " if ordered else "- ") for n, item in enumerate(node.children, first))
        case "hr":
            return "─" * 12
        case _:
            return _inline(node)


def _item(item: SyntaxTreeNode, bullet: str) -> str:
    rows, fenced = [], False
    for number, row in enumerate(_blocks(item, "\n").split("\n")):
        # Discord would keep an indent inside a code block as part of the code.
        is_fence = row.startswith("```")
        rows.append(row if number == 0 or fenced or is_fence else " " * len(bullet) + row)
        fenced ^= is_fence
    return bullet + re.sub(r"\A\\\[([ xX])\] ", lambda box: "☐ " if box[1] == " " else "☑ ", "\n".join(rows))


def _table(table: SyntaxTreeNode) -> str:
    rows = [[_plain(cell) for cell in row.children] for part in table.children for row in part.children]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    )


def _inline(parent: SyntaxTreeNode) -> str:
    text = ""
    for node in parent.children:
        match node.type:
            case "text":
                text += literal(node.content)
            case "softbreak" | "hardbreak":
                text += "\n"
            case "code_inline":
                text += GAP if text.endswith("`") else ""
                text += _mono(node.content) if "`" in node.content else f"`{node.content}`"
            case "link" | "image":
                text += _link(_address(node), "".join(_plain(child) for child in node.children))
            case kind:
                mark = EMPHASIS.get(kind, "")
                # Discord would end the emphasis at the same character inside the code, so the emphasis is left out.
                if any(inner.type == "code_inline" and mark[:1] in inner.content for inner in node.walk()):
                    mark = ""
                text += mark + _inline(node) + mark
    return text


def _address(node: SyntaxTreeNode) -> str:
    return str(node.attrs.get("href") or node.attrs.get("src") or "")


def _plain(node: SyntaxTreeNode) -> str:
    if node.type in ("softbreak", "hardbreak"):
        return " "
    text = "".join(map(_plain, node.children)) if node.children else node.content
    return f"{text} ({_address(node)})" if _address(node) not in ("", text) else text
