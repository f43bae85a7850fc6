"""The entry point, and the commands that run the agent. Imports wait until needed, so that `--help` stays quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from threadhand.cli.flags import BaseUrl, Model, Provider, flags_of, given, with_setting_flags
from threadhand.cli.manage import manage
from threadhand.cli.output import agrees, complain, is_interactive, say
from threadhand.errors import Problem, UsageProblem

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 answered, 1 failed, 2 bad usage or settings, 3 paused at a limit, "
    "4 answered, but a call was turned down because nobody could be asked, 130 stopped with Ctrl-C.",
)
app.add_typer(manage)

Session = Annotated[str | None, typer.Option(metavar="ID", help="Go on with this session.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
GC_THRESHOLD = 50_000
"""Imports and a long log make many objects that all stay. Python would look for garbage after every 700."""


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"threadhand {version('threadhand')}")
        raise typer.Exit


@app.callback(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@with_setting_flags
def start(
    context: typer.Context,
    task: Annotated[str | None, typer.Option("-p", metavar="TASK", help="The same as run TASK.")] = None,
    session: Session = None,
    as_json: AsJson = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A self-hosted agent for Slack and Discord that asks before it acts.

    With no command: setup at first, then serve if there are chat tokens, and otherwise chat.
    """
    if command := context.invoked_subcommand:
        if given(context):
            raise UsageProblem(f"Options go after the command. `threadhand {command} --help` lists those it takes.")
    elif task is not None:
        run(context, task, session, as_json)
    elif as_json:
        raise UsageProblem("--json needs a task: threadhand run TASK --json")
    else:
        _start_without_command(context, session)


def _start_without_command(context: typer.Context, session: str | None) -> None:
    from threadhand.cli.model_setup import has_chat_tokens, has_model
    from threadhand.settings.loading import load_settings

    settings = load_settings(flags_of(context))
    if not has_model(settings) and is_interactive():
        from threadhand.cli.setup import guide, wants_to_start

        _offer_demo()
        guide()
        settings = load_settings(flags_of(context))
        if not (has_model(settings) and wants_to_start(settings)):
            return
    if has_chat_tokens(settings) and session is None:
        serve(context)
    elif has_model(settings):
        chat(context, session)
    else:
        from threadhand.cli.setup import what_to_set

        _play_demo(then=f"Now connect a real model.\n{what_to_set(settings)}")


def _offer_demo() -> None:
    import asyncio
    import signal

    if agrees("First see a demo in your browser? It needs no key.", default=True):
        from threadhand.cli.demo import demo

        asyncio.run(demo(in_browser=True))
        # The demo ends at Ctrl-C, and leaves a second one to kill the process.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        say("", "Now the set-up.")


@app.command()
def setup(
    provider: Provider = None,
    base_url: BaseUrl = None,
    model: Model = None,
    api_key: Annotated[str | None, typer.Option(metavar="KEY", help="The service's key.")] = None,
) -> None:
    """Connect a model, Slack, Discord and a project, and choose what asks.

    With options it saves them and asks nothing. With no terminal it says what to set.
    """
    from threadhand.cli import model_setup, setup
    from threadhand.settings.loading import load_settings

    if any(option is not None for option in (provider, base_url, model, api_key)):
        say(*model_setup.choose(provider=provider, base_url=base_url, model=model, api_key=api_key))
        say("`threadhand doctor` tries the model out.")
    elif is_interactive():
        setup.guide()
    else:
        say(setup.what_to_set(load_settings()))


@app.command()
@with_setting_flags
def serve(
    context: typer.Context,
    standby: Annotated[
        bool, typer.Option("--standby", help="If serve is already running on this home, wait and then take over.")
    ] = False,
) -> None:
    """Run on every chat platform that has tokens."""
    import asyncio

    from threadhand.serving import gateway
    from threadhand.settings.loading import load_settings

    flags = flags_of(context)
    asyncio.run(gateway.serve(load_settings(flags), flags, standby=standby))


@app.command()
@with_setting_flags
def chat(context: typer.Context, session: Session = None) -> None:
    """Talk to the agent here, in the current folder."""
    import asyncio

    from threadhand.cli import terminal

    raise typer.Exit(asyncio.run(terminal.chat(session=session, flags=flags_of(context))))


@app.command()
@with_setting_flags
def run(
    context: typer.Context,
    task: Annotated[str, typer.Argument(metavar="TASK", help="What to do, or - to read it from stdin.")],
    session: Session = None,
    as_json: AsJson = False,
) -> None:
    """Do one task in the current folder.

    The answer goes to stdout and the trace to stderr. With no terminal, a call that needs approval is refused.
    """
    import asyncio

    from threadhand.cli import terminal

    raise typer.Exit(asyncio.run(terminal.run(task, session=session, as_json=as_json, flags=flags_of(context))))


@app.command()
def selftest(
    channel: Annotated[str, typer.Option(metavar="ID", help="The id or link of a channel that the bot is in.")],
    wait: Annotated[
        int, typer.Option(metavar="SECONDS", min=0, max=3600, help="For the click, and for the form. 0 skips both.")
    ] = 90,
) -> None:
    """Try the platform and the model out, in one thread."""
    from threadhand.cli.selftest import command
    from threadhand.settings.loading import load_settings

    raise typer.Exit(command.selftest(load_settings(), channel, seconds=wait))


@app.command()
@with_setting_flags
def web(
    context: typer.Context,
    sign_out: Annotated[bool, typer.Option("--sign-out", help="End everybody's sign-ins, and start nothing.")] = False,
) -> None:
    """Open the web console, with no chat platform."""
    import asyncio

    from threadhand.cli import web

    asyncio.run(web.sign_everybody_out() if sign_out else web.console(flags_of(context)))


@app.command()
def demo(in_browser: Annotated[bool, typer.Option("--web", help="In the web console.")] = False) -> None:
    """Watch a scripted model drive the real agent."""
    _play_demo(then="To connect a real model: threadhand setup", in_browser=in_browser)


def _play_demo(*, then: str, in_browser: bool = False) -> None:
    import asyncio

    from threadhand.cli.demo import demo

    code = asyncio.run(demo(in_browser=in_browser))
    say("", then)
    raise typer.Exit(code)


@app.command()
def worker() -> None:
    """Run the agent for serve, through Temporal."""
    import asyncio

    from threadhand.serving.worker import work
    from threadhand.settings.loading import load_settings

    asyncio.run(work(load_settings(), {}))


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    # Typer itself ends quietly on Ctrl-C and on a closed pipe.
    try:
        app(prog_name="threadhand")
    except Problem as problem:
        complain(str(problem))
        sys.exit(2 if isinstance(problem, UsageProblem) else 1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        complain(f"{place}{error.strerror or error}. Check the path, its permissions and the free space.")
        # If stdout is what failed, Python would flush it at exit and fail again, with a second message.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)
