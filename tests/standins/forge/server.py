"""What the stand-ins for GitHub and GitLab share: a repository served by git itself, ETags, pages and faults."""

import asyncio
import base64
import itertools
import json
import re
import secrets
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from aiohttp import web

from tests.standins.forge.controls import BOT, COLLEAGUE, OWNER, READER, WRITER, Proposed, TestForge, git

USER_IDS = {OWNER: 1, WRITER: 2, READER: 3, BOT: 4, COLLEAGUE: 5}


@dataclass
class Note:
    id: int
    by: str
    text: str
    kind: str = "comment"
    """`comment`, `line`, or a review's verdict."""
    path: str = ""
    line: int = 0
    review: "Note | None" = None
    parent: "Note | None" = None
    internal: bool = False
    written: float = field(default_factory=time.time)

    @property
    def at(self):
        return timestamp(self.written)


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def dates_of(subject):
    changed = max([subject.created, *(note.written for note in subject.notes)])
    return {"created_at": timestamp(subject.created), "updated_at": timestamp(changed)}


@dataclass
class Job:
    id: int
    name: str
    state: str
    log: str


@dataclass
class Exchange:
    method: str
    path: str
    query: dict
    body: object
    status: int = 0
    reply: object = None


class Refused(Exception):
    def __init__(self, status, body, headers=None):
        self.status, self.body, self.headers = status, body, headers


class ForgeStandIn(TestForge):
    path: str
    api: str
    routes: dict
    """`METHOD PATTERN` to the name of the method that answers."""
    bad_token: dict
    forbidden: dict
    not_found: dict
    pull_ref: str
    app_class: type
    protected: str
    """What git is told of a push to a protected branch."""

    def __init__(self, folder):
        self.folder, self.clone = folder, folder / "clone"
        self.bare = folder / "repositories" / f"{self.path}.git"
        self.push_url = str(self.bare)
        # The fork's URL begins with the project's own, if that is written without `.git`.
        self.fork_path = f"{self.path}-of-{READER}"
        self.fork_url = str(folder / "repositories" / f"{self.fork_path}.git")
        self.labels = []
        self.token = f"token-{secrets.token_hex(12)}"
        self.tokens = {self.token: "write"}
        self.holders, self.app = {}, None
        """Whose each token is, unless it is the owner's."""
        self.outsiders = set()
        """Users from whom the repository is hidden."""
        self.only_read = set()
        """Users whose role is too low to open a pull request, which is checked after the request's fields."""
        self.refusals, self.exchanges = [], []
        self.pull_requests, self.issues, self.jobs = {}, {}, {}
        self.ids = itertools.count(100)
        self.limited_until = 0
        self._faults = []
        self._runners = []

    async def __aenter__(self):
        self.bare.mkdir(parents=True)
        await git(self.bare, "init", "--quiet", "--bare", "--initial-branch=main")
        self.site = await self.listen(self._handle)
        self.url = f"{self.site}/{self.path}.git"
        return self

    async def __aexit__(self, *error):
        for runner in self._runners:
            await runner.cleanup()

    async def listen(self, handler):
        app = web.Application(client_max_size=50_000_000)
        app.router.add_route("*", "/{path:.*}", handler)
        runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        self._runners.append(runner)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    def fail(self, request, how, *, times=1):
        """Spoils the next requests that match `METHOD PATTERN`.

        `how`: `500`, `{}` or `null` (a 200 with that body), `lose_reply`
        (the socket closes after the work is done) or an `asyncio.Event`, which holds the
        reply back after the work is done.
        """
        self._faults += [(request, how)] * times

    def mend(self):
        self._faults.clear()

    def requests(self, pattern):
        return [each for each in self.exchanges if re.search(pattern, f"{each.method} {each.path}")]

    def tip(self, branch, *, in_fork=False):
        ref = Path(self.fork_url if in_fork else self.bare, "refs/heads", branch)
        return ref.read_text().strip() if ref.is_file() else ""

    def head_of(self, pull):
        """A pull request keeps its last commit when its branch is deleted, which also closes it."""
        if tip := self.tip(pull.branch, in_fork=pull.from_fork):
            pull.head = tip if pull.state == "open" else pull.head
        elif pull.state == "open":
            pull.state = "closed"
        return pull.head

    def lookup(self, table, number):
        if int(number) not in table:
            raise Refused(404, self.not_found)
        return table[int(number)]

    def open_from(self, branch):
        pulls = [pull for pull in self.pull_requests.values() if self.head_of(pull) and pull.branch == branch]
        return [pull for pull in pulls if pull.state == "open" and not pull.from_fork]

    def newest_first(self, table, state):
        subjects = [each for each in table.values() if not each.branch or self.head_of(each)]
        wanted = [each for each in subjects if state == "all" or (each.state == "open") == state.startswith("open")]
        return sorted(wanted, key=lambda each: dates_of(each)["updated_at"], reverse=True)

    async def lines_of(self, pull, path):
        """The new file's lines that the diff shows, each with its old number unless it was added."""
        shown = {}
        for line in (await self.changed_files(pull)).get(path, "").splitlines():
            if start := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
                old, new = map(int, start.groups())
            elif line[:1] in "+- ":
                if line[:1] != "-":
                    shown[new], new = None if line[:1] == "+" else old, new + 1
                old += line[:1] != "+"
        return shown

    async def mirror_pulls(self):
        for pull in self.pull_requests.values():
            if pull.from_fork and self.head_of(pull):
                refspec = f"+refs/heads/{pull.branch}:{self.pull_ref.format(pull.number)}"
                await git(self.bare, "fetch", "--quiet", self.fork_url, refspec)

    def add_pull(self, title, body, branch, target, draft, **more):
        pull = Proposed(self.next_number(self.pull_requests), title, body, branch, target, draft=draft, **more)
        self.pull_requests[pull.number] = pull
        self.head_of(pull)
        return pull

    def add_note(self, subject, *details, **more):
        subject.notes.append(Note(next(self.ids), *details, **more))
        return subject.notes[-1]

    def job(self, id):
        return self.lookup({job.id: job for jobs in self.jobs.values() for job in jobs.values()}, id)

    async def changed_files(self, pull):
        await self.mirror_pulls()
        span = f"{pull.target}...{self.head_of(pull)}"
        names = (await git(self.bare, "diff", "--name-only", "-z", span)).split("\0")[:-1]
        return {name: "@@" + (await git(self.bare, "diff", span, "--", name)).partition("\n@@")[2] for name in names}

    def paged(self, request, items, wrap=lambda page: page):
        size, number = min(int(request.query.get("per_page", 20)), 100), int(request.query.get("page", 1))
        more = len(items) > size * number
        headers = {"Link": f'<{request.url.update_query(page=number + 1)}>; rel="next"'} if more else {}
        return 200, wrap(items[size * (number - 1) : size * number]), headers

    async def pulls(self):
        return [replace(pull) for pull in self.pull_requests.values() if self.head_of(pull)]

    async def open_issue(self, title, body, by=WRITER):
        number = self.next_number(self.issues)
        self.issues[number] = Proposed(number, title, body, author=by)
        return number

    async def fork(self):
        await git(self.folder, "clone", "--quiet", "--bare", self.bare, self.fork_url)

    async def open_pull(self, branch, title, body="", *, from_fork=False, allows_edits=True):
        more = {"author": READER if from_fork else WRITER, "from_fork": from_fork, "allows_edits": allows_edits}
        return self.add_pull(title, body, branch, "main", False, **more).number

    async def said(self, number, *, issue=False):
        notes = (self.issues if issue else self.pull_requests)[number].notes
        return [(note.text, note.path, note.line) for note in notes if note.by == OWNER and note.kind != "system"]

    async def make_label(self, name):
        self.labels.append(name)

    async def set_check(self, commit, name, state, output=""):
        self.jobs.setdefault(commit, {})[name] = Job(next(self.ids), name, state, output)

    async def comment(self, number, by, text, *, issue=False):
        self.add_note((self.issues if issue else self.pull_requests)[number], by, text)

    async def review(self, number, by, verdict, text="", lines=()):
        review = self.add_note(self.pull_requests[number], by, text, verdict)
        for path, line, remark in lines:
            self.add_note(self.pull_requests[number], by, remark, "line", path, line, review)

    async def merge(self, number):
        pull = self.pull_requests[number]
        await git(self.bare, "update-ref", f"refs/heads/{pull.target}", self.head_of(pull))
        pull.state = "merged"

    async def close(self, number):
        self.pull_requests[number].state = "closed"

    async def protect(self):
        hook = self.bare / "hooks/pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\necho '{self.protected}' >&2; exit 1\n")
        hook.chmod(0o755)

    async def read_only_token(self):
        return self.new_token(OWNER, may_write=False)

    async def personal_key(self, user, *, may_write=True):
        return self.new_token(user, may_write=may_write)

    async def register_app(self, redirect, *, has_secret):
        self.app = self.app_class(self, redirect, has_secret=has_secret)
        return self.app.id, self.app.secret

    async def consent(self, user, link):
        return self.app.consent(user, link)

    async def expire_tokens(self):
        self.app.expire_tokens()

    async def withdraw_consent(self, user):
        self.app.withdraw(user)

    def new_token(self, user, *, may_write):
        token = f"token-{secrets.token_hex(12)}"
        self.tokens[token], self.holders[token] = "write" if may_write and user != READER else "read", user
        return token

    def caller(self, request):
        return self.holders.get(request.headers["Authorization"].removeprefix("Bearer "), OWNER)

    def authorize(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme != "Bearer" or token not in self.tokens:
            raise Refused(401, self.bad_token)
        if self.caller(request) in self.outsiders and self.path in request.path:
            raise Refused(404, self.not_found)
        if request.method != "GET" and self.tokens[token] != "write":
            raise Refused(403, self.forbidden)

    async def _handle(self, request):
        if request.path.startswith((f"/{self.path}.git/", f"/{self.fork_path}.git/")):
            return await self._serve_git(request)
        if request.path == f"/{self.path}/info/refs":
            raise web.HTTPMovedPermanently(request.path_qs.replace("/info/", ".git/info/"))
        if self.app and (response := await self.app.handle(request)) is not None:
            return response
        path = request.raw_path.partition("?")[0].removeprefix(self.api)
        exchange = Exchange(request.method, path, dict(request.query), json.loads(await request.read() or "null"))
        self.exchanges.append(exchange)
        fault = next((each for each in self._faults if re.search(each[0], f"{request.method} {path}")), None)
        if fault:
            self._faults.remove(fault)
        how = fault and fault[1]
        if how == "500":
            return web.Response(status=502, text="<html>Bad gateway</html>")
        if how in ("{}", "null"):
            return web.Response(text=how, content_type="application/json")
        response = await self._answer(request, exchange)
        if isinstance(how, asyncio.Event):
            await how.wait()
        elif how == "lose_reply":
            request.transport.close()
        return response

    async def _answer(self, request, exchange):
        try:
            if time.time() < self.limited_until:
                raise self.rate_limited()
            self.authorize(request)
            for route, name in self.routes.items():
                if match := re.fullmatch(route, f"{request.method} {exchange.path}"):
                    status, reply, *headers = await getattr(self, name)(request, exchange.body, *match.groups())
                    break
            else:
                if not re.match("/(repos|projects)/", exchange.path) or self.path in request.path:
                    self.refusals.append(f"No such call: {request.method} {request.raw_path}")
                raise Refused(404, self.not_found)
        except Refused as refusal:
            status, reply, headers = refusal.status, refusal.body, [refusal.headers]
        headers = dict(*filter(None, headers))
        exchange.status, exchange.reply = status, reply
        if isinstance(reply, str):
            return web.Response(status=status, text=reply, headers=headers)
        if request.method == "GET" and status == 200:
            headers["ETag"] = f'W/"{sha256(json.dumps(reply).encode()).hexdigest()}"'
            if request.headers.get("If-None-Match") == headers["ETag"]:
                exchange.status = 304
                return web.Response(status=304, headers={"ETag": headers["ETag"]})
        return web.json_response(reply, status=status, headers=headers)

    async def _serve_git(self, request):
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        token = base64.b64decode(encoded).decode().partition(":")[2] if scheme == "Basic" else ""
        if token not in self.tokens:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="forge"'})
        if self.holders.get(token, OWNER) != OWNER:
            self.refusals.append(f"Git used the token of {self.holders[token]}")
        is_open = self.fork_path not in request.path or any(
            pull.from_fork and pull.allows_edits for pull in self.pull_requests.values()
        )
        await self.mirror_pulls()
        if "git-receive-pack" in request.path_qs and not (is_open and self.tokens[token] == "write"):
            return web.Response(status=403, text="Write access to repository not granted.")
        body = await request.read()
        env = {
            "GIT_PROJECT_ROOT": str(self.folder / "repositories"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": OWNER,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
            "CONTENT_LENGTH": str(len(body)),
        }
        head, _, reply = (await git(self.folder, "http-backend", env=env, stdin=body)).partition(b"\r\n\r\n")
        return web.Response(body=reply, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))
