"""`demo`: the real agent on a scripted model, in a home and a folder that are thrown away."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from threadhand.adapters.terminal.conversation import local_person, open_conversation
from threadhand.adapters.terminal.keyboard import Prompts, has_terminal
from threadhand.adapters.terminal.screen import Screen
from threadhand.app import open_app
from threadhand.cli.demo.script import FILES, TASK, ScriptedModel
from threadhand.cli.terminal import exit_code
from threadhand.session.events import Person
from threadhand.session.log import TERMINAL, Thread
from threadhand.settings.loading import load_settings

ABOUT = """\
The model in this demo is a script, not an AI, and nothing uses the network.
The loop, the tools and the approvals are the real ones.
They work in a scratch folder that is removed afterwards."""
YOU_APPROVE = "You are the approver. Try rejecting or editing a call, too."
DEMO_APPROVES = "There is no terminal, so the demo plays the approver too, and approves all."
SECONDS_PER_WORD = 0.04


class Approver:
    async def read(self, label: str, default: str = "", *, multiline: bool = False) -> str:
        print(f"{label}y (typed by the demo)", file=sys.stderr, flush=True)
        return "y"


async def demo(*, in_browser: bool = False) -> int:
    if in_browser:
        from threadhand.cli.demo.browser import demo_in_browser

        return await demo_in_browser()
    attended = has_terminal()
    screen = _screen()
    screen.note("Threadhand demo", "bold")
    screen.note(f"{ABOUT}\n{YOU_APPROVE if attended else DEMO_APPROVES}", "")
    with TemporaryDirectory(prefix="threadhand-demo-") as scratch:
        return await _play(Path(scratch).resolve(), screen, attended)


async def _play(scratch: Path, screen: Screen, attended: bool) -> int:
    folder = scratch / "project"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    # None of the person's own settings, keys or servers take part.
    settings = load_settings({"sandbox_network": False}, {"THREADHAND_HOME": str(scratch / "home")})
    person, keyboard = (local_person(), Prompts()) if attended else (Person("demo", "the demo"), Approver())
    thread = Thread(TERMINAL, str(folder), "demo")
    async with open_app(settings) as app:
        app.services.models = ScriptedModel(SECONDS_PER_WORD if attended else 0)
        async with open_conversation(
            app.conversations, thread, person, screen, keyboard, "threadhand demo"
        ) as conversation:
            conversation.warn()
            if not conversation.session.environment.sandbox_problem:
                screen.note("Commands run in the sandbox.", "")
            screen.note(f"\n› {TASK}", "bold")
            return exit_code(await conversation.take(TASK))


def _screen() -> Screen:
    if not (has_terminal() and sys.stdout.isatty()):
        return Screen()
    from threadhand.adapters.terminal.live_screen import LiveScreen

    return LiveScreen()
