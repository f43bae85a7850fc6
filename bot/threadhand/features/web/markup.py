"""Untrusted Markdown and code as HTML. These are the only functions whose result a template does not escape."""

import re
import time
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import PurePosixPath

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from threadhand.features.web import allowance
from threadhand.features.web.colours import runs_of
from threadhand.views.text import visible
from threadhand_tools.markdown import bounded_tables

MAX_MARKDOWN = 200_000
MAX_HIGHLIGHTED = 60_000
MAX_HIGHLIGHTED_LINE = 1_000
"""A minified file would use up the time that a page has for colours."""
_PLAIN = re.compile(r"[^\W\d_][^\n\r\0\\`*_\[<&~|]*")
_HOST = re.compile(r"\w+://+(?:[^/?#]*@)?([^/?#]+)")


def is_web_link(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return is_web_link(url)


def _fence(text: str, language: str, attributes: str) -> str:
    return f'<pre tabindex="0"><code>{code(text.removesuffix(chr(10)), language)}</code></pre>'


# A picture would be fetched with no click, and its address could carry data out.
_parser = _Parser("js-default", {"highlight": _fence, "breaks": True}).disable("image").use(bounded_tables)


def _with_hosts(tokens: Sequence[Token]) -> Iterator[Token]:
    """A link's words can pass for another address, and a phone shows no tooltip. So its host follows it."""
    address = ""
    for token in tokens:
        yield token
        if token.type == "link_open":
            address = str(token.attrs["href"])
        elif token.type == "link_close":
            host = _HOST.match(address)
            yield Token("text", "", 0, content=f" ({host[1] if host else address})")


def _adjust(tokens: Sequence[Token]) -> None:
    for token in tokens:
        if token.type == "link_open":
            token.attrs |= {"rel": "noreferrer", "target": "_blank", "title": token.attrs["href"]}
        elif token.type == "table_open":
            token.attrs["tabindex"] = 0
        elif token.type in ("heading_open", "heading_close"):
            token.tag = "h3" if token.tag <= "h2" else "h4"
        # The content policy forbids the style with which a cell is aligned.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        if token.children:
            token.children = list(_with_hosts(token.children))
            _adjust(token.children)


def _size_of_links(tokens: Sequence[Token]) -> int:
    """Links by reference each repeat one address, so a short text could become gigabytes of HTML."""
    return sum(len(str(value)) for token in tokens for each in token.children or () for value in each.attrs.values())


def markdown(text: str) -> Markup:
    as_written = Markup('<pre tabindex="0">{}</pre>')
    if len(text) > MAX_MARKDOWN or allowance.is_spent():
        return as_written.format(text)
    if _PLAIN.fullmatch(text):
        return Markup("<p>{}</p>").format(text)
    began = time.thread_time()
    tokens = _parser.parse(text)
    allowance.spend(time.thread_time() - began)
    if _size_of_links(tokens) > MAX_MARKDOWN:
        return as_written.format(text)
    _adjust(tokens)
    return Markup(_parser.renderer.render(tokens, _parser.options, {}))


def highlighted(lines: Sequence[str], *, language: str = "", path: str = "") -> list[Markup]:
    """Invisible characters are named, as on a card."""
    text = visible("\n".join(lines)) + "\n"
    file = PurePosixPath(path)
    is_small = len(text) <= MAX_HIGHLIGHTED and max(map(len, lines), default=0) <= MAX_HIGHLIGHTED_LINE
    runs = runs_of(text, language[:30], f"x{file.suffix}" if file.suffix else file.name) if is_small else []
    pieces, at = [], 0
    for name, length in runs or [("", len(text))]:
        value, at = text[at : at + length], at + length
        if name:
            opening = f'<span class="t{name}">'
            pieces.append(opening + escape(value).replace("\n", f"</span>\n{opening}") + "</span>")
        else:
            pieces.append(escape(value))
    return [Markup(each) for each in "".join(pieces).split("\n")[:-1]]


def code(text: str, language: str = "") -> Markup:
    return Markup("\n".join(highlighted(text.split("\n"), language=language)))
