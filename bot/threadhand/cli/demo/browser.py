"""`demo --web`: the console on a scripted model, with a home and a repository that are thrown away."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from threadhand.app import open_app
from threadhand.cli.demo.script import FILES, TASK, ScriptedModel
from threadhand.cli.output import say
from threadhand.cli.web import free_port, serve_alone
from threadhand.conversations.api import Conversations
from threadhand.errors import Problem, Refusal
from threadhand.features.web.pages.thread import EXAMPLE
from threadhand.session.events import Person
from threadhand.settings.loading import load_settings

ABOUT = """\
The model in this demo is a script, not an AI, and nothing uses the network.
The console, the tools and the approvals are the real ones.
They work on a scratch repository that is removed afterwards.
"""
SECONDS_PER_WORD = 0.03


async def demo_in_browser() -> int:
    if not shutil.which("git"):
        raise Problem("This demo publishes a branch, so it needs git. Install git, or run threadhand demo.")
    say(ABOUT)
    with TemporaryDirectory(prefix="threadhand-demo-") as folder:
        scratch, model = Path(folder).resolve(), ScriptedModel(SECONDS_PER_WORD, publishes=True)
        flags = {
            "web_port": free_port(),
            "project": str(_repository(scratch)),
            "approval_mode": "contained",
            "sandbox_network": False,
            "model": model.name,
            # Never called. With it, the start does not warn that the model has no service.
            "base_url": "http://model.invalid",
        }
        # None of the person's own settings, keys or servers take part, not even at a reload.
        environ = {"THREADHAND_HOME": str(scratch / "home")}
        async with open_app(load_settings(flags, environ), flags) as app:
            app.services.models = model
            app.conversations = Conversations(app.services, app.store, app.conversations.commands, _no_reload)
            await app.store.properties.replace(EXAMPLE, None, TASK)
            await serve_alone(app, Person("demo", "Demo user"))
    return 0


async def _no_reload() -> list[str]:
    raise Refusal("The demo has no settings to read again.")


def _repository(scratch: Path) -> Path:
    work, bare = scratch / "work", scratch / "bills.git"
    work.mkdir()
    for name, text in FILES.items():
        (work / name).write_text(text)
    author = ("-c", "user.name=Demo", "-c", "user.email=demo@example.com")
    environ = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    for arguments in (
        ("init", "--initial-branch=main"),
        ("add", "."),
        (*author, "commit", "--message=Split a bill"),
        ("clone", "--bare", ".", str(bare)),
    ):
        subprocess.run(["git", *arguments], cwd=work, env=environ, check=True, capture_output=True)
    return bare
