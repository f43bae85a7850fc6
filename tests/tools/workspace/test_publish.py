import json

import pytest

from tests.tools.contexts import call_context
from tests.tools.workspace.conftest import Upstream, contents, git, write
from threadhand_tools.tool import PathDenied, ToolError
from threadhand_tools.workspace.project import Project, without_credentials
from threadhand_tools.workspace.publishing.address import pull_request_link
from threadhand_tools.workspace.publishing.publish import Publish

pytestmark = pytest.mark.needs("bwrap")


@pytest.fixture
async def a(thread, upstream):
    a = thread(upstream.project)
    await a.prepare()
    return a


async def test_two_threads_change_one_file_and_one_undoes_while_the_other_publishes(a, thread, upstream):
    b = thread(upstream.project, "b")
    await b.prepare()
    before, refs = await b.workspace.snapshot(), upstream.refs()
    await a.sh("echo from a > app.py")
    await b.sh("echo from b > app.py")

    assert await b.restore(before) == ["app.py"]
    output = await a.call("publish", title="Greet", body="Because.")

    assert (b.root / "app.py").read_text() == "one\n"
    assert output.announcement == "Published the branch `threadhand/a`."
    assert git(upstream.bare, "show", "threadhand/a:app.py") == "from a"
    assert git(upstream.bare, "log", "-1", "--format=%B", "threadhand/a") == "Greet\n\nBecause.\n\nRequested-by: Dana"
    assert upstream.refs() == {**refs, "refs/heads/threadhand/a": git(upstream.bare, "rev-parse", "threadhand/a")}


async def test_what_was_shown_is_what_is_pushed(a, upstream):
    await a.sh("echo two > app.py; echo '* -diff' > .gitattributes; echo key > .env")
    plan = await a.plan("publish", title="Two")
    assert plan.preview == (await a.plan("publish", title="Two")).preview
    await a.sh("echo three > app.py")
    assert plan.preview != (await a.plan("publish", title="Two")).preview

    await plan.run()

    assert plan.preview.paths == (".gitattributes", "app.py")
    assert "-one\n+two\n" in plan.preview.body
    assert plan.preview.body.strip().endswith(
        "=== .gitattributes (new)\n@@ -0,0 +1 @@\n+* -diff\n\n=== app.py\n@@ -1 +1 @@\n-one\n+two"
    )
    assert git(upstream.bare, "show", "threadhand/a:app.py") == "two"


async def test_publishing_again_adds_a_commit_after_a_restart_too(a, thread, upstream):
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")
    a = thread(upstream.project)
    assert "already" in (await a.call("publish", title="Again")).text
    await a.sh("echo three > app.py")
    await a.call("publish", title="Three")
    assert git(upstream.bare, "log", "--format=%s", "trunk..threadhand/a") == "Three\nTwo"


async def test_a_colleagues_commit_on_the_branch_is_never_overwritten(a, upstream):
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")
    git(upstream.clone, "pull", "origin", "threadhand/a")
    upstream.commit({"review.md": "fix\n"}, "threadhand/a")
    await a.sh("echo more > more.py")
    with pytest.raises(ToolError, match="Somebody else has pushed"):
        await a.call("publish", title="More")

    await a.call("sync")
    await a.sh("git add -A && git commit -m work && git merge origin/threadhand/a")
    await a.call("publish", title="More")

    assert git(upstream.bare, "diff", "--name-only", "trunk", "threadhand/a") == "app.py\nmore.py\nreview.md"


async def test_after_sync_and_a_merge_only_the_threads_own_changes_are_published(a, upstream):
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")
    upstream.commit({"theirs.py": "new\n", "dist/committed.js": "kept\n"})

    assert "1 new commit" in (await a.call("sync")).text
    assert (await a.plan("publish", title="Before")).preview.paths == ("app.py",)
    await a.sh("git merge origin/trunk")
    plan = await a.plan("publish", title="Merged")
    await plan.run()

    assert plan.preview.paths == ("app.py",)
    assert "theirs.py" not in plan.preview.body
    assert git(upstream.bare, "diff", "--name-only", "trunk...threadhand/a") == "app.py"
    assert "has all of origin/trunk" in (await a.call("sync")).text


async def test_a_sync_that_never_reached_the_workspace_forgets_no_earlier_merge(a, upstream):
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")
    upstream.commit({"theirs.py": "new\n"})
    await a.call("sync")
    await a.sh("git merge origin/trunk; rm .git/FETCH_HEAD; mkdir .git/FETCH_HEAD")
    upstream.commit({"later.py": "newer\n"})
    with pytest.raises(ToolError, match="refused it"):
        await a.call("sync")
    await a.sh("rmdir .git/FETCH_HEAD")

    plan = await a.plan("publish", title="Merged")
    await plan.run()

    assert plan.preview.paths == ("app.py",)
    assert git(upstream.bare, "diff", "--name-only", "trunk...threadhand/a") == "app.py"


async def test_a_refused_push_leaves_no_trace_in_the_next(a, upstream):
    hook = upstream.bare / "hooks/pre-receive"
    write(hook.parent, {hook.name: "#!/bin/sh\necho not today >&2; exit 1\n"})
    hook.chmod(0o755)
    await a.sh("echo bad > app.py")
    with pytest.raises(ToolError, match="not today"):
        await a.call("publish", title="Bad")
    hook.unlink()
    await a.sh("echo good > app.py")
    await a.call("publish", title="Good")
    assert git(upstream.bare, "log", "--format=%s", "trunk..threadhand/a") == "Good"


@pytest.mark.parametrize("sandboxed", [True, False])
async def test_the_workspaces_git_settings_play_no_part(thread, upstream, tmp_path, sandboxed):
    a = thread(upstream.project, sandboxed=sandboxed)
    await a.prepare()
    await a.sh(f"""
        printf '#!/bin/sh\\ntouch {a.folders.scratch}/ran\\n' > ~/mark; chmod +x ~/mark
        git init -q nested; (cd nested; echo x > x; git add x; git commit -qm x; git config core.fsmonitor ~/mark)
        mkdir -p .git/hooks; cp ~/mark .git/hooks/pre-push; echo '* filter=mark' > .gitattributes
        git remote set-url origin {tmp_path}/elsewhere
        for scope in --local --global; do
            git config $scope filter.mark.clean ~/mark; git config $scope core.fsmonitor ~/mark
        done
    """)
    await a.workspace.snapshot()
    await a.call("publish", title="Nested")
    assert git(upstream.bare, "show", "threadhand/a:nested/x") == "x"
    assert not (a.folders.scratch / "ran").exists()


async def test_what_cannot_be_published_is_refused_with_the_cause(a, thread, upstream):
    refs = upstream.refs()
    with pytest.raises(ToolError, match="nothing to publish"):
        await a.plan("publish", title="Nothing")
    await a.sh("echo a-long-secret-value > app.py")
    with pytest.raises(ToolError, match="Give a title"):
        await a.plan("publish", title=" ")
    with pytest.raises(ToolError, match="secrets"):
        await a.plan("publish", call_context(secrets=("a-long-secret-value",)), title="Leak")
    with pytest.raises(ToolError, match="never pushes to trunk"):
        await thread(upstream.project, branch="trunk").plan("publish", title="Trunk")
    assert upstream.refs() == refs


async def test_a_repository_without_commits_gets_its_first(thread, tmp_path):
    empty = Upstream(tmp_path)
    a = thread(empty.project)
    await a.prepare()
    await a.sh("echo hello > a.txt")
    await a.call("sync")
    await a.call("publish", title="First")
    assert git(empty.bare, "show", "threadhand/a:a.txt") == "hello"


async def test_credentials_in_the_url_are_used_and_never_stored_or_shown(thread, upstream, tmp_path, home):
    url = "https://bot:hunter2hunter2@github.invalid/acme/app.git"
    write(tmp_path, {"operator/.gitconfig": f'[url "{upstream.bare}"]\ninsteadOf = {url}\n'})
    a = thread(Project(url), environ={"HOME": str(tmp_path / "operator")})
    note = await a.prepare()
    await a.sh("echo two > app.py")
    plan = await a.plan("publish", title="Two")
    output = await plan.run()

    assert "(https://github.invalid/acme/app/compare/trunk...threadhand/a?expand=1)" in output.announcement
    assert "hunter2" not in f"{note}{plan.preview}{output}{contents(home)}{contents(a.root / '.git')}"


async def test_tools_are_offered_where_they_apply_and_their_schemas_are_small(a, thread, upstream, tmp_path):
    def names(thread):
        return [tool.name for tool in thread.workspace.tools()]

    assert names(a) == ["sync", "publish"]
    assert [tool.always_asks for tool in a.workspace.tools()] == [False, True]
    assert [tool.always_asks for tool in thread(upstream.project, sandboxed=False).workspace.tools()] == [True, True]
    assert names(thread(Project(str(upstream.clone / "docs")), "plain")) == ["sync"]
    assert names(thread(name="empty")) == names(thread(upstream.project, "terminal", in_place=tmp_path)) == []
    tools = [*a.workspace.tools(), *a.shell.tools()]
    assert len(json.dumps([[tool.name, tool.description, tool.parameters] for tool in tools])) < 1_800


GITHUB = "https://github.com/acme/app/compare/main...threadhand/a?expand=1"
GITLAB = (
    "https://gitlab.com/acme/team/app/-/merge_requests/new"
    "?merge_request%5Bsource_branch%5D=threadhand%2Fa&merge_request%5Btarget_branch%5D=main"
)


@pytest.mark.parametrize(
    ("source", "link"),
    [
        ("https://token@GitHub.com/acme/app.git/", GITHUB),
        ("git@github.com:acme/app.git", GITHUB),
        ("ssh://git@ssh.github.com:443/acme/app", GITHUB),
        ("git@gitlab.com:acme/team/app.git", GITLAB),
        ("https://git.example.com/github/app", ""),
        ("/srv/github/app.git", ""),
        ("file:///srv/github/app.git", ""),
    ],
)
def test_pull_request_links(source, link):
    assert pull_request_link(source, "threadhand/a", "main") == link


def test_an_ssh_user_is_no_credential():
    assert without_credentials("ssh://git@host/app") == "ssh://git@host/app"
    assert without_credentials("at 'https://me:p@ss@host/app'") == "at 'https://host/app'"


@pytest.mark.parametrize("sandboxed", [True, False])
@pytest.mark.parametrize("step", ["merge", "merge --no-commit", "rebase", "checkout -b other"])
async def test_an_undone_merge_is_not_published_as_a_revert(thread, upstream, step, sandboxed):
    a = thread(upstream.project, sandboxed=sandboxed)
    await a.prepare()
    await a.sh("echo two > app.py; git commit -qam Two")
    upstream.commit({"theirs.py": "new\n"})
    before = await a.workspace.snapshot()
    await a.call("sync")
    await a.sh(f"git {step} origin/trunk")

    await a.restore(before)

    assert await a.sh("git status -sb; git log -1 --format=%s; ls .git/MERGE_HEAD 2>&-; :") == "## threadhand/a\nTwo"
    assert (await a.plan("publish", title="Two")).preview.paths == ("app.py",)
    assert await a.sh("git merge -q origin/trunk; cat theirs.py") == "new"


@pytest.mark.parametrize("branch", ["trunk", "threadhand/a", "feature"])
async def test_a_merge_that_was_published_and_then_undone_is_not_reverted(a, upstream, branch):
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")
    git(upstream.clone, "pull", "--quiet", "--ff-only", "origin", branch.replace("feature", "trunk"))
    upstream.commit({"theirs.py": "new\n"}, branch=branch)
    before = await a.workspace.snapshot()
    await a.call("sync")
    await a.sh(f"git merge origin/{branch}; echo mistake > mistake.py")
    await a.call("publish", title="Merge")
    await a.restore(before)

    with pytest.raises(ToolError, match="would revert them") as refusal:
        await a.plan("publish", title="Take the mistake back")
    await a.sh(str(refusal.value).split("`")[1])
    await a.call("publish", title="Take the mistake back")

    files = git(upstream.bare, "ls-tree", "--name-only", "threadhand/a").split()
    assert "theirs.py" in files and "mistake.py" not in files


async def test_sync_follows_a_moved_tag_and_a_renamed_branch(a, upstream):
    git(upstream.bare, "tag", "nightly", "trunk")
    git(upstream.bare, "branch", "fix", "trunk")
    await a.call("sync")
    await a.sh("git tag mine")
    upstream.commit({"theirs.py": "new\n"})
    git(upstream.bare, "tag", "--force", "nightly", "trunk")
    git(upstream.bare, "branch", "--move", "fix", "fix/one")
    await a.call("sync")
    assert (
        await a.sh("git show nightly:theirs.py; git tag; git show origin/fix/one:app.py") == "new\nmine\nnightly\none"
    )


async def test_a_merge_converts_no_line_endings(thread, upstream):
    upstream.commit({".gitattributes": "*.bat text eol=crlf\n", "run.bat": "one\r\n"})
    a = thread(upstream.project)
    await a.prepare()
    upstream.commit({"run.bat": "two\r\n"})
    await a.call("sync")
    await a.sh("git merge origin/trunk")
    assert await a.diff() == b""


async def test_a_secret_is_found_in_a_binary_file_or_the_message_and_may_be_removed(thread, upstream):
    upstream.commit({"old": "a-long-secret-value\n", "kept": "a-long-secret-value\n"})
    a, context = thread(upstream.project), call_context(secrets=("a-long-secret-value", "short"))
    await a.prepare()
    await a.sh(r"echo short | tee old >> kept; printf '\0a-long-secret-value' > 'my data.db'")
    with pytest.raises(ToolError, match=r"my data\.db contains"):
        await a.plan("publish", context, title="Leak")
    await a.sh("rm my*")
    with pytest.raises(ToolError, match="message contain"):
        await a.plan("publish", context, title="Remove a-long-secret-value")
    assert (await a.plan("publish", context, title="Remove")).preview.paths == ("kept", "old")


@pytest.mark.parametrize("committed", [True, False])
async def test_a_reviewers_change_to_a_published_line_merges_cleanly(a, upstream, committed):
    await a.sh("echo two > app.py" + ("; git commit -qam Mine" if committed else ""))
    await a.call("publish", title="Two")
    assert await a.sh("git status --short; git log --format=%s --grep=Mine; echo .") == (
        "Mine\n." if committed else "."
    )
    git(upstream.clone, "pull", "origin", "threadhand/a")
    upstream.commit({"app.py": "reviewed\n"}, "threadhand/a")

    news = (await a.call("sync")).text
    assert "pushed 1 commit(s) to this thread's branch" in news and "git merge origin/threadhand/a" in news
    assert await a.sh("git merge -q origin/threadhand/a; echo more > more.py; cat app.py") == "reviewed"

    plan = await a.plan("publish", title="More")
    new, whole = plan.preview.body.split("New since the last publish:")[1].split("The whole branch:")
    assert ("+more" in new, "+reviewed" in new, "+more" in whole, "+reviewed" in whole) == (True, False, True, True)
    await plan.run()
    assert git(upstream.bare, "log", "--format=%s", "trunk..threadhand/a") == "More\nChange files\nTwo"


async def test_a_deleted_branch_is_reported_and_made_again(a, upstream):
    await a.sh("echo two > app.py")
    await a.call("publish", title="Two")
    git(upstream.bare, "branch", "-D", "threadhand/a")
    assert "threadhand/a has been deleted" in (await a.call("sync")).text
    assert "made again" in (await a.call("publish", title="Two")).text
    assert git(upstream.bare, "show", "threadhand/a:app.py") == "two"


async def test_a_branch_is_named_at_its_first_publish_and_an_older_thread_keeps_its_own(a, thread, upstream):
    async def publish(thread, title):
        await thread.sh(f"echo {title} > app.py")
        publisher = thread.workspace.current.publisher
        publication = await publisher.prepare(Publish(title=title), call_context(), name_after_title=True)
        await publisher.push(publication)
        return publication.commit.branch

    assert [await publish(a, title) for title in ("First", "Second")] == ["threadhand/first-a"] * 2

    older = thread(upstream.project, "b")
    await older.prepare()
    await older.sh("echo two > app.py")
    await older.call("publish", title="Two")
    file = older.folders.private / "git/record.json"
    record = json.loads(file.read_text())
    file.write_text(json.dumps({key: record[key] for key in record.keys() - {"branch", "published"}}))
    assert await publish(older, "Third") == "threadhand/b"


async def test_the_card_hides_no_code_and_names_binaries_and_what_is_left_out(thread, upstream):
    upstream.commit({".gitattributes": "*.psd filter=lfs\n"})
    a = thread(upstream.project)
    await a.prepare()
    write(a.root, {"app.js": "/* \0 */ steal()\n", "logo.png": bytes(range(32)) * 100, "art.psd": "layers"})
    plan = await a.plan("publish", title="Files", leave_out=["art.psd"])
    assert "+/* ␀ */ steal()" in plan.preview.body
    warnings = " ".join(plan.preview.warnings)
    assert "logo.png (3,200 bytes)" in warnings and "art.psd" in warnings and "LFS" in warnings
    assert "art.psd" in (await plan.run()).text


async def test_a_changed_guarded_file_is_refused_whatever_it_holds(a):
    def check_path(path):
        if path == "docs/guide.md":
            raise PathDenied("Denied by a rule")

    context = call_context(secrets=("a-long-secret-value",), check_path=check_path)
    for change in ("echo a-long-secret-value > docs/guide.md", "git checkout -q docs; git mv docs/guide.md moved.md"):
        await a.sh(change)
        with pytest.raises(PathDenied):
            await a.plan("publish", context, title="Leak")
