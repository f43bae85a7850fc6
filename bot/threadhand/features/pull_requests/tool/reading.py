"""The project's pull requests and issues, as text for the model."""

from collections.abc import AsyncIterator, Sequence

from threadhand.features.pull_requests import wording
from threadhand.features.pull_requests.clients import ProjectAccess
from threadhand.features.pull_requests.forge import Check, ForgeError, Issue, Listing, PullRequest
from threadhand_tools.text.secrets import mask
from threadhand_tools.tool import CallContext
from threadhand_tools.workspace.git.diffs import FileDiff

MAX_LOGS = 3
MAX_LISTED = 50
MAX_SEARCHED = 1_000


class Reader:
    def __init__(self, access: ProjectAccess, context: CallContext) -> None:
        self._client, self._project, self._context = access.client, access.project, context

    async def listing(self, state: Listing, author: str, words: str) -> str:
        login, wanted = author.strip().removeprefix("@").casefold(), words.casefold().split()

        async def section(title: str, pages: AsyncIterator[Sequence[Issue]]) -> str:
            lines, searched = [], 0
            async for page in pages:
                for each in page:
                    text = f"{each.title}\n{each.description}".casefold()
                    if login in ("", each.author.casefold()) and all(word in text for word in wanted):
                        lines.append(self._row(each))
                searched += len(page)
                if len(lines) > MAX_LISTED:
                    return _section(title, [*lines[:MAX_LISTED], "There are more. Narrow it by `author` or `text`."])
                if searched >= MAX_SEARCHED:
                    return _section(title, [*lines, f"Only the newest {searched:,} were searched."])
            return _section(title, lines)

        pulls = await section(f"Pull requests of {self._project.path} ({state})", self._client.recent_pulls(state))
        try:
            issues = await section(f"Issues ({state})", self._client.recent_issues(state, ""))
        except ForgeError as error:
            if error.status not in (403, 404, 410):
                raise
            issues = "Issues are turned off there, or hidden from the token."
        return f"{pulls}\n\n{issues}"

    async def status(self, subject: Issue) -> str:
        if not isinstance(subject, PullRequest):
            return self._heading(subject)
        verdicts = [f"{each.author}: {each.verdict}" for each in await self._client.comments(subject) if each.verdict]
        checks = _list_checks(await self._client.checks(subject))
        return "\n\n".join((self._heading(subject), checks, _section("Reviews", verdicts)))

    async def whole(self, subject: Issue, path: str) -> str:
        parts = [self._heading(subject)]
        path = path.strip().removeprefix("./").strip("/")
        if not (path and isinstance(subject, PullRequest)):
            said = [each for each in await self._client.comments(subject) if each.text or each.verdict]
            parts.append(wording.block_quote(subject.description))
            parts.append(
                _section("Comments", [wording.describe_comment(each, self._context.may_read) for each in said])
            )
        if isinstance(subject, PullRequest):
            files = await self._client.diff(subject)
            parts.append(_list_checks(await self._client.checks(subject)))
            parts.append(_section("Changed files", [file.path for file in files]))
            wanted = [file for file in files if not path or f"{file.path}/".startswith(f"{path}/")]
            parts.append(_section("Diff", [self._diff(file) for file in wanted]))
        return "\n\n".join(filter(None, parts))

    async def logs(self, pull: PullRequest, name: str) -> str:
        checks, name = await self._client.checks(pull), name.strip().casefold()
        wanted = [check for check in checks if (name in check.name.casefold() if name else check.state == "failed")]
        if not wanted:
            return f"No check {'has that name' if name else 'has failed'}.\n{_list_checks(checks)}"
        each = self._context.limits.result_bytes // (min(len(wanted), MAX_LOGS) + 1)
        parts = []
        for check in wanted[:MAX_LOGS]:
            try:
                log = wording.end_of(mask(await self._client.log(pull, check), self._context.secrets), each)
            except ForgeError as error:
                log = str(error)
            parts.append(f"{wording.describe_check(check, longest=3_000)}\n{log or 'The forge holds no log for it.'}")
        if more := wanted[MAX_LOGS:]:
            parts.append(_section("For these, give the name in `text`", [check.name for check in more]))
        return "\n\n".join(parts)

    def _row(self, each: Issue) -> str:
        label, state = f"#{each.number}", str(each.state)
        if isinstance(each, PullRequest):
            label, state = self._project.label(each.number), wording.state_of(each)
        dates = f"opened {each.created_at[:10]}, changed {each.updated_at[:10]}"
        return f"{label} {' '.join(each.title.split())} ({state}, by {each.author}, {dates}) {each.url}"

    def _heading(self, subject: Issue) -> str:
        name = wording.name_of(self._project, subject).capitalize()
        lines = [f"{name} by {subject.author}: {subject.title}", subject.url, f"State: {subject.state}."]
        if isinstance(subject, PullRequest):
            origin = f"{subject.branch}{' of a fork' if subject.from_fork else ''} ({subject.head[:12]})"
            lines[-1] = f"State: {wording.state_of(subject)}. From {origin} into {subject.target}."
            if subject.has_conflicts:
                unsure = ", unless Gitea is still testing a push" if self._project.forge == "gitea" else ""
                lines[-1] += f" It has conflicts{unsure}."
        if self._project.forge == "gitlab":
            lines.append(f'(`number` "#{subject.number}" names an issue, and "!{subject.number}" a merge request.)')
        return "\n".join(lines)

    def _diff(self, file: FileDiff) -> str:
        hunks = file.hunks.rstrip("\n") or "[no text to show: binary, only renamed, or too large for the forge]"
        return f"{file.heading}\n{hunks if file.is_readable(self._context.may_read) else wording.GUARDED}"


def _section(title: str, lines: Sequence[str]) -> str:
    return "\n".join((f"{title}:", *lines)) if lines else f"{title}: none."


def _list_checks(checks: Sequence[Check]) -> str:
    return _section("Checks", [wording.describe_check(check) for check in checks])
