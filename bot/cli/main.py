"""The commands. Each imports what it needs when it runs, so that `--help` stays quick."""

import sys
from typing import Annotated

import typer

from bot.errors import Problem, UsageProblem

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
Session = Annotated[str | None, typer.Option(metavar="ID", help="Continue this session.")]
Text = str | None


@app.callback(invoke_without_command=True)
def start(task: Annotated[Text, typer.Option("-p")] = None) -> None:
    """A self-hosted agent for Slack and Discord that asks before it acts."""
    if task is not None:
        run(task)


@app.command()
def serve() -> None:
    """Run on every chat platform that has tokens."""
    import asyncio

    from bot.serve import gateway
    from bot.settings.loading import load_settings

    asyncio.run(gateway.serve(load_settings(), {}))


@app.command()
def worker() -> None:
    """Run the agent for a gateway, through Temporal."""
    import asyncio

    from bot.serve.worker import work
    from bot.settings.loading import load_settings

    asyncio.run(work(load_settings(), {}))


@app.command()
def run(
    task: str,
    session: Session = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
    model: Text = None,
    provider: Text = None,
    base_url: Text = None,
    approval_mode: Text = None,
    max_rounds: int | None = None,
) -> None:
    """Do one task in the current folder."""
    import asyncio

    from bot.cli import terminal

    flags = dict(model=model, provider=provider, base_url=base_url, approval_mode=approval_mode, max_rounds=max_rounds)
    raise typer.Exit(asyncio.run(terminal.run(task, session=session, as_json=as_json, flags=flags)))


@app.command()
def chat(session: Session = None, model: Text = None, approval_mode: Text = None) -> None:
    """Talk to the agent in the terminal."""
    import asyncio

    from bot.cli import terminal

    raise typer.Exit(asyncio.run(terminal.chat(session=session, flags={"model": model, "approval_mode": approval_mode})))


@app.command()
def demo() -> None:
    """Watch a scripted model drive the real agent."""
    import asyncio

    from bot.cli.demo import demo

    raise typer.Exit(asyncio.run(demo()))


def main() -> None:
    try:
        app(prog_name="threadhand")
    except Problem as problem:
        print(problem, file=sys.stderr)
        sys.exit(2 if isinstance(problem, UsageProblem) else 1)
