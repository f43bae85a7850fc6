"""GitHub Enterprise Server's REST API, as far as the bot uses it. openapi.py holds it to GitHub's own description."""

import math
import re
import secrets
import time
from urllib.parse import unquote

import jwt
from aiohttp import web

from tests.standins.forge.controls import BOT, COLLEAGUE, OWNER, READER, WRITER
from tests.standins.forge.oauth import GitHubApp
from tests.standins.forge.server import USER_IDS, ForgeStandIn, Refused, dates_of

REPO = "/repos/acme/app"
REVIEW_STATES = {
    "approve": "APPROVED",
    "reject": "CHANGES_REQUESTED",
    "comment-review": "COMMENTED",
    "pending": "PENDING",
}


def invalid(message):
    errors = [{"resource": "PullRequest", "code": "custom", "message": message}]
    return Refused(422, {"message": "Validation Failed", "errors": errors})


class GitHubStandIn(ForgeStandIn):
    kind = "github"
    path = "acme/app"
    api = "/api/v3"
    bad_token = {"message": "Bad credentials"}  # noqa: RUF012
    forbidden = {"message": "Resource not accessible by personal access token"}  # noqa: RUF012
    not_found = {"message": "Not Found"}  # noqa: RUF012
    pull_ref = "refs/pull/{}/head"
    app_class = GitHubApp
    protected = "error: GH006: Protected branch update failed"
    routes = {  # noqa: RUF012
        f"GET {REPO}": "_repository",
        f"GET {REPO}/branches/([^/]+)": "_branch",
        f"GET {REPO}/pulls": "_list_pulls",
        f"POST {REPO}/pulls": "_create",
        rf"GET {REPO}/pulls/(\d+)": "_get_pull",
        rf"PATCH {REPO}/pulls/(\d+)": "_update",
        rf"GET {REPO}/pulls/(\d+)/files": "_files",
        rf"GET {REPO}/pulls/(\d+)/reviews": "_reviews",
        rf"GET {REPO}/pulls/(\d+)/comments": "_line_comments",
        f"GET {REPO}/issues": "_list_issues",
        rf"GET {REPO}/issues/(\d+)": "_get_issue",
        rf"GET {REPO}/issues/(\d+)/comments": "_comments",
        rf"POST {REPO}/issues/(\d+)/comments": "_add_comment",
        rf"GET {REPO}/commits/(\w+)/status": "_combined_status",
        rf"GET {REPO}/commits/(\w+)/check-runs": "_check_runs",
        f"GET {REPO}/actions/runs": "_runs",
        rf"GET {REPO}/actions/runs/(\d+)/jobs": "_jobs",
        rf"GET {REPO}/actions/jobs/(\d+)/logs": "_log",
        f"GET {REPO}/collaborators/([^/]+)/permission": "_permission",
        f"GET {REPO}/installation": "_installation",
        "POST /app/installations/7/access_tokens": "_access_token",
        rf"POST {REPO}/pulls/(\d+)/reviews": "_add_review",
        rf"POST {REPO}/pulls/(\d+)/comments/(\d+)/replies": "_reply",
        rf"POST {REPO}/pulls/(\d+)/requested_reviewers": "_request_reviews",
        f"POST {REPO}/issues": "_create_issue",
        f"GET {REPO}/labels": "_labels",
        rf"POST {REPO}/issues/(\d+)/labels": "_add_labels",
        "GET /user": "_own_user",
        "GET /users/([^/]+)": "_named_user",
        "POST /api/graphql": "_graphql",
    }

    def __init__(self, folder):
        super().__init__(folder)
        self.has_drafts = True
        self.fine_grained = False
        """Such a personal token cannot read check runs."""
        self.statuses = {}
        """By commit, what an outside CI has reported: (context, state, description)."""
        self.suites = {}
        """By commit, further workflow runs: (workflow's id, event, conclusion, {job's name: conclusion})."""
        self.app_id, self.app_public_key = "4242", None
        self.app_tokens, self.app_token_seconds = [], 3_600

    async def __aenter__(self):
        await super().__aenter__()
        self.log_store = await self.listen(self._stored_log)
        return self

    async def review(self, number, by, verdict, text="", lines=()):
        await super().review(number, by, "comment-review" if verdict == "comment" else verdict, text, lines)

    def next_number(self, table):
        return len(self.pull_requests) + len(self.issues) + 1

    def rate_limited(self):
        headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(math.ceil(self.limited_until))}
        return Refused(403, {"message": "API rate limit exceeded for user ID 1."}, headers)

    def authorize(self, request):
        if "User-Agent" not in request.headers:
            raise Refused(403, "Please make sure your request has a User-Agent header")
        if not request.path.endswith(("/installation", "/access_tokens")):
            return super().authorize(request)
        try:
            signed = request.headers["Authorization"].removeprefix("Bearer ")
            required = {"require": ["iat", "exp", "iss"]}
            claims = jwt.decode(signed, self.app_public_key, ["RS256"], issuer=self.app_id, options=required)
        except jwt.PyJWTError:
            raise Refused(401, {"message": "A JSON web token could not be decoded"}) from None
        if claims["exp"] > time.time() + 600:
            raise Refused(401, {"message": "'Expiration time' claim ('exp') is too far in the future"})
        return None

    def _user(self, name):
        is_bot = name == BOT
        return {"login": f"{name}[bot]" if is_bot else name, "id": USER_IDS[name], "type": "Bot" if is_bot else "User"}

    def _issue(self, each):
        return {
            "number": each.number,
            "title": each.title,
            "body": each.body or None,
            "user": self._user(each.author),
            **dates_of(each),
            "state": "open" if each.state == "open" else "closed",
            "html_url": f"{self.site}/{self.path}/{'pull' if each.branch else 'issues'}/{each.number}",
        }

    def _pull(self, pull, *, whole=True):
        head, merged = self.head_of(pull), pull.state == "merged"
        only_when_whole = {
            "mergeable_state": "dirty" if pull.has_conflicts else "clean",
            "merged_by": self._user(WRITER) if merged else None,
            "maintainer_can_modify": pull.from_fork and pull.allows_edits,
        }
        own = {"id": 1, "full_name": self.path, "default_branch": "main"}
        fork = own | {"id": 2, "full_name": self.fork_path, "owner": self._user(READER)}
        return self._issue(pull) | {
            "node_id": f"PR_{pull.number}",
            "draft": pull.draft,
            "merged_at": "2026-01-01T00:00:00Z" if merged else None,
            "head": {"ref": pull.branch, "sha": head, "repo": fork if pull.from_fork else own},
            "base": {"ref": pull.target, "repo": own},
            **(only_when_whole if whole else {}),
        }

    def _note(self, note, date="created_at"):
        dated = {} if note.kind == "pending" else {date: note.at}
        return {"id": note.id, "user": self._user(note.by), "body": note.text, **dated}

    def _job(self, job):
        conclusion = {"passed": "success", "failed": "failure"}.get(job.state)
        return {
            "id": job.id,
            "name": job.name,
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "html_url": f"{self.site}/{self.path}/actions/runs/1/job/{job.id}",
        }

    async def _repository(self, request, body):
        return 200, {"default_branch": "main"}

    async def _branch(self, request, body, name):
        if not self.tip(unquote(name)):
            raise Refused(404, {"message": "Branch not found"})
        return 200, {"name": unquote(name)}

    async def _list_pulls(self, request, body):
        owner, _, branch = request.query.get("head", "").partition(":")
        # GitHub ignores a `head` without its owner.
        pulls = (
            self.open_from(branch) if owner == "acme" else self.newest_first(self.pull_requests, request.query["state"])
        )
        return self.paged(request, [self._pull(pull, whole=False) for pull in pulls])

    async def _create(self, request, body):
        if not {"head", "base", "title"} <= body.keys():
            raise Refused(422, {"message": 'Invalid request.\n\n"base", "head" weren\'t supplied.'})
        if self.caller(request) in self.only_read:
            raise invalid("must be a collaborator")
        if not self.tip(body["head"]) or not self.tip(body["base"]):
            raise invalid("The head or the base is invalid")
        if self.open_from(body["head"]):
            raise invalid(f"A pull request already exists for acme:{body['head']}.")
        if body.get("draft") and not self.has_drafts:
            raise invalid("Draft pull requests are not supported in this repository.")
        self._check_texts(body)
        pull = self.add_pull(body["title"], body.get("body", ""), body["head"], body["base"], body.get("draft", False))
        pull.author = self.caller(request)
        return 201, self._pull(pull)

    def _check_texts(self, body):
        if len(body.get("title", "")) > 256 or len(body.get("body", "")) > 65_536:
            raise invalid("The title or the body is too long")

    async def _get_pull(self, request, body, number):
        return 200, self._pull(self.lookup(self.pull_requests, number))

    async def _update(self, request, body, number):
        pull = self.lookup(self.pull_requests, number)
        self._check_texts(body)
        pull.title, pull.body = body.get("title", pull.title), body.get("body", pull.body)
        return 200, self._pull(pull)

    async def _graphql(self, request, body):
        mutation = re.search(r"\{ (\w+)\(input: \{pullRequestId: \$id\}\)", body["query"])[1]
        pull = self.pull_requests[int(body["variables"]["id"].removeprefix("PR_"))]
        draft = {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}[mutation]
        if draft and not self.has_drafts:
            return 200, {"data": {mutation: None}, "errors": [{"message": "Draft pull requests are not supported"}]}
        pull.draft = draft
        return 200, {"data": {mutation: {"clientMutationId": None}}}

    async def _files(self, request, body, number):
        files = await self.changed_files(self.lookup(self.pull_requests, number))
        return self.paged(request, [{"filename": name, "patch": patch} for name, patch in files.items()])

    async def _reviews(self, request, body, number):
        notes = [note for note in self.lookup(self.pull_requests, number).notes if note.kind in REVIEW_STATES]
        reviews = [self._note(note, "submitted_at") | {"state": REVIEW_STATES[note.kind]} for note in notes]
        return self.paged(request, reviews)

    async def _line_comments(self, request, body, number):
        notes = [note for note in self.lookup(self.pull_requests, number).notes if note.kind == "line"]
        places = [{"path": note.path, "line": note.line, "pull_request_review_id": note.review.id} for note in notes]
        for note, place in zip(notes, places, strict=True):
            place |= {"in_reply_to_id": note.parent.id} if note.parent else {}
        return self.paged(request, [self._note(note) | place for note, place in zip(notes, places, strict=True)])

    async def _list_issues(self, request, body):
        # GitHub counts pull requests among the issues.
        subjects = self.newest_first(self.issues | self.pull_requests, request.query.get("state", "open"))
        return self.paged(
            request, [self._issue(each) | ({"pull_request": {}} if each.branch else {}) for each in subjects]
        )

    async def _create_issue(self, request, body):
        self._check_texts(body)
        return 201, self._issue(self.issues[await self.open_issue(body["title"], body["body"], OWNER)])

    async def _add_review(self, request, body, number):
        pull = self.lookup(self.pull_requests, number)
        verdict = {"COMMENT": "comment", "REQUEST_CHANGES": "reject"}[body["event"]]
        if not body["body"] or (verdict == "reject" and pull.author == OWNER):
            raise invalid("Review Can not request changes on your own pull request, and needs a body")
        for each in body["comments"]:
            if each["line"] not in await self.lines_of(pull, each["path"]):
                raise invalid("Pull request review thread line must be part of the diff")
        lines = [(each["path"], each["line"], each["body"]) for each in body["comments"]]
        await self.review(pull.number, OWNER, verdict, body["body"], lines)
        return 200, {"id": pull.notes[-1 - len(lines)].id}

    async def _reply(self, request, body, number, id):
        pull = self.lookup(self.pull_requests, number)
        first = self.lookup({note.id: note for note in pull.notes if note.kind == "line" and not note.parent}, id)
        return 201, self._note(
            self.add_note(pull, OWNER, body["body"], "line", first.path, first.line, first.review, first)
        )

    async def _request_reviews(self, request, body, number):
        pull = self.lookup(self.pull_requests, number)
        if not set(body["reviewers"]) <= USER_IDS.keys() - {pull.author}:
            raise invalid("Reviews may only be requested from collaborators.")
        pull.reviewers += body["reviewers"]
        return 201, self._pull(pull, whole=False)

    async def _labels(self, request, body):
        return self.paged(request, [{"name": name} for name in self.labels])

    async def _add_labels(self, request, body, number):
        self.lookup(self.pull_requests, number).labels += body["labels"]
        return 200, [{"name": name} for name in body["labels"]]

    async def _own_user(self, request, body):
        if request.headers["Authorization"].removeprefix("Bearer ") in self.app_tokens:
            raise Refused(403, {"message": "Resource not accessible by integration"})
        return 200, self._user(self.caller(request)) | {"name": None}

    async def _named_user(self, request, body, name):
        return 200, {"login": unquote(name), "id": 99, "name": None}

    async def _get_issue(self, request, body, number):
        return 200, self._issue(self.lookup(self.issues | self.pull_requests, number))

    async def _comments(self, request, body, number):
        notes = self.lookup(self.issues | self.pull_requests, number).notes
        return self.paged(request, [self._note(note) for note in notes if note.kind == "comment"])

    async def _add_comment(self, request, body, number):
        self._check_texts(body)
        return 201, self._note(
            self.add_note(self.lookup(self.issues | self.pull_requests, number), OWNER, body["body"])
        )

    async def _combined_status(self, request, body, commit):
        statuses = [
            {"context": context, "state": state, "description": description, "target_url": None}
            for context, state, description in self.statuses.get(commit, ())
        ]
        state = statuses[0]["state"] if statuses else "pending"
        return self.paged(
            request, statuses, lambda page: {"state": state, "total_count": len(statuses), "statuses": page}
        )

    def _workflow_runs(self):
        """Each with its commit and its jobs. A run's id is its place here, and so is its suite's."""
        runs = [
            (commit, 1, "push", None, [self._job(job) for job in jobs.values()]) for commit, jobs in self.jobs.items()
        ]
        for commit, suites in self.suites.items():
            for workflow, event, conclusion, jobs in suites:
                ended = {"id": 1_000 + len(runs), "status": "completed", "html_url": self.site}
                runs.append(
                    (
                        commit,
                        workflow,
                        event,
                        conclusion,
                        [ended | {"name": name, "conclusion": jobs[name]} for name in jobs],
                    )
                )
        return list(enumerate(runs, 1))

    async def _check_runs(self, request, body, wanted):
        if self.fine_grained:
            raise Refused(403, self.forbidden)
        of_actions = {"app": {"slug": "github-actions"}, "output": {"title": None, "summary": None, "text": None}}
        runs = [
            job | of_actions | {"check_suite": {"id": id}}
            for id, (commit, *_, jobs) in self._workflow_runs()
            for job in jobs
            if commit == wanted
        ]
        return self.paged(request, runs, lambda page: {"total_count": len(runs), "check_runs": page})

    async def _runs(self, request, body):
        runs = [
            {"id": id, "check_suite_id": id, "workflow_id": workflow, "event": event, "conclusion": conclusion}
            | {"name": f"Workflow {workflow}", "html_url": f"{self.site}/{self.path}/actions/runs/{id}"}
            for id, (commit, workflow, event, conclusion, _) in self._workflow_runs()
            if request.query.get("head_sha") in (None, commit)
        ]
        return self.paged(request, runs, lambda page: {"total_count": len(runs), "workflow_runs": page})

    async def _jobs(self, request, body, run):
        jobs = dict(self._workflow_runs())[int(run)][-1]
        return self.paged(request, jobs, lambda page: {"total_count": len(jobs), "jobs": page})

    async def _log(self, request, body, job):
        return 302, "", {"Location": f"{self.log_store}/{self.job(job).id}"}

    async def _stored_log(self, request):
        if "Authorization" in request.headers:
            self.refusals.append("The token was sent to the host that stores logs")
            return web.Response(status=400)
        lines = [*self.job(request.path[1:]).log.splitlines(), "##[error]Process completed with exit code 1."]
        lines += ["Post job cleanup."] * 2_000
        return web.Response(text="".join(f"2026-01-01T00:00:00.0000000Z {line}\n" for line in lines))

    async def _permission(self, request, body, name):
        permissions = {OWNER: "admin", WRITER: "write", COLLEAGUE: "write", READER: "read", f"{BOT}[bot]": "write"}
        if unquote(name) not in permissions:
            raise Refused(404, self.not_found)
        return 200, {"permission": permissions[unquote(name)]}

    async def _installation(self, request, body):
        return 200, {"id": 7, "app_slug": "tidy"}

    async def _access_token(self, request, body):
        if body != {"repositories": ["app"]}:
            self.refusals.append(f"An App token was not narrowed to the repository: {body}")
        token = f"ghs_{secrets.token_urlsafe(60)}"
        self.tokens[token] = "write"
        self.app_tokens.append(token)
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.app_token_seconds))
        return 201, {"token": token, "expires_at": expiry}
