"""Undo in a person's own folder."""

from tests.standins.model import Reply, call
from tests.tools.workspace.conftest import git


async def test_undo_leaves_what_the_person_did_during_and_after_the_request(user, model):
    def edit_meanwhile(request):
        if not steps:
            return "Written."
        if len(steps) == 1:
            (user.folder / "meanwhile").write_text("mine")
        return Reply(calls=[call("write_file", path=steps.pop(), content="agent")])

    steps, model.respond = ["one", "two"], edit_meanwhile
    session = ("--session", "work")
    await user.run("run", "Write", *session, "--approval-mode", "auto")
    for name in ("two", "later"):
        (user.folder / name).write_text("mine")

    undo = await user.run("run", "/undo", *session)

    assert {path.name: path.read_text() for path in user.folder.iterdir()} == dict.fromkeys(
        ("meanwhile", "two", "later"), "mine"
    )
    assert all(words in undo.out + undo.err for words in ("Only partly undone", "changed them too", "two"))
    await user.run("run", "/redo", *session)
    assert (user.folder / "one").read_text() == "agent"


async def test_a_request_that_only_deleted_a_branch_is_undone_and_redone(user, model):
    for command in ("init", "commit --allow-empty -m First", "branch old"):
        git(user.folder, *command.split())
    model.script(Reply(calls=[call("run_shell", command="git branch -D old")]), "Deleted.")
    session = ("--session", "work")
    done = await user.run("run", "Tidy up", *session, "--approval-mode", "auto")
    assert "Changed in git: branch old" in done.err

    undo = await user.run("run", "/undo", *session)

    assert all(words in undo.out + undo.err for words in ("Undone by", "branch old"))
    assert git(user.folder, "branch", "--list", "old") == "old"
    await user.run("run", "/redo", *session)
    assert git(user.folder, "branch", "--list", "old") == ""


async def test_a_commit_of_what_the_person_staged_is_undone_and_leaves_it_staged(user, model):
    (user.folder / "mine").write_text("mine")
    for command in ("init", "commit --allow-empty -m First", "add mine"):
        git(user.folder, *command.split())
    model.script(Reply(calls=[call("run_shell", command="git commit -m Second")]), "Committed.")
    session = ("--session", "work")
    await user.run("run", "Commit this", *session, "--approval-mode", "auto")
    assert git(user.folder, "log", "--format=%s").split() == ["Second", "First"]

    await user.run("run", "/undo", *session)

    assert git(user.folder, "log", "--format=%s") == "First"
    assert git(user.folder, "diff", "--cached", "--name-only") == "mine"


async def test_the_receipt_names_a_deleted_branch_beside_the_files(user, model):
    for command in ("init", "commit --allow-empty -m First", "branch old"):
        git(user.folder, *command.split())
    model.script(Reply(calls=[call("run_shell", command="touch one; git branch new; git branch -D old")]), "Tidied.")
    done = await user.run("run", "Tidy up", "--approval-mode", "auto")
    assert "1 file changed: one" in done.err and "Changed in git: branch old\n" in done.err
