"""Real work in a workspace, from the request to the result taken home."""

import json
import os
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.standins.model import Reply, call
from tests.stories.bots import PROGRAM, Process
from tests.stories.test_approvals import shell
from tests.tools.mcp.servers import lab_entry

TODO_APP = """\
import { useEffect, useState } from "react";

type Todo = { text: string; done: boolean };
const FILTERS = { all: () => true, open: (todo: Todo) => !todo.done, done: (todo: Todo) => todo.done };

export default function App() {
  const [todos, setTodos] = useState<Todo[]>(() => JSON.parse(localStorage.getItem("todos") ?? "[]"));
  const [filter, setFilter] = useState<keyof typeof FILTERS>("all");
  useEffect(() => localStorage.setItem("todos", JSON.stringify(todos)), [todos]);
  const toggle = (todo: Todo) => setTodos(todos.map((each) => (each === todo ? { ...each, done: !each.done } : each)));
  return (
    <main>
      <form action={(data) => setTodos([...todos, { text: String(data.get("text")), done: false }])}>
        <input name="text" />
      </form>
      {(["all", "open", "done"] as const).map((name) => (
        <button key={name} id={name} onClick={() => setFilter(name)}>{name}</button>
      ))}
      <ul>
        {todos.filter(FILTERS[filter]).map((todo) => <li key={todo.text} onClick={() => toggle(todo)}>{todo.text}</li>)}
      </ul>
    </main>
  );
}
"""
BROWSE = """\
import puppeteer from "puppeteer-core";

const args = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
const browser = await puppeteer.launch({ executablePath: "/usr/bin/chromium", args, timeout: 120000 });
const page = await browser.newPage();
page.setDefaultTimeout(120000);
const items = () => page.$$eval("li", (items) => items.map((item) => item.textContent));
await page.goto(`http://127.0.0.1:${process.env.PORT}`);
await (await page.waitForSelector("input")).type("buy milk\\n");
await page.waitForFunction(() => localStorage.getItem("todos").includes("milk"));
await page.reload();
await page.waitForSelector("li");
console.log("after the reload:", await items());
await page.click("#done");
await page.waitForSelector("li", { hidden: true });
console.log("done:", await items());
await browser.close();
"""


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def reaching_the_registry():
    """The settings that open this machine's registry, which may be a mirror in a private range."""
    url = urlsplit(subprocess.check_output(["pnpm", "config", "get", "registry"], text=True).strip())
    addresses = {address[0] for *_, address in socket.getaddrinfo(url.hostname, None)}
    return {"allowed_hosts": [url.netloc.rpartition("@")[2]], "private_networks": sorted(addresses)}


@pytest.fixture
def origin(project, tmp_path):
    git(project, "init", "--initial-branch=main")
    git(project, "add", ".")
    git(project, "commit", "--message=Start")
    git(tmp_path, "clone", "--bare", project, "origin.git")
    return tmp_path / "origin.git"


@pytest.mark.only_on("slack")
@pytest.mark.needs("pnpm", "chromium")
@pytest.mark.timeout(900)
async def test_a_react_app_is_built_served_and_used_inside_the_sandbox(team):
    def run(command, **more):
        return Reply(calls=[call("run_shell", command=command, **{"cwd": "app", "timeout": 400} | more)])

    registry = [name for name in os.environ if name == "NODE_EXTRA_CA_CERTS" or name.lower() == "npm_config_registry"]
    await team.start(sandbox_env=registry, **reaching_the_registry())
    files = {"app/src/App.tsx": TODO_APP, "app/browse.mjs": BROWSE}
    team.model.script(
        run("pnpm create vite@6.5.0 app --template react-ts", cwd=""),
        Reply(calls=[call("write_file", path=path, content=text, overwrite=True) for path, text in files.items()]),
        run("pnpm install && pnpm add -D puppeteer-core@24.10.0 && pnpm exec tsc -b"),
        run("pnpm run dev --host 127.0.0.1 --port $PORT --strictPort", timeout=1),
        run("until (: </dev/tcp/127.0.0.1/$PORT) 2>/dev/null; do sleep 0.2; done; node browse.mjs"),
        Reply(calls=[call("send_file", path="app/src")]),
        "The app runs.",
    )
    thread = await team.ask("build me a React to-do app")
    await team.chat.click(team.dana, await team.card(thread), "Allow all for this request")
    await team.chat.click(team.dana, await team.sees(thread, "as a zip of", button="Approve", seconds=850), "Approve")
    receipt = await team.settled(thread)

    assert "✗" not in receipt.text, team.results
    assert "Still running" in team.results[4]
    assert "after the reload: [ 'buy milk' ]\ndone: []" in team.results[5]
    assert (await team.file(thread, ".zip")).startswith(b"PK")
    assert "node_modules" not in receipt.text
    await team.chat.say(team.dana, thread, "!stop")
    await team.sees(thread, "The background processes have ended.")


async def test_two_threads_change_one_file_one_undoes_and_the_other_publishes(team, origin):
    await team.start(project=str(origin), approval_mode="auto")
    edit = Reply(calls=[call("edit_file", path="notes.txt", old_text="six", new_text="seven")])
    one = await team.turn("say seven", edit, "Seven.")
    two = await team.turn("say eight", shell("sed -i s/six/eight/ notes.txt; echo x > extra"), "Eight.", by=team.sam)

    receipt = await team.settled(two)
    await team.chat.click(team.sam, receipt, "Diff")
    assert b"+the tide is at eight" in await team.file(two, ".patch")
    await team.chat.click(team.sam, receipt, "Undo")
    await team.sees(two, "Undone")
    await team.until(lambda: receipt.buttons == ["Details"] and "then undone" in receipt.text)
    assert git(team.workspace(two), "status", "--short") == ""
    await team.turn("and now?", "Six again.", place=two, by=team.sam)
    assert "Undone by sam" in team.prompt

    team.model.script(Reply(calls=[call("publish", title="Move the tide", body="To seven.")]), "Published.")
    await team.ask("publish it", one)
    await team.chat.click(team.dana, await team.card(one, "+the tide is at seven"), "Approve")
    await team.settled(one, 2)
    branch = f"threadhand/{team.session(one)}"
    assert git(origin, "show", f"{branch}:notes.txt") == "the tide is at seven\n"
    assert git(origin, "show", "main:notes.txt") == "the tide is at six\n"
    assert "dana" in git(origin, "log", "-1", branch)


async def test_a_thread_switches_project_and_branch_and_its_setup_runs(team, project, origin):
    git(project, "checkout", "-b", "next")
    (project / "notes.txt").write_text("on next\n")
    git(project, "commit", "--all", "--message=Next")
    git(project, "push", origin, "next")
    await team.start(projects={"tides": {"source": str(origin), "setup_command": "cp notes.txt ready"}})
    thread = await team.ask("!project Tides next")
    await team.sees(thread, "fresh copy")
    team.model.script(Reply(calls=[call("run_shell", command="cat ready")]), "Read.")
    await team.chat.say(team.dana, thread, "read it")
    await team.settled(thread)
    assert "on next" in team.results[0]

    assert "has listed: default, tides" in (await team.whispered(thread, "!project /etc")).text
    await team.chat.say(team.dana, thread, "!project tides nowhere")
    assert "nowhere" in (await team.sees(thread, "failed")).text
    assert (team.workspace(thread) / "ready").exists()


@pytest.mark.only_on("discord")
async def test_without_a_sandbox_it_says_so_and_every_command_asks(team, project, tmp_path):
    like_a_container = "bwrap --dev-bind / / --unshare-user --disable-userns --cap-drop ALL --die-with-parent"
    (tmp_path / "contained").write_text(f'#!/bin/sh\nexec {like_a_container} {PROGRAM} "$@"\n')
    (tmp_path / "contained").chmod(0o755)
    team.bot = Process(team.home, tmp_path / "contained")
    (team.home / "mcp.json").write_text(json.dumps({"mcpServers": {"lab": lab_entry(scope="thread")}}))
    await team.start(approval_mode="auto", project=str(project), setup_command=f"touch {tmp_path}/escaped")
    while "still connecting" in (await team.whispered(team.chat.direct(team.ada), "!reload", by=team.ada)).text:
        pass
    assert "There is no sandbox, so every command will ask." in team.bot.log
    for step in (shell("ls"), Reply(calls=[call("lab__echo", text="hi")])):
        team.model.script(step)
        await team.card(await team.ask("go"), "Runs without the sandbox: bubblewrap cannot start")
    assert not (tmp_path / "escaped").exists()
    assert "setup command has not been run" in team.model.requests[0].system

    await team.restart(sandbox="off")
    await team.turn("go", shell("echo free"), "Done.")
    assert team.results[0].startswith("free")


@pytest.mark.only_on("slack")
async def test_a_failed_snapshot_leaves_the_earlier_ones_in_use(team):
    await team.start(approval_mode="auto")
    thread = await team.turn("one", shell("touch first"), "Done.")
    await team.turn("two", shell("for n in $(seq 60); do truncate -s 40M big$n; done"), "Done.", place=thread)
    assert "cannot be undone" in (await team.settled(thread, 2)).text
    await team.turn("three", shell("rm big*; touch third"), "Done.", place=thread)
    await team.chat.say(team.dana, thread, "!undo")
    await team.sees(thread, "2 request(s) since then were not tracked")
    assert [path.name for path in team.workspace(thread).iterdir()] == ["third"]
