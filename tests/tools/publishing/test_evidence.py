"""What a publish card says that the model cannot write."""

import time
from dataclasses import replace

import pytest

from tests.tools.contexts import call_context
from tests.tools.workspace.conftest import git, guard, write
from threadhand_tools.tool import CommandRun, ToolError
from threadhand_tools.workspace.git.diffs import FileDiff
from threadhand_tools.workspace.publishing.attention import weakened_tests
from threadhand_tools.workspace.publishing.commands import commands_since

pytestmark = pytest.mark.needs("bwrap")


@pytest.fixture
def checked(thread, upstream):
    async def make(command, *, setup="", **options):
        a = thread(replace(upstream.project, check_command=command, setup_command=setup), **options)
        await a.prepare()
        return a

    return make


async def test_the_check_runs_once_on_exactly_the_tree_with_only_what_the_setup_command_installs(checked):
    check = "touch made; echo $(cat app.py .env */x/i dist/* ~/runner; basename $PWD)"
    a = await checked(check, setup="echo installed > .env; echo real >> ~/runner")
    await a.sh("echo planted | tee .env ~/runner")
    await a.sh(
        "echo two > app.py; mkdir -p dist node_modules/x; echo stale > dist/built; echo package > node_modules/x/i"
    )
    plan = await a.plan("publish", title="Two")
    assert "did not run" in plan.preview.evidence[0]

    await plan.first()

    plan = await a.plan("publish", title="Two")
    (evidence,) = plan.preview.evidence
    assert plan.first is None and evidence.startswith("✅ The check passed on exactly these files")
    assert evidence.endswith("→ two installed real work")
    assert plan.preview.paths == ("app.py",) and not (a.root / "made").exists()


async def test_the_check_has_a_clean_clone_and_nothing_that_the_agent_left_in_git_or_scratch(checked, upstream):
    git(upstream.bare, "tag", "-am", "Release", "v1", "trunk")
    a = await checked(
        "git diff-index --quiet HEAD && git fsck && echo $(cat .git/planted $SCRATCH/planted /tmp/planted;"
        "git config planted.key; git describe | cut -d- -f1,2; git ls-files; git diff --name-only origin/trunk...)"
    )
    await a.sh("echo planted | tee .git/planted $SCRATCH/planted; git config planted.key planted; git tag -am Fake v9")
    await a.sh("git rm -qr docs; touch new")
    await (await a.plan("publish", title="New")).first()
    evidence = (await a.plan("publish", title="New")).preview.evidence[0]
    assert evidence.endswith("→ v1-1 .gitignore app.py new docs/guide.md new")


@pytest.mark.parametrize("setup", ["", "false"])
async def test_the_card_says_when_the_check_used_the_agents_packages_and_it_never_uses_its_home(checked, setup):
    a = await checked("test ! -e ~/planted && cat .venv/runner", setup=setup)
    await a.sh("echo two > app.py; mkdir .venv; echo fine | tee .venv/runner ~/planted")
    await (await a.plan("publish", title="Two")).first()
    passed, *others, caveat = (await a.plan("publish", title="Two")).preview.evidence
    assert passed.startswith("✅") and caveat.endswith("could be faked: .venv") and len(others) == bool(setup)


async def test_a_check_that_could_not_start_is_tried_again(checked, monkeypatch):
    async def no_room():
        raise ToolError("The disk is full.")

    a = await checked("true")
    await a.sh("echo two > app.py")
    plan = await a.plan("publish", title="Two")
    monkeypatch.setattr(a.workspace.current.files.sandbox.disk, "check_room", no_room)
    with pytest.raises(ToolError, match=r"could not start\. The disk is full"):
        await plan.first()
    assert (await a.plan("publish", title="Two")).first


async def test_a_failure_goes_to_the_model_first_and_then_tops_the_card(checked):
    a = await checked("cat dist/needed.js | tail")
    await a.sh("echo two > app.py; mkdir dist; echo fine > dist/needed.js")
    with pytest.raises(ToolError, match=r"(?s)failed \(exit code 1\).*No such file"):
        await (await a.plan("publish", title="Two")).first()
    plan = await a.plan("publish", title="Two")
    assert plan.first is None and plan.preview.evidence[0].startswith("❌ The check failed")

    await a.sh("git add -f dist")
    await (await a.plan("publish", title="Two")).first()
    assert (await a.plan("publish", title="Two")).preview.evidence[0].endswith("→ fine")


async def test_a_check_sees_no_guarded_file_and_never_runs_without_the_sandbox(checked):
    a = await checked("echo $(cat app.py docs/*; git show HEAD:docs/guide.md)")
    await a.sh("echo two > app.py")
    context = call_context(may_read=guard("docs"), guarded_paths=("docs/**",))
    await (await a.plan("publish", context, title="Two")).first()
    evidence = (await a.plan("publish", context, title="Two")).preview.evidence[0]
    assert "less those that a rule guards" in evidence and evidence.endswith("→ two")
    assert await a.sh("git show HEAD:docs/guide.md") == "guide"

    b = await checked("true", name="b", sandboxed=False)
    await b.sh("echo two > app.py")
    plan = await b.plan("publish", title="Two")
    assert plan.first is None and "it needs the sandbox" in plan.preview.evidence[0]


async def test_a_link_in_a_packages_place_brings_nothing_from_outside(checked, tmp_path):
    write(tmp_path, {"outside/key": "hunter2"})
    a = await checked("cat node_modules/key .venv/in/key")
    await a.sh(f"echo node_modules >> .gitignore; mkdir .venv; ln -s {tmp_path}/outside node_modules")
    await a.sh(f"ln -s {tmp_path}/outside .venv/in")
    with pytest.raises(ToolError) as failure:
        await (await a.plan("publish", title="Links")).first()
    assert "hunter2" not in str(failure.value) and (tmp_path / "outside/key").stat().st_nlink == 1


async def test_a_change_that_was_taken_back_still_outdates_a_command(checked):
    a = await checked("")
    await a.sh("echo two > app.py; echo hacked > docs/guide.md")
    now = time.time()
    context = call_context(commands=lambda: [CommandRun("pytest", now, now, 0, "3 passed", False)])
    assert (await a.plan("publish", context, title="Two")).preview.evidence == (
        "Commands after the last change:",
        "✓ exit code 0: pytest → 3 passed",
    )
    await a.sh("git checkout docs")
    assert (await a.plan("publish", context, title="Two")).preview.evidence == (
        "⚠️ No command ran after the last change.",
    )


def test_failures_and_long_runs_are_listed_first_and_a_long_command_keeps_its_end():
    runs = [
        CommandRun("edit && test", 9, 11, 0, "ok", False),
        CommandRun(f"pytest {'x' * 200} || true", 12, 40, 0, "132 errors", False),
        CommandRun("lint", 41, 41, 2, "", False),
        CommandRun("serve", 42, 43, None, "", True),
        *(CommandRun(f"git status {n}", 50 + n, 50 + n, 0, "", False) for n in range(9)),
    ]
    heading, edit, test, lint, serve = commands_since(runs, 10)
    assert heading == "Commands after the last change (9 more are not listed):"
    assert edit == "✓ exit code 0, began before the last change: edit && test → ok"
    assert test.endswith("|| true → 132 errors")
    assert (lint, serve) == ("✗ exit code 2: lint", "… still running: serve")


async def test_the_card_points_out_weakened_tests_and_orders_the_files(checked, upstream):
    tests = "def test_kept(): ...\ndef test_gone(): ...\ndef test_moved(): ...\n"
    generated = {".gitattributes": "api/* linguist-generated\n"}
    upstream.commit({"tests/test_a.py": tests, "web/b.test.ts": "it('adds', f)\n", "tests/data": "1\n", **generated})
    a = await checked("")
    files = {"tests/test_a.py": "def test_kept(): ...\n", "tests/test_b.py": "def test_moved(): ...\n"}
    files |= {"web/b.test.ts": "it.skip('adds', f)\n", "app.py": "two\n", "docs/guide.md": "a\nb\n"}
    write(a.root, files | {"uv.lock": "x\n" * 99, "api/client.py": "x\n" * 9})
    preview = (await a.plan("publish", title="Tidy")).preview

    assert preview.evidence[1:] == (
        "⚠️ Tests deleted or renamed: test_gone in tests/test_a.py",
        "⚠️ Tests newly skipped: 1 in web/b.test.ts",
    )
    order = [
        "tests/test_a.py",
        "web/b.test.ts",
        "app.py",
        "tests/test_b.py",
        "docs/guide.md",
        "uv.lock",
        "api/client.py",
    ]
    assert [change.path for change in preview.changes] == order
    assert [line.split()[1] for line in preview.body.splitlines() if line.startswith("===")] == order
    assert "=== uv.lock (new)\n@@" in preview.body
    assert not any(line.startswith(("diff --git", "index ", "+++", "---")) for line in preview.body.splitlines())


async def test_the_card_has_no_unchanged_line_of_a_guarded_file(checked, upstream):
    secret = "password: hunter2\n" + "- x\n" * 5 + "user: root\n"
    upstream.commit({"prod.yml": f"{secret}replicas: 1\n"})
    a = await checked("")
    write(a.root, {"prod.yml": f"{secret}replicas: 2\n"})
    body = (await a.plan("publish", call_context(may_read=guard("prod.yml")), title="Scale")).preview.body
    assert body.endswith("=== prod.yml\n@@ -5,4 +5,4 @@\n-replicas: 1\n+replicas: 2\n")


@pytest.mark.parametrize(
    "changes",
    [
        [("tests/test_a.py", "tests/old_a.py", "")],
        [("test_a.py", "test_a.py.off", "")],
        [("tests/test_a.py", "tests/test_a.py", "-def test_x():"), ("tests/old.py", "tests/old.py", "+def test_x():")],
        [("test_a.py", "test_a.py", "-@pytest.mark.skipif(WINDOWS)\n+@pytest.mark.skip")],
        [("conftest.py", "conftest.py", "+collect_ignore = ['test_a.py']")],
    ],
)
def test_the_quiet_ways_to_stop_a_test_are_pointed_out(changes):
    assert weakened_tests([FileDiff(*change) for change in changes], ())
