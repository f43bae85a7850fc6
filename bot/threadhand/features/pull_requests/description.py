"""A pull request's description: the model's text, then a part that only the bot writes."""

import re
from collections.abc import Sequence
from hashlib import sha256

from threadhand.features.pull_requests.markup import inert_line
from threadhand.features.pull_requests.store import Watch
from threadhand_tools.workspace.publishing.message import without_controls

MAX_TITLE = 240
MAX_TEXT = 50_000
"""GitHub takes 65,536 characters, and the template and the bot's own part need some."""
MAX_TEMPLATE = 10_000
CREDIT_MARKER = "<!-- threadhand -->"

_HEADING = re.compile(r"^#{1,6} +(.+)$", re.MULTILINE)
_COMMENT = re.compile(r"<!--.*?-->\n?", re.DOTALL)
_OWN_START = re.compile(rf"\n{{0,2}}^{re.escape(CREDIT_MARKER)}\s*---", re.MULTILINE)
_OWN_END = re.compile(r"^(?:(?:Asked for|Approved) by .*)?Written by Threadhand.*", re.MULTILINE)


def follows(template: str, body: str) -> bool:
    """Whether the body has at least half of the template's headings or, if it has none, of its lines."""
    template = _COMMENT.sub("", template[:MAX_TEMPLATE])
    landmarks = _HEADING.findall(template) or [line.strip("-*[] \t") for line in template.splitlines()]
    wanted = [landmark.strip(" #\r").casefold() for landmark in landmarks if landmark.strip(" #\r")]
    written = "\n".join(_HEADING.findall(body)) if _HEADING.search(template) else body
    return 2 * sum(landmark in written.casefold() for landmark in wanted) >= len(wanted)


def with_template(template: str, body: str) -> str:
    """A body that ignores the template goes under the template's first heading, or else above it.

    The template's comments are hints for the writer. They are dropped, since HTML in a description stays text.
    """
    template, body = template[:MAX_TEMPLATE].replace("\r\n", "\n").strip(), body.replace(CREDIT_MARKER, "").strip()
    if not follows(template, body):
        heading = _HEADING.match(template)
        cut = heading.end() if heading else 0
        body = "\n\n".join(filter(None, (template[:cut], body, template[cut:].strip())))
    for hint in _COMMENT.findall(template):
        body = body.replace(hint, "").replace(hint.rstrip("\n"), "")
    return body.strip()


def credited(text: str, watch: Watch, related: Sequence[str], link: str) -> str:
    """`related` are the addresses of the thread's other pull requests."""
    parts = [text, CREDIT_MARKER, "---"]
    if watch.evidence:
        # No line begins with a backtick, so none can end the fence.
        lines = "\n".join(without_controls(" ".join(line.split()))[:400] for line in watch.evidence)
        parts.append(f"What the bot itself saw for {watch.pushed_head}:\n\n```text\n{lines}\n```")
    if related:
        parts.append(f"Belongs with {', '.join(related)}")
    sentences = [f"Asked for by {_names(watch.asked_by)}." if watch.asked_by else ""]
    sentences.append(f"Approved by {_names(watch.approved_by)}." if watch.approved_by else "")
    sentences.append(f"Written by Threadhand in [this thread]({link})." if link else "Written by Threadhand.")
    return "\n\n".join([*parts, " ".join(filter(None, sentences))]).lstrip()


def without_credit(description: str) -> str:
    """Keeps what a person or another bot has added below the bot's own part."""
    text = description.replace("\r\n", "\n")
    # Two searches, since one expression for both ends takes quadratic time.
    if (start := _OWN_START.search(text)) and (end := _OWN_END.search(text, start.end())):
        text = text[: start.start()] + text[end.end() :]
    return text.strip()


def digest_of(title: str, description: str) -> str:
    return sha256(f"{title}\n{without_credit(description)}".encode(errors="replace")).hexdigest()[:32]


def _names(names: Sequence[str]) -> str:
    """People choose their own names, which must not become links or mentions."""
    return ", ".join(
        re.sub(r"[\\`*_\[\]<>#!~&|$]", r"\\\g<0>", inert_line(" ".join(name.replace("`", "'").split())[:80]))
        for name in names
    )
