"""A thread opens other projects, by the model's call or a person's command."""

import shutil

import pytest

from tests.standins.model import Reply, call
from tests.tools.workspace.conftest import Upstream, git, write
from threadhand_tools.workspace.cleanup import pack_idle

pytestmark = pytest.mark.only_on("slack")

READ = Reply(calls=[call("read_file", path="notes.txt")])


def use(name):
    return Reply(calls=[call("use_project", name=name)])


def do(*calls):
    return Reply(calls=list(calls))


def shell(command, **arguments):
    return do(call("run_shell", command=command, **arguments))


@pytest.fixture
def projects(project, tmp_path):
    write(tmp_path / "web", {"notes.txt": "the site is up\n", "AGENTS.md": "No frames."})
    return {"tides": {"source": str(project)}, "web": {"source": str(tmp_path / "web")}}


async def test_the_model_switches_unasked_and_the_first_project_is_never_copied(team, projects):
    await team.start(project="tides", projects=projects)
    thread = await team.turn("is the site up?", use("Web"), READ, "Yes.")
    assert "the site is up" in team.results[-1]
    assert all(fact in team.model.requests[1].system for fact in ("Project: web", "No frames.", "- tides"))
    assert list(team.workspace(thread).parent.glob("work*")) == [team.workspace(thread)]


@pytest.mark.parametrize(
    ("difference", "warning"),
    [("approvers", "Who may approve"), ("self_approval", "Who may approve")],
)
async def test_a_switch_asks_even_in_auto_where_the_approvers_are_at_stake(team, projects, difference, warning):
    projects["web"] |= {"approvers": {"approvers": [team.ada]}, "self_approval": {"self_approval": False}}.get(
        difference, {}
    )
    await team.start(project="tides", projects=projects, approval_mode="auto")
    team.model.script(READ, use("web"), READ, "Yes.")
    thread = await team.ask("go")
    card = await team.card(thread, warning)
    assert "at six" in (team.workspace(thread) / "notes.txt").read_text()
    await team.chat.click(team.dana, card, "Approve")
    await team.settled(thread)
    assert "the site is up" in team.results[-1]


async def test_a_switch_that_is_not_allowed_not_alone_or_fails_changes_nothing(team, projects, tmp_path):
    projects["web"]["channels"] = [team.chat.channel("site").channel]
    projects["gone"] = {"source": str(tmp_path / "gone")}
    await team.start(project="tides", projects=projects)
    await team.turn("go", use("web"), Reply(calls=[*use("gone").calls, *READ.calls]), use("gone"), READ, "No.")
    assert "which are: gone." in team.results[0]
    assert "alone" in team.results[1]
    assert "The change of project failed" in team.prompt
    assert "at six" in team.results[-1]


async def test_with_one_project_the_tool_is_not_offered(team, projects):
    await team.start(project="tides", projects={"tides": projects["tides"]})
    await team.turn("hi", "Hello.")
    assert "use_project" not in team.model.requests[0].tools


async def test_a_branch_that_the_asker_alone_picked_does_not_run_its_setup_script(team, tmp_path):
    upstream = Upstream(tmp_path)
    upstream.commit({"notes.txt": "trunk\n", "setup.sh": "true"})
    upstream.commit({"setup.sh": "touch ~/ran"}, "theirs")
    await team.start(project=str(upstream.bare), setup_command="sh setup.sh", self_approval=False, approval_mode="auto")
    thread = await team.ask("!project default theirs")
    await team.sees(thread, "a second person must approve")
    await team.turn("look", Reply(calls=[call("run_shell", command="ls")]), "Seen.", place=thread)
    assert "setup command has not been run" in team.model.requests[0].system
    assert not (team.workspace(thread).parent / "home/ran").exists()


@pytest.fixture
def two_repositories(tmp_path):
    upstreams = {}
    for name in ("app", "lib"):
        (tmp_path / name).mkdir()
        upstreams[name] = Upstream(tmp_path / name)
        files = {"version": f"{name} 1\n", "config/prod.yml": f"password of {name}\n", "AGENTS.md": f"Mind the {name}."}
        upstreams[name].commit(files)
    return upstreams


async def start_with(team, upstreams, **settings):
    projects = {
        name: {"source": str(each.bare), "setup_command": "echo ran >> .env"} for name, each in upstreams.items()
    }
    for each in upstreams.values():
        each.commit({".gitignore": ".env\n"})
    await team.start(project="app", projects=projects, **{"approval_mode": "auto"} | settings)


async def test_the_library_and_the_app_are_changed_tested_diffed_and_undone_in_one_thread(team, two_repositories):
    await start_with(team, two_repositories)
    steps = [
        shell("echo app 2 > version; git commit -qam Two"),
        use("lib"),
        do(call("edit_file", path="version", old_text="1", new_text="2")),
        do(call("write_file", path="../work/new", content="from afar\n")),
        shell("cat version ../work-lib/version .env", cwd="../work"),
    ]
    thread = await team.turn("bump both", *steps, "Both.")
    app, lib = team.workspace(thread), team.workspace(thread).with_name("work-lib")
    assert team.results[-1].startswith("app 2\nlib 2\nran\n")
    assert "Mind the app." in team.results[-2]
    assert all(fact in team.model.requests[-1].system for fact in ("Mind the lib.", "app in ../work"))
    assert "3 files changed: ../work/new, ../work/version, version" in (await team.settled(thread)).text

    await team.chat.say(team.dana, thread, "!diff")
    assert b"+from afar" in await team.file(thread, "app.patch")
    assert b"+lib 2" in await team.file(thread, "lib.patch")

    assert await pack_idle(team.home / "workspaces", 0) == 1
    assert not lib.exists()
    await team.restart()
    await team.chat.say(team.dana, thread, "!project app")
    await team.sees(thread, "its earlier copy")
    await team.turn("look", shell("git log -1 --format=%s; cat new .env ../work-lib/.env"), "Seen.", place=thread)
    assert team.results[-1].startswith("Two\nfrom afar\nran\nran\n[")

    await team.chat.say(team.dana, thread, "!undo")
    await team.sees(thread, "Undone by")
    assert [(each / "version").read_text() for each in (app, lib)] == ["app 1\n", "lib 1\n"]
    assert git(app, "status", "--short") == ""
    await team.chat.say(team.dana, thread, "!redo")
    await team.sees(thread, "Redone by")
    assert [(each / "version").read_text() for each in (app, lib)] == ["app 2\n", "lib 2\n"]
    assert git(app, "log", "-1", "--format=%s") == "Two"


async def test_each_copy_keeps_its_branch_and_a_second_ref_has_one_of_its_own(team, two_repositories):
    await start_with(team, two_repositories)
    two_repositories["app"].commit({"version": "next\n"}, "next")
    thread = await team.turn("hello", "Hello.")
    for number, choice in enumerate(("app", "lib", "app next", "app trunk")):
        await team.chat.say(team.dana, thread, f"!project {choice}")
        await team.sees(thread, f"```\n{choice}\n```")
        team.model.script(shell(f"touch {number}"), do(call("publish", title="More")), "Published.")
        await team.ask("add and publish", thread)
        await team.chat.click(team.dana, await team.card(thread, "More"), "Approve")
        await team.settled(thread, number + 2)

    def published(name):
        bare = two_repositories[name].bare
        branches = git(bare, "for-each-ref", "--format=%(refname)", "refs/heads/threadhand").split()
        return sorted(
            [path for path in git(bare, "ls-tree", "--name-only", each).split() if path.isdigit()] for each in branches
        )

    assert (published("app"), published("lib")) == ([["0", "3"], ["2"]], [["1"]])


async def test_a_guarded_path_is_guarded_in_every_copy(team, two_repositories):
    await start_with(team, two_repositories, rules=[{"action": "deny", "path": "config/prod.yml"}])
    attempts = [
        call("read_file", path="../work/config/prod.yml"),
        call("write_file", path="../work/config/prod.yml", content="mine"),
        call("grep", pattern="password|app 1", path="../work"),
        call("list_directory", path="../work/config"),
        call("run_shell", command="cat config/prod.yml", cwd="../work"),
        call("run_shell", command="cat ../work/config/prod.yml"),
        call("read_file", path="../work/.git/config"),
    ]
    thread = await team.turn("go", shell("true"), use("lib"), do(*attempts), "No.")
    results = team.results[-len(attempts) :]
    assert "../work/version" in results[2]
    assert "prod.yml" not in results[2] + results[3]
    assert all("Denied" in results[index] for index in (0, 1, 4, 5, 6))
    assert "password of" not in team.prompt
    assert (team.workspace(thread) / "config/prod.yml").read_text() == "password of app\n"


async def test_an_allow_rule_covers_its_path_in_another_copy_and_no_other(team, two_repositories):
    await start_with(team, two_repositories, approval_mode="manual", rules=[{"action": "allow", "path": "docs"}])
    write_to = [do(call("write_file", path=f"../work/{path}", content="new")) for path in ("docs/a", "src/docs")]
    team.model.script(do(call("read_file", path="version")), use("lib"), *write_to)
    thread = await team.ask("go")
    await team.card(thread, "../work/src/docs")
    assert (team.workspace(thread) / "docs/a").exists()


async def test_a_deleted_copy_of_another_project_comes_back(team, two_repositories):
    await start_with(team, two_repositories)
    thread = await team.turn("go", shell("echo mine > new"), use("lib"), "Switched.")
    shutil.rmtree(team.workspace(thread))
    await team.turn("read", do(call("read_file", path="../work/new")), "Read.", place=thread)
    assert "mine" in team.results[-1]
    await team.sees(thread, "app: This thread's workspace had been deleted")
