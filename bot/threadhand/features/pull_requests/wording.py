"""What the thread and the model are told about a pull request."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from threadhand.features.pull_requests.forge import Check, Comment, Issue, PullRequest, Verdict
from threadhand.features.pull_requests.location import ForgeProject

MAX_NAMES = 5
MAX_COMMENT = 6_000
GUARDED = "[left out: a rule guards this file]"
_ICONS = {"open": "🟢", "draft": "⚪", "merged": "🟣", "closed": "🔴"}
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)


def state_of(pull: PullRequest) -> str:
    return "draft" if pull.draft and pull.state == "open" else pull.state


def url_of(project: ForgeProject, number: int) -> str:
    """Made from the settings, so that nothing in a forge's reply decides where it leads."""
    page = {"github": "pull", "gitlab": "-/merge_requests", "gitea": "pulls"}[project.forge]
    return f"{project.url}/{page}/{number}"


def link_to(project: ForgeProject, number: int) -> str:
    return f"[{project.label(number)}]({url_of(project, number)})"


def name_of(project: ForgeProject, subject: Issue) -> str:
    if isinstance(subject, PullRequest):
        return f"pull request {project.label(subject.number)}"
    return f"issue #{subject.number}"


def literal(text: str, longest: int = 100) -> str:
    """A forge's text as a code span, in which Markdown and mentions do nothing."""
    words = " ".join(text.replace("`", "'").split())
    return f"`{words if len(words) <= longest else words[: longest - 1] + '…'}`" if words else ""


def status_message(
    project: ForgeProject, pull: PullRequest, checks: Sequence[Check], reviews: Sequence[Comment], footer: str = ""
) -> str:
    state = state_of(pull)
    conflicts = " · has conflicts" if pull.has_conflicts and pull.state == "open" else ""
    icon = "🟠" if conflicts else _ICONS[state]
    lines = [
        f"{icon} Pull request {link_to(project, pull.number)} {literal(pull.title)} · {state}{conflicts}",
        f"Checks: {_summary_of_checks(checks)}",
        f"Reviews: {_summary_of_reviews(reviews)}",
        footer,
    ]
    return "\n".join(filter(None, lines))


def ending_message(project: ForgeProject, pull: PullRequest) -> str:
    link = link_to(project, pull.number)
    if pull.state == "merged":
        by = f" by {literal(pull.merged_by)}" if pull.merged_by else ""
        return f"🎉 {link} was merged into {literal(pull.target)}{by}."
    return (
        f"{link} was closed without a merge, or its branch was deleted. "
        "The work is still in this thread: ask me to publish it again for a new pull request."
    )


def describe_check(check: Check, *, longest: int = 300) -> str:
    summary = check.summary.strip()[:longest]
    return " ".join(filter(None, (f"{check.name[:200]}: {check.state}.", summary, check.url[:500])))


def describe_comment(comment: Comment, may_read: Callable[[str], bool]) -> str:
    if comment.path and not may_read(comment.path):
        # A comment on a line often quotes that line, or suggests its replacement.
        return f"{comment.author} on {comment.path} {GUARDED}"
    place = f" on {comment.path}" + (f":{comment.line}" if comment.line else "") if comment.path else ""
    remarks = ", ".join(filter(None, (comment.verdict, "resolved" if comment.resolved else "")))
    heading = f"[{comment.id}] {comment.author}{place}" + (f" ({remarks})" if remarks else "")
    text = comment.text.strip()
    if len(text) > MAX_COMMENT:
        text = f"{text[:MAX_COMMENT]} [cut]"
    return f"{heading}:\n{block_quote(text)}" if text else heading


def block_quote(text: str) -> str:
    """Marks each line, so that one person's text cannot pass for another's."""
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def end_of(log: str, characters: int) -> str:
    """The last lines, as a terminal would show them. Mask the log first: a long last line is cut."""
    plain = _TIMESTAMP.sub("", _ESCAPE_SEQUENCE.sub("", log))
    shown = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in plain.strip().split("\n"))
    if len(shown) <= characters:
        return shown
    ending = shown[-characters:]
    return "[…]\n" + (ending.partition("\n")[2] or ending)


def _summary_of_checks(checks: Sequence[Check]) -> str:
    counts = Counter(check.state for check in checks)
    parts = []
    if failed := [check.name for check in checks if check.state == "failed"]:
        parts.append(f"❌ {len(failed)} failed ({_some(failed)})")
    if counts["pending"]:
        parts.append(f"⏳ {counts['pending']} running")
    if counts["passed"]:
        parts.append(f"✅ {counts['passed']} passed")
    if counts["skipped"]:
        parts.append(f"{counts['skipped']} skipped")
    return " · ".join(parts) or "none yet"


def _summary_of_reviews(reviews: Sequence[Comment]) -> str:
    standing: dict[str, Verdict] = {}
    for review in reviews:
        # A later comment leaves a person's verdict as it is.
        standing[review.author] = review.verdict or standing.get(review.author, "")
    labels = {"changes requested": "✋ changes requested by", "approved": "✅ approved by", "": "💬 comments by"}
    parts = []
    for verdict, label in labels.items():
        if people := [person for person, given in standing.items() if given == verdict]:
            parts.append(f"{label} {_some(people)}")
    return " · ".join(parts) or "none yet"


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return ", ".join(literal(name, 40) for name in names[:MAX_NAMES]) + more
