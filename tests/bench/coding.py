"""What the steps from a first edit to a reviewed pull request cost, as the project and the change grow."""

from tests.bench.scaling import Stopwatch, at_two_sizes, code, prose
from tests.bench.served import served
from tests.standins.forge.controls import WRITER
from tests.standins.forge.github import GitHubStandIn
from tests.standins.model import Reply, call

CHANGED_ONE_IN = 50


async def coding(sizes):
    """From an edit to a pull request"""
    return await at_two_sizes(_measure, sizes.project_files)


async def _measure(files):
    changed = files // CHANGED_ONE_IN
    async with served("Slack", "watched") as team, GitHubStandIn(team.home.parent) as forge:
        paths = [f"src/{number % CHANGED_ONE_IN}/module_{number}.py" for number in range(files)]
        await forge.commit("main", {path: code(number) for number, path in enumerate(paths)})
        team.environ |= forge.env
        await team.start(**forge.settings, approval_mode="auto", check_command="test -f src/0/module_0.py")
        watch = Stopwatch(team)
        thread = await team.turn("Hello.", "Hello.")

        async def use(name, tool, expected, /, **arguments):
            async with watch.step(name):
                await team.turn("Go on.", Reply(calls=[call(tool, **arguments)]), "Done so.", place=thread)
            assert expected in team.results[-1], team.results[-1][:500]

        async def command(text, expected):
            async with watch.step(f"`{text}`"):
                await team.chat.say(team.dana, thread, f"!{text}")
                await team.sees(thread, expected)

        await use("The first read, with the clone", "read_file", "Module 0", path=paths[0])
        await use("A search of the files", "grep", paths[-1], pattern=f"^# Module {files - 1}$")
        edit = "sed -i 's/import /import  /' src/0/*.py"
        await use("A command that changes one file in 50", "run_shell", "Exit code 0", command=edit)
        await command("undo", "Undone by")
        await command("redo", "Redone by")
        async with watch.step("`diff`"):
            await team.chat.say(team.dana, thread, "!diff")
            assert (await team.file(thread, ".patch")).count(b"diff --git") == changed
        async with watch.step("Publish: the check and the card"):
            team.model.script(Reply(calls=[call("publish", title="Space the imports", body=prose(0))]), "Published.")
            await team.ask("Publish it.", thread)
            card = await team.card(thread, "Space the imports")
        async with watch.step("Publish: from Approve to the pull request"):
            await team.chat.click(team.dana, card, "Approve")
            await team.sees(thread, "Published.")
        await team.settled(thread, 5)

        (pull,) = await forge.pulls()
        for number in range(changed):
            await forge.comment(pull.number, WRITER, prose(number))
            forge.add_pull(f"Change {number}", prose(number), pull.branch, "main", False)
        await use("Listing pull requests", "pull_request", "Change", action="list")
        await use("Reading one", "pull_request", "module_0.py", action="read", number=pull.number)
        remarks = [{"path": paths[0], "line": _first_import(code(0)), "text": prose(1)}]
        review = call("pull_request", action="review", number=pull.number + 1, text=prose(2), comments=remarks)
        async with watch.step("Reviewing one"):
            team.model.script(Reply(calls=[review]), "Reviewed.")
            await team.ask("Review it.", thread)
            await team.chat.click(team.dana, await team.card(thread, "module_0.py"), "Approve")
            await team.sees(thread, "Reviewed.")
        assert await forge.said(pull.number + 1), team.results[-1]
    return watch.timings


def _first_import(text):
    return text.partition("import ")[0].count("\n") + 1
