"""`make docs`: fills in the reference tables, and writes the Slack manifest."""

import asyncio
import json
import re
import tempfile
from pathlib import Path

import typer
from pydantic import BaseModel

from threadhand.adapters.slack.manifest import manifest
from threadhand.app import open_app
from threadhand.cli.main import app
from threadhand.conversations.commands.table import SPECS
from threadhand.features.triggers import TriggerSettings
from threadhand.settings.credentials import CredentialSettings
from threadhand.settings.schema import ChannelSettings, ModelSettings, Price, ProjectSettings, Settings

ROOT = Path(__file__).parents[2]
SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(headings, rows):
    cells = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in cells)


async def all_commands():
    """The built-in commands and every feature's."""
    with tempfile.TemporaryDirectory() as home:
        async with open_app(Settings(home=Path(home), database_url="memory")) as bot:
            return list(bot.conversations.commands.values())


def chat_commands():
    rows = []
    for each in asyncio.run(all_commands()):
        who = f"{each.role}s" + (f"; {each.more_roles}" if each.more_roles else "")
        rows.append([f"`{f'{each.name} {each.argument}'.strip()}`", each.summary, who])
    return table(["Command", "Does", "Who"], rows)


def command_line():
    def walk(name, command):
        if children := getattr(command, "commands", None):
            for child, subcommand in children.items():
                yield from walk(f"{name} {child}".strip(), subcommand)
            return
        options = [each.opts[0] for each in command.params if each.param_type_name == "option"]
        arguments = [each.metavar or each.name.upper() for each in command.params if each.param_type_name == "argument"]
        usage = " ".join([name, *arguments])
        yield [f"`{usage}`", command.help.split("\n")[0].rstrip("."), " ".join(f"`{each}`" for each in options)]

    return table(["`threadhand …`", "Does", "Options"], list(walk("", typer.main.get_command(app))))


def keys(model: type[BaseModel], prefix=""):
    model.model_rebuild()
    for name, field in model.model_fields.items():
        if not field.exclude:
            default = "" if field.is_required() or field.default in (None, "", (), {}) else json.dumps(field.default)
            yield [f"`{prefix}{name}`", default and f"`{default}`", " ".join(field.description.split())]


def settings():
    rows = [*keys(Settings), *keys(Price, "price."), *keys(ProjectSettings, "projects.NAME.")]
    rows += [*keys(CredentialSettings, "credentials.NAME."), *keys(TriggerSettings, "triggers.NAME.")]
    own = {"models.NAME": ModelSettings, "channels.ID": ChannelSettings}
    lists = (
        f"\n`[{name}]` takes {', '.join(f'`{key}`' for key in each.model_fields)}.\n" for name, each in own.items()
    )
    return table(["Key", "Default", "Meaning"], rows) + "".join(lists)


def generated():
    """Each file, with the text that it should have."""
    sections = {make.__name__: make for make in (chat_commands, command_line, settings)}
    files = {ROOT / "config/slack-manifest.json": json.dumps(manifest(SPECS), indent=2, ensure_ascii=False) + "\n"}
    for page in (ROOT / "docs/commands.md", ROOT / "docs/settings.md"):
        files[page] = SECTION.sub(lambda match: match[1] + sections[match[2]]() + match[3], page.read_text())
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
