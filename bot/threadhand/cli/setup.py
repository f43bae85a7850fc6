"""The guided set-up. Each step in `setup_steps` saves as soon as its check has passed, and can be skipped."""

import os
import shlex
import shutil
import sys

from threadhand.cli import model_setup
from threadhand.cli.output import agrees, say
from threadhand.cli.selftest.command import offer_selftest
from threadhand.cli.setup_steps.approvals import choose_approvals
from threadhand.cli.setup_steps.model import choose_model
from threadhand.cli.setup_steps.people import choose_users, explain_first_admin
from threadhand.cli.setup_steps.platforms import connect_discord, connect_slack
from threadhand.cli.setup_steps.project import choose_project
from threadhand.models.services import SERVICES
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings


def what_to_set(settings: Settings) -> str:
    keys = ", ".join(each.key_variable for each in SERVICES if each.key_variable)
    return f"""\
To be guided, run `threadhand setup` in a terminal. Or set these, in the environment or in {settings.home / ".env"}:

A model
  THREADHAND_MODEL     its name at the service, with one of
                       {keys}
  THREADHAND_BASE_URL  for any other server, such as http://localhost:11434/v1 for Ollama
  THREADHAND_API_KEY   that server's key, if it needs one

Slack or Discord (without them, the agent works in the terminal)
  SLACK_BOT_TOKEN      xoxb-..., together with
  SLACK_APP_TOKEN      xapp-...
  DISCORD_TOKEN        from the Bot page of the Developer Portal
  THREADHAND_USERS     ids of those who may use the bot, or * (or let them in later, from chat)

A project, and fewer approvals (optional)
  THREADHAND_PROJECT          the folder or git URL that each thread gets a copy of
  THREADHAND_FORGE            github, gitlab or gitea, for pull requests, with one of
                              GITHUB_TOKEN, GITLAB_TOKEN, GITEA_TOKEN
  THREADHAND_APPROVAL_MODE    contained is recommended
  THREADHAND_ALLOWED_HOSTS    the hosts that commands may download from
  THREADHAND_DAILY_BUDGET     US dollars for one person in a day

Then `threadhand doctor` checks them, and `threadhand` starts.{_how_to_call()}"""


def _how_to_call() -> str:
    """A line on how to call the program if it is not on the PATH, as after `make run`."""
    if shutil.which("threadhand"):
        return ""
    program = shlex.quote(os.path.abspath(sys.argv[0]))
    return f"\nthreadhand is not on your PATH. For this shell: alias threadhand={shlex.quote(program)}"


def guide() -> None:
    say(
        f"Threadhand keeps its settings in {load_settings().home}.",
        "Enter takes the default. Run setup again at any time.",
    )
    steps = [("A model", choose_model), ("Slack", connect_slack), ("Discord", connect_discord)]
    for number, (title, step) in enumerate(steps, 1):
        say(f"\n{number}. {title}")
        step(load_settings())
    if model_setup.has_chat_tokens(load_settings()):
        # In the terminal the project is the current folder, and its user needs no role.
        steps = [
            ("The project", choose_project),
            ("Approvals", choose_approvals),
            ("Who may use the bot", choose_users),
        ]
        steps.append(("The first admin", explain_first_admin))
    else:
        steps = [("Approvals", choose_approvals)]
    for number, (title, step) in enumerate(steps, 4):
        say(f"\n{number}. {title}")
        step(load_settings())
    offer_selftest(load_settings())
    say(f"\n{_next_step(load_settings())}{_how_to_call()}")


def _next_step(settings: Settings) -> str:
    if not model_setup.has_model(settings):
        return "There is no model yet. Run `threadhand setup` when you have one."
    if model_setup.has_chat_tokens(settings):
        return "Ready. `threadhand serve` starts the bot."
    return "Ready. `threadhand chat` starts the agent in the current folder, and `threadhand web` in your browser."


def wants_to_start(settings: Settings) -> bool:
    return agrees(f"Start {'the bot' if model_setup.has_chat_tokens(settings) else 'it'} now?", default=True)
