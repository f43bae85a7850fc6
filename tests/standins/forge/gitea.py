"""A real Gitea on loopback. One server serves many tests, each with a repository of its own."""

import asyncio
import html
import os
import pwd
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import httpx

from tests.standins.forge.controls import BOT, COLLEAGUE, OWNER, READER, WRITER, Proposed, TestForge
from tests.store.servers import free_port

ADMIN = "acme"
PASSWORD = "test-password-123"
TOKEN_SECONDS = 10
SETTINGS = """\
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ACCESS_TOKEN_EXPIRATION_TIME = {token_seconds}
INVALIDATE_REFRESH_TOKENS = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class GiteaServer:
    def __enter__(self):
        # Not pytest's folder, which the server's user cannot enter.
        self.folder, port = Path(tempfile.mkdtemp(prefix="threadhand-gitea-")), free_port()
        self.site, self._process = f"http://127.0.0.1:{port}", None
        try:
            self._start(port)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def new_token(self, user, scopes):
        fields = {"name": secrets.token_hex(6), "scopes": scopes}
        made = httpx.post(f"{self.site}/api/v1/users/{user}/tokens", json=fields, auth=(user, PASSWORD), timeout=60)
        return made.raise_for_status().json()["sha1"]

    def _start(self, port):
        (self.folder / "app.ini").write_text(
            SETTINGS.format(folder=self.folder, port=port, token_seconds=TOKEN_SECONDS)
        )
        program = Path(shutil.which("gitea")).resolve()
        options = {"cwd": self.folder, "env": {"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": "git"}}
        if os.geteuid() == 0:
            # Gitea refuses to run as root, and another user may be unable to enter the folder that it is installed in.
            program = shutil.copy(program, self.folder / "gitea")
            nobody = pwd.getpwnam("nobody")
            for path in (self.folder, self.folder / "app.ini"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        gitea = [program, "--config", self.folder / "app.ini"]
        account = ["--username", ADMIN, "--password", PASSWORD, "--email", f"{ADMIN}@example.test", "--admin"]
        for command in (["migrate"], ["admin", "user", "create", *account, "--must-change-password=false"]):
            done = subprocess.run([*gitea, *command], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
        with (self.folder / "output").open("w") as output:
            self._process = subprocess.Popen([*gitea, "web"], stdout=output, stderr=output, **options)
        while not self._is_up():
            assert self._process.poll() is None, (self.folder / "output").read_text()
            time.sleep(0.2)
        for user in (OWNER, WRITER, COLLEAGUE, READER, BOT):
            fields = {"username": user, "email": f"{user}@example.test", "password": PASSWORD}
            fields["must_change_password"] = False
            url = f"{self.site}/api/v1/admin/users"
            httpx.post(url, json=fields, auth=(ADMIN, PASSWORD), timeout=60).raise_for_status()
        self.tokens = {user: self.new_token(user, ["all"]) for user in (ADMIN, OWNER, WRITER, COLLEAGUE, READER, BOT)}

    def _is_up(self):
        try:
            return httpx.get(f"{self.site}/api/healthz").is_success
        except httpx.TransportError:
            return False


class RealGitea(TestForge):
    """The bot's token has just the documented scopes, and its user is no admin of the repository."""

    kind = "gitea"

    def __init__(self, server, folder):
        self.server, self.site, self.clone = server, server.site, folder / "clone"
        self.path = f"{ADMIN}/app-{secrets.token_hex(4)}"
        self.url = f"{self.site}/{self.path}.git"
        self.push_url = self.url.replace("://", f"://{WRITER}:{server.tokens[WRITER]}@")
        self.refusals = []

    async def __aenter__(self):
        self._http = httpx.AsyncClient(base_url=f"{self.site}/api/v1", timeout=60)
        self.token = self.server.new_token(OWNER, ["write:repository", "write:issue", "read:user"])
        fields = {"name": self.path.partition("/")[2], "private": True, "default_branch": "main"}
        await self._send(ADMIN, "POST", "/user/repos", fields)
        for user, permission in {
            OWNER: "write",
            WRITER: "write",
            COLLEAGUE: "write",
            READER: "read",
            BOT: "write",
        }.items():
            await self.call(ADMIN, "PUT", f"/collaborators/{user}", {"permission": permission})
        return self

    async def __aexit__(self, *error):
        await self._http.aclose()

    async def call(self, by, method, path, body=None):
        return await self._send(by, method, f"/repos/{self.path}{path}", body)

    async def _send(self, by, method, path, body):
        headers = {"Authorization": f"token {self.server.tokens[by]}"}
        async with asyncio.timeout(90):
            # Gitea takes a push in the background, and until then answers that there is nothing to merge or compare.
            while (response := await self._http.request(method, path, json=body, headers=headers)).status_code == 405:
                await asyncio.sleep(0.2)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def commit(self, branch, files, **where):
        commit = await super().commit(branch, files, **where)
        async with asyncio.timeout(60):
            while (await self.call(WRITER, "GET", ""))["empty"]:
                await asyncio.sleep(0.1)
        return commit

    async def pulls(self):
        pulls = [
            Proposed(
                each["number"],
                each["title"].removeprefix("WIP: "),
                each["body"],
                each["head"]["label"],
                each["base"]["ref"],
                "merged" if each["merged"] else each["state"],
                each["draft"],
                author=each["user"]["login"],
                labels=[label["name"] for label in each["labels"]],
                reviewers=[user["login"] for user in each["requested_reviewers"] or ()],
            )
            for each in await self.call(WRITER, "GET", "/pulls?state=all")
        ]
        return sorted(pulls, key=lambda pull: pull.number)

    async def open_issue(self, title, body, by=WRITER):
        return (await self.call(by, "POST", "/issues", {"title": title, "body": body}))["number"]

    async def fork(self):
        path = (await self.call(READER, "POST", "/forks", {}))["full_name"]
        self.fork_url = f"{self.site}/{path}.git".replace("://", f"://{READER}:{self.server.tokens[READER]}@")
        # A private repository's fork is private too.
        await self._send(READER, "PUT", f"/repos/{path}/collaborators/{OWNER}", {"permission": "read"})

    async def open_pull(self, branch, title, body="", *, from_fork=False, allows_edits=True):
        by, head = (READER, f"{READER}:{branch}") if from_fork else (WRITER, branch)
        number = (await self.call(by, "POST", "/pulls", {"head": head, "base": "main", "title": title, "body": body}))[
            "number"
        ]
        if from_fork:
            await self.call(by, "PATCH", f"/pulls/{number}", {"allow_maintainer_edit": allows_edits})
        return number

    async def said(self, number, *, issue=False):
        notes = await self.call(WRITER, "GET", f"/issues/{number}/comments")
        for review in [] if issue else await self.call(WRITER, "GET", f"/pulls/{number}/reviews"):
            notes += [review, *await self.call(WRITER, "GET", f"/pulls/{number}/reviews/{review['id']}/comments")]
        own = [each for each in notes if each["user"]["login"] == OWNER and each["body"]]
        return [(each["body"], each.get("path", ""), each.get("position", 0)) for each in own]

    async def make_label(self, name):
        await self.call(WRITER, "POST", "/labels", {"name": name, "color": "#00aabb"})

    async def set_check(self, commit, name, state, output=""):
        state = {"passed": "success", "failed": "failure"}.get(state, state)
        await self.call(WRITER, "POST", f"/statuses/{commit}", {"state": state, "context": name, "description": output})

    async def comment(self, number, by, text, *, issue=False):
        await self.call(by, "POST", f"/issues/{number}/comments", {"body": text})

    async def review(self, number, by, verdict, text="", lines=()):
        event = {"approve": "APPROVED", "reject": "REQUEST_CHANGES", "comment": "COMMENT", "pending": "PENDING"}[
            verdict
        ]
        comments = [{"path": path, "new_position": line, "body": remark} for path, line, remark in lines]
        await self.call(by, "POST", f"/pulls/{number}/reviews", {"event": event, "body": text, "comments": comments})

    async def merge(self, number):
        await self.call(WRITER, "POST", f"/pulls/{number}/merge", {"Do": "squash"})

    async def close(self, number):
        await self.call(WRITER, "PATCH", f"/pulls/{number}", {"state": "closed"})

    async def protect(self):
        await self.call(ADMIN, "POST", "/branch_protections", {"rule_name": "threadhand/*", "enable_push": False})

    async def read_only_token(self):
        return self.server.new_token(OWNER, ["read:repository", "read:issue", "read:user"])

    async def personal_key(self, user, *, may_write=True):
        return self.server.new_token(user, [f"{'write' if may_write else 'read'}:repository", "read:user"])

    async def register_app(self, redirect, *, has_secret):
        fields = {"name": self.path, "redirect_uris": [redirect], "confidential_client": has_secret}
        self._app = await self._send(ADMIN, "POST", "/user/applications/oauth2", fields)
        return self._app["client_id"], self._app["client_secret"] if has_secret else ""

    async def consent(self, user, link):
        async with self._browser(user) as browser:
            page = await browser.get(link)
            # A confidential application that the user has agreed to before gets its code at once.
            if not page.is_redirect:
                page = await browser.post("/login/oauth/grant", data=_hidden_fields(page) | {"granted": "true"})
            return page.headers["location"]

    async def expire_tokens(self):
        await asyncio.sleep(TOKEN_SECONDS + 1)

    async def withdraw_consent(self, user):
        async with self._browser(user) as browser:
            page = await browser.get("/user/settings/applications")
            path = re.search(rf"/user/settings/applications/oauth2/{self._app['id']}/revoke/\d+", page.text)[0]
            (await browser.post(path, data=_hidden_fields(page))).raise_for_status()

    async def hide_email(self, user, *, hidden):
        await self._send(user, "PATCH", "/user/settings", {"hide_email": hidden})

    @asynccontextmanager
    async def _browser(self, user):
        async with httpx.AsyncClient(base_url=self.site, timeout=60) as browser:
            form = _hidden_fields(await browser.get("/user/login")) | {"user_name": user, "password": PASSWORD}
            assert (await browser.post("/user/login", data=form)).is_redirect
            yield browser


def _hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in found}
