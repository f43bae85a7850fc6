"""GitLab's REST API, as far as the bot uses it. It follows GitLab's documentation and source."""

import math
import re
import time
from urllib.parse import unquote

from tests.standins.forge.controls import BOT, COLLEAGUE, OWNER, READER, WRITER
from tests.standins.forge.oauth import GitLabApp
from tests.standins.forge.server import USER_IDS, ForgeStandIn, Refused, dates_of

PROJECT = "/projects/acme%2Fteam%2Fapp"
SYSTEM_NOTES = {"approve": "approved this merge request", "reject": "requested changes"}
JOB_STATES = {"pending": "running", "passed": "success", "failed": "failed"}


class GitLabStandIn(ForgeStandIn):
    kind = "gitlab"
    path = "acme/team/app"
    api = "/api/v4"
    bad_token = {"message": "401 Unauthorized"}  # noqa: RUF012
    forbidden = {"error": "insufficient_scope", "error_description": "The request requires higher privileges"}  # noqa: RUF012
    not_found = {"message": "404 Not found"}  # noqa: RUF012
    pull_ref = "refs/merge-requests/{}/head"
    app_class = GitLabApp
    protected = "GitLab: You are not allowed to push code to protected branches on this project."
    routes = {  # noqa: RUF012
        f"GET {PROJECT}": "_project",
        f"GET {PROJECT}/repository/branches/([^/]+)": "_branch",
        rf"GET {PROJECT}/repository/commits/(\w+)": "_commit",
        f"GET {PROJECT}/merge_requests": "_list",
        f"POST {PROJECT}/merge_requests": "_create",
        rf"GET {PROJECT}/merge_requests/(\d+)": "_get",
        rf"PUT {PROJECT}/merge_requests/(\d+)": "_update",
        rf"GET {PROJECT}/merge_requests/(\d+)/diffs": "_diffs",
        rf"GET {PROJECT}/issues/(\d+)": "_get_issue",
        f"GET {PROJECT}/pipelines": "_empty_list",
        f"GET {PROJECT}/issues": "_list_issues",
        f"POST {PROJECT}/issues": "_create_issue",
        f"GET {PROJECT}/labels": "_labels",
        rf"GET {PROJECT}/merge_requests/(\d+)/approvals": "_approvals",
        rf"POST {PROJECT}/merge_requests/(\d+)/discussions": "_start_discussion",
        rf"POST {PROJECT}/(merge_requests|issues)/(\d+)/discussions/(\w+)/notes": "_reply",
        "GET /projects/6": "_fork",
        "GET /user": "_own_user",
        "GET /users": "_find_users",
        "POST /api/graphql": "_graphql",
        rf"GET {PROJECT}/(merge_requests|issues)/(\d+)/discussions": "_discussions",
        rf"POST {PROJECT}/(merge_requests|issues)/(\d+)/notes": "_add_note",
        rf"GET ({PROJECT}|/projects/6)/pipelines/(\d+)/jobs": "_jobs",
        rf"GET (?:{PROJECT}|/projects/6)/jobs/(\d+)/trace": "_trace",
        rf"GET {PROJECT}/members/all/(\d+)": "_member",
        r"GET /users/(\d+)": "_get_user",
    }

    def __init__(self, folder):
        super().__init__(folder)
        self.merged_results = False
        """Pipelines then run on a merge of the head into the target."""
        self.may_fail = set()
        """The names of jobs with `allow_failure`."""

    async def review(self, number, by, verdict, text="", lines=()):
        # A pending review is a set of draft notes, which discussions never list.
        if verdict == "pending":
            return
        pull = self.pull_requests[number]
        for path, line, remark in lines:
            self.add_note(pull, by, remark, "line", path, line)
        if text and verdict != "approve":
            self.add_note(pull, by, text)
        if verdict in SYSTEM_NOTES:
            self.add_note(pull, by, SYSTEM_NOTES[verdict], "system")

    def next_number(self, table):
        return len(table) + 1

    def rate_limited(self):
        return Refused(429, "Retry later\n", {"Retry-After": str(math.ceil(self.limited_until - time.time()))})

    def _user(self, name):
        return {"id": USER_IDS[name], "username": name}

    def _issue(self, each):
        return {
            "iid": each.number,
            "title": ("Draft: " if each.draft else "") + each.title,
            "description": each.body or None,
            "author": self._user(each.author),
            **dates_of(each),
            **({} if each.branch else {"confidential": each.confidential}),
            "state": "opened" if each.state == "open" else each.state,
            "web_url": f"{self.site}/{self.path}/-/{'merge_requests' if each.branch else 'issues'}/{each.number}",
        }

    def _merge_request(self, pull, *, whole=True):
        head = self.head_of(pull)
        # Until the new commit has a pipeline, the head pipeline is the one before.
        commits = list(self.jobs)
        pipeline = self._pipeline(commits.index(head) + 1 if head in commits else len(commits)) if commits else None
        only_when_whole = {"head_pipeline": pipeline, "diff_refs": self._diff_refs(pull)}
        return self._issue(pull) | {
            "source_branch": pull.branch,
            "target_branch": pull.target,
            "source_project_id": 6 if pull.from_fork else 5,
            "target_project_id": 5,
            "allow_collaboration": pull.from_fork and pull.allows_edits,
            "reviewers": [self._user(name) for name in pull.reviewers],
            "has_conflicts": pull.has_conflicts,
            "sha": head,
            "draft": pull.draft,
            "detailed_merge_status": "not_approved",
            "merge_user": self._user(WRITER) if pull.state == "merged" else None,
            **(only_when_whole if whole else {}),
        }

    def _diff_refs(self, pull):
        return {"base_sha": self.tip(pull.target), "start_sha": self.tip(pull.target), "head_sha": self.head_of(pull)}

    def _note(self, note):
        shown = {"id": note.id, "body": note.text, "author": self._user(note.by), "created_at": note.at}
        shown["system"] = note.kind == "system"
        shown["internal"] = note.internal
        if note.kind == "line":
            position = {"new_path": note.path, "old_path": note.path, "new_line": note.line, "old_line": None}
            shown |= {"position": position, "resolved": False}
        return shown

    def _written(self, text):
        """GitLab takes a quick action out of the text, and runs it with the token's rights."""
        outside_code = re.sub(r"(?ms)^```.+?\n```$", "", text.replace("\r", "").strip())
        if action := re.search(r"^/[a-z_]+( .*)?$", outside_code, re.MULTILINE | re.IGNORECASE):
            self.refusals.append(f"A quick action ran: {action[0]}")
        return text.strip()

    def _apply(self, pull, body):
        pull.labels += filter(None, body.get("add_labels", "").split(","))
        if "reviewer_ids" in body:
            pull.reviewers = [name for name, id in USER_IDS.items() if id in body["reviewer_ids"]]
        if "title" not in body:
            return
        if len(body["title"]) > 255:
            raise Refused(400, {"message": {"title": ["is too long (maximum is 255 characters)"]}})
        pull.draft, pull.title = body["title"].startswith("Draft: "), body["title"].removeprefix("Draft: ")
        pull.body = self._written(body.get("description", ""))

    def _subject(self, kind, number):
        return self.lookup(self.issues if kind == "issues" else self.pull_requests, number)

    async def _project(self, request, body):
        return 200, {"id": 5, "default_branch": "main"}

    async def _empty_list(self, request, body):
        return 200, []

    async def _branch(self, request, body, name):
        if not self.tip(unquote(name)):
            raise Refused(404, {"message": "404 Branch Not Found"})
        return 200, {"name": unquote(name)}

    async def _commit(self, request, body, commit):
        return 200, {"id": commit, "parent_ids": [self.tip("main"), commit[::-1]]}

    async def _list(self, request, body):
        if "source_branch" not in request.query:
            pulls = self.newest_first(self.pull_requests, request.query["state"])
            return self.paged(request, [self._merge_request(pull, whole=False) for pull in pulls])
        assert request.query["state"] == "opened"
        own = [self._merge_request(pull, whole=False) for pull in self.open_from(request.query["source_branch"])]
        of_a_fork = {"iid": 999, "source_project_id": 6, "target_project_id": 5}
        return self.paged(request, [of_a_fork, *own])

    async def _create(self, request, body):
        if missing := {"source_branch", "target_branch", "title"} - body.keys():
            raise Refused(400, {"error": ", ".join(f"{name} is missing" for name in sorted(missing))})
        if self.caller(request) in self.only_read:
            raise Refused(403, {"message": "403 Forbidden"})
        if not self.tip(body["source_branch"]) or not self.tip(body["target_branch"]):
            raise Refused(400, {"message": {"target_branch": ["does not exist"]}})
        if existing := self.open_from(body["source_branch"]):
            text = f"Another open merge request already exists for this source branch: !{existing[0].number}"
            raise Refused(409, {"message": [text]})
        pull = self.add_pull("", "", body["source_branch"], body["target_branch"], False, author=self.caller(request))
        self._apply(pull, body)
        return 201, self._merge_request(pull)

    async def _get(self, request, body, number):
        return 200, self._merge_request(self.lookup(self.pull_requests, number))

    async def _update(self, request, body, number):
        self._apply(self.lookup(self.pull_requests, number), body)
        return await self._get(request, body, number)

    async def _diffs(self, request, body, number):
        if int(request.query["per_page"]) > 30:
            raise Refused(500, {"message": "500 Internal Server Error"})
        files = await self.changed_files(self.lookup(self.pull_requests, number))
        return self.paged(request, [{"old_path": name, "new_path": name, "diff": diff} for name, diff in files.items()])

    async def _get_issue(self, request, body, number):
        return 200, self._issue(self.lookup(self.issues, number))

    async def _discussions(self, request, body, kind, number):
        notes = self._subject(kind, number).notes
        threads = [
            [self._note(each) for each in notes if note in (each, each.parent)] for note in notes if not note.parent
        ]
        chatter = {"id": 1, "body": "added 1 commit", "system": True, "author": self._user(OWNER), "created_at": ""}
        return self.paged(request, [{"id": f"d{each[0]['id']}", "notes": each} for each in ([chatter], *threads)])

    async def _add_note(self, request, body, kind, number):
        return 201, self._note(self.add_note(self._subject(kind, number), OWNER, self._written(body["body"])))

    async def _list_issues(self, request, body):
        issues = self.newest_first(self.issues, request.query.get("state", "all"))
        return self.paged(request, [self._issue(issue) for issue in issues])

    async def _create_issue(self, request, body):
        return 201, self._issue(
            self.issues[await self.open_issue(body["title"], self._written(body["description"]), OWNER)]
        )

    async def _labels(self, request, body):
        return self.paged(request, [{"name": name} for name in self.labels])

    async def _approvals(self, request, body, number):
        approvers = set()
        for note in self.lookup(self.pull_requests, number).notes:
            if note.kind == "system" and note.text == SYSTEM_NOTES["approve"]:
                approvers.add(note.by)
            elif note.kind == "system" and note.text.startswith(("unapproved", "reset approvals")):
                approvers.clear()
        return 200, {"approved_by": [{"user": self._user(name)} for name in approvers]}

    async def _start_discussion(self, request, body, number):
        pull, position = self.lookup(self.pull_requests, number), body["position"]
        lines = await self.lines_of(pull, position["new_path"])
        # An added line must have no old number, and an unchanged one needs both.
        is_placed = lines.get(position["new_line"], "none") == position.get("old_line") and position["old_path"]
        if not is_placed or not self._diff_refs(pull).items() <= position.items():
            raise Refused(400, {"message": '400 Bad request - Note {:line_code=>["must be a valid line code"]}'})
        note = self.add_note(
            pull, OWNER, self._written(body["body"]), "line", position["new_path"], position["new_line"]
        )
        return 201, {"id": f"d{note.id}", "notes": [self._note(note)]}

    async def _reply(self, request, body, kind, number, thread):
        subject = self._subject(kind, number)
        first = self.lookup({note.id: note for note in subject.notes if not note.parent}, thread.removeprefix("d"))
        text = self._written(body["body"])
        return 201, self._note(self.add_note(subject, OWNER, text, first.kind, first.path, first.line, parent=first))

    async def _fork(self, request, body):
        permissions = {"project_access": None, "group_access": None}
        return 200, {"path_with_namespace": self.fork_path, "default_branch": "main", "permissions": permissions}

    async def _own_user(self, request, body):
        name = self.caller(request)
        emails = dict.fromkeys(("email", "commit_email"), f"{name}@example.test")
        return 200, self._user(name) | {"name": name.title(), **emails}

    async def _find_users(self, request, body):
        return 200, [self._user(name) for name in USER_IDS if name == request.query["username"]]

    async def _graphql(self, request, body):
        pull = self.lookup(self.pull_requests, body["variables"]["iid"])
        if OWNER in pull.reviewers:
            await self.review(pull.number, OWNER, "reject")
        errors = [] if OWNER in pull.reviewers else ["Reviewer not found"]
        return 200, {"data": {"mergeRequestRequestChanges": {"errors": errors}}}

    def _project_of(self, commit):
        return 6 if any(pull.from_fork and self.head_of(pull) == commit for pull in self.pull_requests.values()) else 5

    def _pipeline(self, id):
        commit, jobs = list(self.jobs.items())[int(id) - 1]
        states = {job.state for job in jobs.values() if job.name not in self.may_fail}
        state = next((each for each in ("pending", "failed") if each in states), "passed")
        return {
            "id": id,
            "project_id": self._project_of(commit),
            "sha": commit[::-1] if self.merged_results else commit,
            "ref": "refs/merge-requests/1/merge" if self.merged_results else "branch",
            "status": JOB_STATES[state],
            "web_url": f"{self.site}/{self.path}/-/pipelines/{id}",
            "yaml_errors": None,
        }

    async def _jobs(self, request, body, project, id):
        if (project == PROJECT) != (self._pipeline(int(id))["project_id"] == 5):
            raise Refused(404, self.not_found)
        jobs = [
            {
                "id": job.id,
                "name": job.name,
                "status": JOB_STATES[job.state],
                "allow_failure": job.name in self.may_fail,
                "web_url": f"{self.site}/{self.path}/-/jobs/{job.id}",
            }
            for job in list(self.jobs.values())[int(id) - 1].values()
        ]
        return self.paged(request, jobs)

    async def _trace(self, request, body, id):
        log = f"section_start:1:step_script\r\x1b[0K\x1b[32m{self.job(id).log}\x1b[0;m"
        lines = [*(f"01O {line}" for line in log.split("\n")), "00E ERROR: Job", "00E+ failed"]
        return 200, "".join(f"2026-01-01T00:00:00.000000Z {line}\n" for line in lines)

    async def _member(self, request, body, id):
        levels = {USER_IDS[OWNER]: 40, USER_IDS[WRITER]: 30, USER_IDS[READER]: 20, USER_IDS[BOT]: 30}
        levels[USER_IDS[COLLEAGUE]] = 30
        return 200, {"id": int(id), "access_level": self.lookup(levels, id)}

    async def _get_user(self, request, body, id):
        return 200, {"id": int(id), "bot": int(id) == USER_IDS[BOT]}
