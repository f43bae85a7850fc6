"""What the agent posts on a forge. Each post asks, and its card shows all of the text."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial

from threadhand.features.pull_requests import markup, own_comments, wording
from threadhand.features.pull_requests.clients import ProjectAccess
from threadhand.features.pull_requests.description import MAX_TEXT, MAX_TITLE
from threadhand.features.pull_requests.forge import ForgeError, Issue, LineComment, PullRequest
from threadhand.features.pull_requests.store import PullRequests
from threadhand.features.pull_requests.tool.arguments import OnLine, PullRequestArguments
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext, Output, Plan, Preview, ToolError
from threadhand_tools.workspace.git.diffs import FileDiff, listing
from threadhand_tools.workspace.publishing.publication import indented

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")


class Writer:
    def __init__(self, access: ProjectAccess, store: PullRequests, context: CallContext) -> None:
        self._access, self._client, self._project = access, access.client, access.project
        self._store, self._context = store, context

    async def comment(self, subject: Issue, given: str) -> Plan:
        text = await self._safe(given)
        send = partial(self._client.add_comment, subject, text)
        return await self._posting(f"comment on {self._name(subject)}", subject, text, send)

    async def reply(self, subject: Issue, comment_id: str, given: str) -> Plan:
        wanted = comment_id.strip("[] ")
        found = [each for each in await self._client.comments(subject) if wanted in (each.id, each.id.split("-")[-1])]
        if len(found) != 1:
            raise ToolError("Give `comment`, the id in brackets that read shows before the comment.")
        (to,) = found
        if to.thread:
            text = await self._safe(given)
            send = partial(self._client.reply, subject, to, text)
        else:
            # The conversation has no threads, so the reply quotes what it answers.
            opening = wording.block_quote(to.text.strip().partition("\n")[0][:200])
            text = await self._safe(given.strip() and f"{opening}\n\n{given}")
            send = partial(self._client.add_comment, subject, text)
        place = f" on {to.path}:{to.line}" if to.path else ""
        return await self._posting(f"reply to {to.author}{place} in {self._name(subject)}", subject, text, send)

    async def review(self, pull: PullRequest, arguments: PullRequestArguments) -> Plan:
        if sum(len(each.text) for each in arguments.comments) + len(arguments.text) > MAX_TEXT:
            raise ToolError(f"A review may have {MAX_TEXT:,} characters in all. Shorten it.")
        text = await self._safe(arguments.text)
        if arguments.request_changes and (account := await self._access.account()) and account.login == pull.author:
            raise ToolError("A forge lets nobody request changes to their own pull request. Review it without that.")
        files = {file.path: file for file in await self._client.diff(pull)}
        placed = [await self._place(each, files) for each in arguments.comments]
        comments = [comment for comment, _ in placed]

        async def run() -> str:
            await own_comments.mark_texts(self._store, self._project, pull, [text, *(each.text for each in comments)])
            problem = await self._client.review(pull, text, comments, request_changes=arguments.request_changes)
            return f"Reviewed {pull.url} with {len(comments)} comment(s) on lines. {problem}".strip()

        parts = [indented(await _as_read(text))]
        for each, code in placed:
            parts.append(f"{each.path}:{each.line}  {code}".rstrip() + f"\n{indented(await _as_read(each.text))}")
        verb = "request changes to" if arguments.request_changes else "review"
        summary = f"{verb} {self._name(pull)}, by {pull.author}"
        return self._asking(Preview(summary, "\n\n".join(parts), fingerprint=pull.head), run)

    async def create_issue(self, given_title: str, given: str) -> Plan:
        title = markup.inert_line(" ".join(given_title.split())[: 2 * MAX_TITLE])
        if not title or len(title) > MAX_TITLE or mask(given_title, self._context.secrets) != given_title:
            raise ToolError(f"Give a `title` of at most {MAX_TITLE} characters, with none of the bot's secrets.")
        text = await self._safe(given)

        async def run() -> str:
            issue = await self._client.create_issue(title, text)
            await own_comments.mark_texts(self._store, self._project, issue, [issue.description])
            return f"Opened issue #{issue.number}: {issue.url}"

        shown = await _as_read(f"{title}\n\n{text}")
        return self._asking(Preview(f"open an issue in {self._project.path}", shown), run)

    async def _place(self, given: OnLine, files: dict[str, FileDiff]) -> tuple[LineComment, str]:
        """The comment, and the code of its line for the card."""
        path = given.path.strip().removeprefix("./")
        if not (file := files.get(path)):
            raise ToolError(f"Not posted: the pull request does not change {path}, only: {listing(list(files))}.")
        lines = await asyncio.to_thread(lines_shown, file.hunks)
        if given.line not in lines:
            raise ToolError(
                f"Not posted: line {given.line} of {path} is not in the diff, which shows these lines of the new "
                f"file: {_ranges(list(lines)) or 'none'}. Move the comment there, or into `text`."
            )
        old_line, code = lines[given.line]
        comment = LineComment(file.old_path, path, given.line, old_line, await self._safe(given.text))
        is_readable = file.is_readable(self._context.may_read)
        return comment, mask(code, self._context.secrets).strip()[:120] if is_readable else ""

    async def _posting(self, summary: str, subject: Issue, text: str, send: Callable[[], Awaitable[str]]) -> Plan:
        async def run() -> str:
            await own_comments.post(self._store, self._project, subject, text, send)
            return f"Commented on {subject.url}"

        return self._asking(Preview(summary, await _as_read(text)), run)

    def _asking(self, preview: Preview, post: Callable[[], Awaitable[str]]) -> Plan:
        async def run() -> Output:
            try:
                return Output(await post())
            except ForgeError as error:
                if error.status == 0 or error.status >= 500:
                    raise ToolError(f"{error} It may have been posted: read before you send it again.") from None
                raise

        return Plan(preview, run, always_asks=True)

    async def _safe(self, given: str) -> str:
        if mask(given, self._context.secrets) != given:
            raise ToolError("The text contains one of the bot's secrets. Take it out, then try again.")
        # Leading spaces stay, since they may make a block of code.
        text = await asyncio.to_thread(markup.inert, given.strip("\n").rstrip()[: MAX_TEXT + 1])
        if not text.strip() or len(text) > MAX_TEXT:
            raise ToolError(f"Give a `text` of at most {MAX_TEXT:,} characters.")
        return text

    def _name(self, subject: Issue) -> str:
        return f"{wording.name_of(self._project, subject)} of {self._project.path}"


async def _as_read(text: str) -> str:
    return await asyncio.to_thread(markup.as_read, text)


def lines_shown(hunks: str) -> dict[int, tuple[int | None, str]]:
    """For each line of the new file that the diff shows: its number in the old file, if it was there, and its text."""
    shown: dict[int, tuple[int | None, str]] = {}
    old = new = 0
    for line in hunks.split("\n"):
        if start := _HUNK.match(line):
            old, new = int(start[1]), int(start[2])
            continue
        if line.startswith((" ", "+")):
            shown[new] = (old if line[0] == " " else None, line[1:])
            new += 1
        old += line.startswith((" ", "-"))
    return shown


def _ranges(numbers: list[int]) -> str:
    known = set(numbers)
    starts, ends = [n for n in numbers if n - 1 not in known], [n for n in numbers if n + 1 not in known]
    return listing([f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True)])
