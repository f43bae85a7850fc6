"""The commands that look at a home or change it. Imports wait until needed, so that `--help` stays quick."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from threadhand.cli.output import say, table

manage = typer.Typer()


def _group(name: str, purpose: str) -> typer.Typer:
    group = typer.Typer(help=purpose, no_args_is_help=True)
    manage.add_typer(group, name=name)
    return group


config = _group("config", "Show or change the settings.")
sessions = _group("sessions", "List, show, export or delete sessions.")
mcp = _group("mcp", "Log in to an MCP server.")
database = _group("database", "Back the database up, or copy it to a server.")

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", show_default=False)]
SessionId = Annotated[str, typer.Argument(metavar="ID", help="As `sessions list` gives it.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="The first day, such as 2025-01-31.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="The last day.")]
Person = Annotated[str, typer.Option(metavar="WHO", help="Only this person, by id or name.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@manage.command()
def doctor() -> None:
    """Check everything, and say how to mend what fails."""
    import asyncio

    from threadhand.cli.doctor import examine

    raise typer.Exit(asyncio.run(examine()))


@manage.command()
def tools(as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the schemas.")] = False) -> None:
    """List the tools, with their source and policy."""
    import asyncio

    from threadhand.cli.toolset import list_tools

    asyncio.run(list_tools(as_json=as_json))


@manage.command()
def model(name: Name = None) -> None:
    """Show the default model, or change it."""
    from threadhand.cli import model_setup

    say(*(model_setup.current_models() if name is None else model_setup.choose(model=name)))


@manage.command()
def provider(name: Name = None) -> None:
    """Show the model service, or change it.

    NAME is openai-compatible, openai, anthropic, deepseek, openrouter, gemini, azure, groq, mistral, xai,
    dashscope or ollama.
    """
    from threadhand.cli import model_setup

    say(*(model_setup.current_provider() if name is None else model_setup.choose(provider=name)))


@manage.command()
def audit(
    form: Annotated[str, typer.Option("--format", metavar="FORMAT", help="jsonl or csv.")] = "jsonl",
    since: Since = None,
    until: Until = None,
    person: Person = "",
    tool: Annotated[str, typer.Option(metavar="NAME", help="Only this tool.")] = "",
    kind: Annotated[
        str,
        typer.Option(
            metavar="KINDS",
            help="Only these: call, decision, role, mode, grant, revoke, reload, export, delete, forget, note, "
            "channel.",
        ),
    ] = "",
) -> None:
    """Print every tool call, decision and act of administration."""
    import asyncio

    from threadhand.cli import records

    asyncio.run(records.audit(form, since, until, person, tool, kind))


@manage.command()
def usage(
    since: Since = None,
    until: Until = None,
    person: Person = "",
    form: Annotated[str, typer.Option("--format", metavar="FORMAT", help="table or csv.")] = "table",
    by: Annotated[
        str, typer.Option(metavar="GROUPS", help="person, channel, model, project or day, or several with commas.")
    ] = "",
) -> None:
    """Total the cost by person, channel, model, project and day."""
    import asyncio

    from threadhand.cli import records

    asyncio.run(records.usage(since, until, person, form, by))


@config.command("show")
def show_config() -> None:
    """List each setting with its origin. Secrets are masked."""
    from threadhand.settings.editing import describe

    table([("Setting", "Value", "Origin"), *describe()])


# Unknown options are taken as arguments, since a value may begin with a dash.
@config.command("set", context_settings={"ignore_unknown_options": True})
def set_config(key: str, value: str) -> None:
    """Save a setting or a token. An empty value removes it."""
    from threadhand.cli.model_setup import save
    from threadhand.settings.loading import home_folder

    # A relative path is made absolute, since the bot may start in another folder. A bare name is left alone, since
    # it may name an entry of `projects`.
    if key.lower() == "project" and re.match(r"\.\.?$|[^~:/]+/", value):
        value = os.path.abspath(value)
    say(*save(home_folder(os.environ), {key: value}))


@sessions.command("list")
def list_sessions(
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N", help="How many.")] = 50,
    person: Annotated[
        str, typer.Option(metavar="WHO", help="Only those with this person's words, by id or name.")
    ] = "",
) -> None:
    """List the newest sessions."""
    import asyncio

    from threadhand.cli.sessions import list_sessions

    asyncio.run(list_sessions(limit, person))


@sessions.command("show")
def show_session(id: SessionId) -> None:
    """Print a session's timeline."""
    import asyncio

    from threadhand.cli.sessions import show

    asyncio.run(show(id))


@sessions.command("export")
def export_session(
    id: SessionId,
    form: Annotated[
        str | None, typer.Option("--format", metavar="FORMAT", help="html or json. Unset: by FILE's ending, or html.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Unset: stdout, or in a terminal thread-ID.html."),
    ] = None,
) -> None:
    """Write a session's timeline as one page, or as JSON."""
    import asyncio

    from threadhand.cli.sessions import export

    asyncio.run(export(id, form, output))


@sessions.command("delete")
def delete_session(id: SessionId, yes: Yes = False) -> None:
    """Erase a conversation and its workspace."""
    from threadhand.cli.sessions import delete

    delete(id, confirmed=yes)


@manage.command()
def forget(person: Annotated[str, typer.Argument(metavar="PERSON", help="An id or a name.")], yes: Yes = False) -> None:
    """Erase a person's conversations, messages, notes and schedules."""
    from threadhand.cli.forget import forget

    forget(person, confirmed=yes)


@manage.command()
def backup(file: Path) -> None:
    """Write the whole home, with its database, to one new file. The bot may be running."""
    from threadhand.cli.backup import backup

    backup(file)


@manage.command()
def restore(
    file: Path,
    yes: Yes = False,
    keep_database: Annotated[
        bool, typer.Option("--keep-database", help="Restore only the files, for a database that has survived.")
    ] = False,
) -> None:
    """Put a backup into the home. Stop the bot first."""
    from threadhand.cli.backup import restore

    restore(file, confirmed=yes, keep_database=keep_database)


@mcp.command()
def login(server: str) -> None:
    """Log in to a server of mcp.json through OAuth."""
    import asyncio

    from threadhand.cli.toolset import log_in

    asyncio.run(log_in(server))


@database.command()
def copy(url: str) -> None:
    """Copy everything into an empty PostgreSQL or MySQL database."""
    import asyncio

    from threadhand.cli import records

    asyncio.run(records.copy(url))


@database.command("backup")
def back_up_database(file: Path) -> None:
    """Write the database to a new SQLite file. The bot may be running."""
    import asyncio

    from threadhand.cli import records

    asyncio.run(records.backup(file))
