"""Makes the model's Markdown safe to post on a forge. Its prose stays text there, and its code stays exact."""

import re
from collections.abc import Iterator
from html import unescape

from markdown_it import MarkdownIt
from markdown_it.token import Token

from threadhand_tools.markdown import bounded_tables, has_cut_table

ZERO_WIDTH_SPACE = "\u200b"

# An @ in any spelling that Markdown has, unless it is part of an address.
_MENTION = re.compile(r"(?<![a-z0-9])(?:@|&commat;?|&#0*64;?|&#x0*40;?)(?![\s\u200b])", re.IGNORECASE)
_QUICK_ACTION = re.compile(r"^[^\S\n]*(?=/[a-z])", re.IGNORECASE | re.MULTILINE)
_DISARMING = re.compile(r"(?<=@)\u200b|\u200b(?=/[a-z])", re.IGNORECASE)
_TAG_OR_IMAGE = re.compile(r"(\\.)|<(?!https?://[^\s<>`]{1,2000}>)(?=[a-z/!?])|!(?=\[)", re.IGNORECASE)
_CODE_SPAN = re.compile(r"(?<![`\\])((`{1,3})[^`\n]{1,2000}\2)(?!`)")
_CREDIT = re.compile(r"^([^\w\n]{0,20}?)([*_]{0,3}(?:(?:approved|asked for) by|written by threadhand)\b)", re.I | re.M)
_END = "The end."


def inert(text: str) -> str:
    """Looks the same, but mentions nobody, runs no `/merge`, loads no image and has no HTML. A code fence that is
    left open would swallow what follows, so it is closed."""
    text = re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd")
    careful = _sparing_code(text)
    if _is_inert(careful):
        return careful
    # Rarely, escaping moves the borders of the code. Then nothing counts as code.
    return _without_quick_actions(_prose(text.replace("\\", "\\\\"))).replace("`", "&#96;").replace("~", "&#126;")


def inert_line(text: str) -> str:
    """For a title or a commit's message, which a forge searches for mentions but does not read as HTML."""
    return "".join(part if is_code else _without_mentions(part) for is_code, part in _parts(text))


def as_read(text: str) -> str:
    """For a card, which would name each invisible space that `inert` has put in. Any other stays, to be named."""
    return "".join(part if is_code else _DISARMING.sub("", part) for is_code, part in _parts(text))


def without_code(text: str) -> str:
    """The prose alone, in which a forge would see a mention."""
    return " ".join(part for is_code, part in _parts(re.sub(r"\r\n?", "\n", text)) if not is_code)


def _sparing_code(text: str) -> str:
    last = _blocks(f"{text}\n\n{_END}")[-1]
    if last.type == "fence":
        text += f"\n{last.markup}"
    safe: list[str] = []
    has_odd_fence = False
    for is_code, part in _parts(text):
        # GitLab looks for quick actions by a pattern of its own, which knows only the plainest kind of fence.
        is_plain_fence = is_code and part.count("```") == 2 and re.fullmatch(r"(?s)```\w*\n.*\n```\n?", part)
        has_odd_fence = has_odd_fence or ("```" in part and not is_plain_fence)
        if not is_code:
            part = _prose(part)
        if has_odd_fence or not is_plain_fence:
            # A part that follows a code span does not begin a line.
            before = "" if not safe or safe[-1].endswith("\n") else "x"
            part = _without_quick_actions(before + part).removeprefix(before)
        safe.append(part)
    return "".join(safe)


def _parts(text: str) -> Iterator[tuple[bool, str]]:
    """The text in pieces, each with whether it is code."""
    lines, done = re.findall(r"[^\n]*\n|[^\n]+", text), 0
    blocks = [token.map for token in _blocks(text) if token.type in ("fence", "code_block") and token.map]
    for start, end in [*blocks, [len(lines), len(lines)]]:
        pieces = _CODE_SPAN.split("".join(lines[done:start]))
        del pieces[2::3]
        yield from ((index % 2 == 1, piece) for index, piece in enumerate(pieces) if piece)
        if end > start:
            yield True, "".join(lines[start:end])
        done = end


def _blocks(text: str) -> list[Token]:
    return MarkdownIt("commonmark", {"html": False}).disable("inline").parse(text)


def _prose(text: str) -> str:
    text = _TAG_OR_IMAGE.sub(lambda found: _escaped(found[0]), _without_mentions(text))
    return _CREDIT.sub(r"\1The agent says: \2", text)


def _escaped(found: str) -> str:
    return {"<": "&lt;", "\\<": "&lt;", "!": "\\!"}.get(found, found)


def _without_mentions(text: str) -> str:
    return _MENTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text)


def _without_quick_actions(text: str) -> str:
    return _QUICK_ACTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text)


def _is_inert(text: str) -> bool:
    """Reads the text as a forge would."""
    env: dict[str, object] = {}
    blocks = MarkdownIt("commonmark").use(bounded_tables).parse(f"{text}\n\n{_END}", env)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    # A forge would read on in a table that was ended early here.
    if has_cut_table(env) or len(blocks) < 2 or blocks[-2].content != _END:
        return False
    return not any(
        token.type in ("html_block", "html_inline", "image")
        or (token.type == "text" and re.search(r"(?<![A-Za-z0-9])@\w", unescape(token.content)))
        for token in tokens
    )
