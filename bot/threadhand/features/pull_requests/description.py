"""A pull request's description, and making the model's text safe to post on a forge."""

import re
from collections.abc import Sequence
from hashlib import sha256

from markdown_it import MarkdownIt

MAX_TITLE = 240
MAX_TEXT = 60_000
"""GitHub takes 65,536 characters, and the credit needs some."""
MAX_TEMPLATE = 10_000
CREDIT_MARKER = "<!-- threadhand -->"
ZERO_WIDTH_SPACE = "\u200b"

# An @ in any spelling that Markdown has, unless it is part of an address.
_MENTION = re.compile(r"(?<![a-z0-9])(?:@|&commat;?|&#0*64;?|&#x0*40;?)(?![\s\u200b])", re.IGNORECASE)
_QUICK_ACTION = re.compile(r"^[^\S\n]*(?=/[a-z])", re.IGNORECASE | re.MULTILINE)
_HEADING = re.compile(r"^#{1,6} +(.+)$", re.MULTILINE)


def inert(text: str) -> str:
    """Looks the same, but mentions nobody and runs no `/merge` or `/approve`.

    Code blocks are treated alike, because the forges disagree about where one ends.
    """
    text = re.sub(r"\r\n?", "\n", text)
    return _QUICK_ACTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", _MENTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", text))


def follows(template: str, body: str) -> bool:
    """Whether the body has at least half of the template's headings or, if it has none, of its lines."""
    landmarks = _HEADING.findall(template) or [line.strip("-*[] \t") for line in template.splitlines()]
    wanted = [landmark.strip(" #\r").casefold() for landmark in landmarks if landmark.strip(" #\r")]
    written = "\n".join(_HEADING.findall(body)) if _HEADING.search(template) else body
    return 2 * sum(landmark in written.casefold() for landmark in wanted) >= len(wanted)


def with_template(template: str, body: str) -> str:
    """A body that ignores the template goes under the template's first heading, or else above it."""
    template, body = template[:MAX_TEMPLATE].replace("\r\n", "\n").strip(), body.strip()
    if follows(template, body):
        return body
    heading = _HEADING.match(template)
    cut = heading.end() if heading else 0
    return "\n\n".join(filter(None, (template[:cut], body, template[cut:].strip())))


def credited(text: str, asked_by: Sequence[str], approved_by: Sequence[str], link: str) -> str:
    sentences = [f"Asked for by {_names(asked_by)}." if asked_by else ""]
    sentences.append(f"Approved by {_names(approved_by)}." if approved_by else "")
    sentences.append(f"Written by Threadhand in [this thread]({link})." if link else "Written by Threadhand.")
    return f"{text}\n\n{CREDIT_MARKER}\n\n---\n\n{' '.join(filter(None, sentences))}".lstrip()


def without_credit(description: str) -> str:
    """Keeps what a person or another bot has added below the credit."""
    description = description.replace("\r\n", "\n")
    credit = rf"{re.escape(CREDIT_MARKER)}\s*---\s*.*Written by Threadhand.*"
    return re.sub(rf"\n{{0,2}}{credit}", "", description).strip()


def closed_off(text: str) -> str:
    """An HTML comment or a code fence that is left open would swallow the credit, so it is escaped."""
    text = text.replace(CREDIT_MARKER, "")
    last = MarkdownIt().parse(f"{text}\n\n{CREDIT_MARKER}")[-1]
    is_closed = last.content == CREDIT_MARKER and text.rfind("<!--") <= text.rfind("-->")
    return text if is_closed else text.replace("<", "&lt;").replace("`", "&#96;").replace("~", "&#126;")


def digest_of(title: str, description: str) -> str:
    return sha256(f"{title}\n{without_credit(description)}".encode(errors="replace")).hexdigest()[:32]


def _names(names: Sequence[str]) -> str:
    """People choose their own names, which must not become links or mentions."""
    escaped = (re.sub(r"[\\`*_\[\]<>#!~&|$]", r"\\\g<0>", " ".join(name.split())[:80]) for name in names)
    return inert(", ".join(escaped))
