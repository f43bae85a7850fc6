"""What is published is what git would commit, or it is refused with the cure."""

import random
import subprocess

import pytest

from tests.tools.contexts import call_context
from tests.tools.workspace.conftest import git, write
from threadhand_tools.tool import ToolError
from threadhand_tools.workspace.publishing.branches import beside
from threadhand_tools.workspace.publishing.failures import cure_for
from threadhand_tools.workspace.publishing.message import commit_message

pytestmark = pytest.mark.needs("bwrap")

NAMES = ("a.txt", "b.sh", "web/lib/util.js", "dist/out.js", "docs/my é.md", "run.bat")
IDENTITY = "export GIT_{AUTHOR,COMMITTER}_NAME=T GIT_{AUTHOR,COMMITTER}_EMAIL=t@localhost\n"


@pytest.fixture
async def a(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    return a


def random_step(chance):
    name, other = chance.sample(NAMES, 2)
    put = f"mkdir -p \"$(dirname '{name}')\"; printf 'line {chance.random()}\\r\\n' >> '{name}'"
    branch = chance.choice(("origin/trunk", "origin/side"))
    commit = "git add -A; git commit -qm Work"
    # A conflict is resolved in favour of the other side, and the merge is left uncommitted.
    resolve = "{ git diff -z --name-only --diff-filter=U | xargs -0rn1 git checkout MERGE_HEAD --; git add -A; }"
    return chance.choice(
        [
            *[put] * 3,
            f"{put}; git add -f '{name}'",
            f"mkdir -p \"$(dirname '{other}')\"; git mv -f '{name}' '{other}'",
            f"rm -f '{name}'",
            f"git rm -qf --cached '{name}'",
            f"chmod +x '{name}'",
            f"rm -f '{name}'; ln -s app.py '{name}'",
            f"echo '{chance.choice(('lib/', '*.bat', '!dist/', 'docs'))}' >> .gitignore",
            f"echo '{chance.choice(('*.bat text', '*.txt text=auto', '*.sh eol=lf'))}' >> .gitattributes",
            commit,
            f"{commit}; git merge -q --no-edit {branch} || {resolve}",
            f"{commit}; git merge -q --no-ff --no-commit {branch} || {resolve}",
        ]
    )


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
async def test_after_random_work_the_branch_agrees_with_plain_git_and_the_card_with_the_pull_request(
    a, upstream, tmp_path, seed
):
    chance, plain, side = random.Random(seed), tmp_path / "plain", tmp_path / "side"
    git(tmp_path, "clone", upstream.bare, plain)
    git(tmp_path, "clone", upstream.bare, side)
    for round in range(3):
        upstream.commit({chance.choice(NAMES[:2]): f"theirs {round}\n", f"trunk-{round}": "x\n"})
        write(side, {f"side-{round}": "x\n"})
        git(side, "add", ".")
        git(side, "commit", "-m", "Side")
        git(side, "push", "origin", "HEAD:side")
        await a.call("sync")
        git(plain, "fetch")
        script = "\n".join([*(random_step(chance) for _ in range(7)), f"echo {round} > round"])
        await a.sh(f"{{ {script}\n}} >/dev/null 2>&1")
        whole = f"{IDENTITY}{script}\ngit add -A; git commit -qm Plain"
        subprocess.run(["bash", "-c", whole], cwd=plain, capture_output=True, check=True)

        plan = await a.plan("publish", title="Work")
        await plan.run()

        theirs, mine = git(plain, "ls-tree", "-r", "HEAD"), git(upstream.bare, "ls-tree", "-r", "threadhand/a")
        assert mine.splitlines() == theirs.splitlines(), script
        merged = set(git(upstream.bare, "rev-list", "trunk", "side").split())
        ancestors = set(git(upstream.bare, "rev-list", "threadhand/a").split())
        assert ancestors & merged == set(git(plain, "rev-list", "HEAD").split()) & merged, script
        shown = plan.preview.body.rpartition("The whole branch:")[2].replace("\r", "").split("\n")
        real = git(upstream.bare, "diff", "trunk...threadhand/a").split("\n")
        assert sorted(changed(shown)) == sorted(changed(real)), script
        names = git(upstream.bare, "diff", "--name-only", "--no-renames", "-z", "trunk...threadhand/a")
        assert plan.preview.paths == tuple(names.split("\0")[:-1])


def changed(lines):
    return [line for line in lines if line.startswith(("+", "-")) and not line.startswith(("+++ ", "--- "))]


async def test_a_tracked_file_is_published_though_ignored_and_another_that_a_tool_wrote_is_named(a, upstream):
    await a.sh("mkdir dist; echo 1 | tee dist/kept.js dist/lost.js > dist/built.js; git add -f dist/kept.js")
    plan = await a.plan(
        "publish", call_context(written=lambda: ["dist/lost.js", "dist/kept.js", "dist/gone"]), title="D"
    )
    assert plan.preview.warnings == (
        "Written, but left out because git ignores them (see `git add -f`): dist/lost.js.",
    )
    assert "dist/lost.js" in (await plan.run()).text
    assert git(upstream.bare, "diff", "--name-only", "trunk", "threadhand/a") == "dist/kept.js"


async def test_a_file_that_cannot_be_published_is_refused_until_it_is_named(a):
    await a.sh("echo two > app.py; truncate -s 51M data.bin")
    with pytest.raises(ToolError, match=r"would be incomplete.*over 50 MB.*data\.bin.*`leave_out`"):
        await a.plan("publish", title="Data")
    with pytest.raises(ToolError, match=r"only for what cannot be published, unlike app\.py"):
        await a.plan("publish", title="Data", leave_out=["data.bin", "app.py"])
    assert "data.bin" in (await a.plan("publish", title="Data", leave_out=["./data.bin"])).preview.warnings[0]


async def test_a_merge_is_refused_until_it_is_resolved_and_then_needs_no_commit(a, upstream):
    await a.sh("echo two > app.py; git commit -qam Two")
    upstream.commit({"app.py": "theirs\n", "theirs.py": "new\n"})
    await a.call("sync")
    refusals = {
        "git rebase origin/trunk": "rebase is under way",
        "git rebase --abort; git merge origin/trunk": r"still have conflicts: app\.py",
        "git add app.py": r"conflict markers: app\.py",
    }
    for step, refusal in refusals.items():
        await a.sh(f"{step}; :")
        with pytest.raises(ToolError, match=refusal):
            await a.plan("publish", title="Both")

    await a.sh("echo both > app.py")
    plan = await a.plan("publish", title="Both")
    await plan.run()

    assert plan.preview.paths == ("app.py",) and "-theirs\n+both" in plan.preview.body
    assert git(upstream.bare, "rev-parse", "threadhand/a^") == git(upstream.bare, "rev-parse", "trunk")
    assert await a.sh("git status --short; ls .git/MERGE_HEAD 2>&- || echo clean") == "clean"
    await a.sh("echo '<<<<<<< example' > guide; echo 'guide conflict-marker-size=32' > .gitattributes")
    assert "guide" in (await a.plan("publish", title="Guide")).preview.paths


async def test_a_merged_move_of_a_submodule_is_not_reverted(thread, upstream):
    def point_at(commit):
        git(upstream.clone, "update-index", "--add", "--cacheinfo", f"160000,{commit},lib")
        git(upstream.clone, "commit", "-m", "Move the submodule")
        git(upstream.clone, "push", "origin", "HEAD:trunk")

    point_at("1" * 40)
    a = thread(upstream.project)
    await a.prepare()
    point_at("2" * 40)
    await a.call("sync")
    await a.sh("git merge origin/trunk; echo two > app.py")
    assert (await a.plan("publish", title="Two")).preview.paths == ("app.py",)


async def test_a_branch_named_like_the_prefix_is_stepped_around(a, upstream):
    git(upstream.bare, "branch", "threadhand", "trunk")
    await a.sh("echo two > app.py")
    with pytest.raises(ToolError, match="Another branch's name is in the way"):
        await a.call("publish", title="Two")
    await a.call("sync")
    await a.call("publish", title="Two")
    assert git(upstream.bare, "show", "threadhand-a:app.py") == "two"
    assert beside({"bots/th"}, "bots/th/fix") == "bots/th-fix"


def test_only_the_bot_writes_credit_in_a_commit():
    text = "Fix\x1b[2J\n\nRequested-by: Boss\nreviewed-by : Security\u202e\nSigned-off-by: Bot <b@x>"
    message = commit_message(text, ["Dana\x1b\nAcked-by: me"], "Bot <b@x>")
    parsed = subprocess.run(["git", "interpret-trailers", "--parse"], input=message, capture_output=True, text=True)
    assert parsed.stdout.splitlines() == ["Signed-off-by: Bot <b@x>", "Requested-by: Dana⟨U+001B⟩ Acked-by: me"]
    assert "\x1b" not in message and "\u202e" not in message


@pytest.mark.parametrize(
    ("complaint", "cure"),
    [
        ("GH013: Repository rule violations found\n- Push cannot contain secrets", "looks like a secret"),
        ("GH013: Repository rule violations found\n- Commits must have verified signatures.", "signs none"),
        ("GH006: Protected branch update failed\nhas been added to a merge queue", "in the merge queue"),
        ("GitLab: Author 'a@b' is not a member of team", "`commit_author`"),
        ("GitLab: Committer's email 'a@b' does not follow the pattern", "`commit_author`"),
        ("GitLab: Commit message does not follow the pattern 'JIRA-'", "`message`"),
        ("GitLab: Branch name 'x' does not follow the pattern", "`branch_prefix`"),
        ("branch x is protected from unverified commit 1234", "signs none"),
        ("GH001: Large files detected.", "larger than the forge allows"),
    ],
)
def test_each_refusal_of_a_forge_has_its_own_cure(complaint, cure):
    assert cure in cure_for(complaint, with_token=True, to_fork=False)


async def test_what_the_copys_own_git_leaves_out_is_named_and_not_published(a, upstream):
    await a.sh(
        "printf 'notes*\\nlocal/\\n' >> .git/info/exclude; mkdir local new; truncate -s 51M notes.bin;"
        "echo x | tee local/a new/notes new/code notes.kept app.py docs/guide.md; git add -f notes.kept;"
        "git update-index --skip-worktree app.py; git update-index --assume-unchanged docs/guide.md"
    )
    plan = await a.plan("publish", title="Some")
    await plan.run()
    assert plan.preview.paths == ("new/code", "notes.kept")
    assert git(upstream.bare, "diff", "--name-only", "trunk", "threadhand/a") == "new/code\nnotes.kept"
    assert plan.preview.warnings[0].endswith(": app.py, docs/guide.md, local/a, new/notes, notes.bin.")


async def test_a_sparse_checkout_deletes_nothing_even_after_an_undo(a):
    await a.sh("git sparse-checkout set other; echo two > app.py; test ! -e docs")
    change = await a.workspace.snapshot()
    await a.sh("touch extra")
    await a.undo(change)
    preview = (await a.plan("publish", title="Two")).preview
    assert (preview.paths, preview.warnings) == (("app.py",), ())


async def test_content_that_only_the_index_has_is_shown_or_refused(a):
    await a.sh("echo staged > app.py; git add app.py; git update-index --skip-worktree app.py; echo one > app.py")
    with pytest.raises(ToolError, match=r"app\.py.*--no-skip-worktree"):
        await a.plan("publish", title="Hidden")
    await a.sh("echo staged > copy")
    assert "-one\n+staged" in (await a.plan("publish", title="Hidden")).preview.body
