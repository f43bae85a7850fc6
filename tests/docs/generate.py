"""`make docs`: fills in the reference tables, and writes the Slack manifest."""

import asyncio
import json
import re
import tempfile
from pathlib import Path

import typer
from pydantic import BaseModel

from tests.docs.pages import ROOT
from threadhand.adapters.slack.manifest import manifest
from threadhand.app import open_app
from threadhand.cli.main import app
from threadhand.conversations.commands.table import SPECS
from threadhand.declarations import declarations
from threadhand.features.triggers import TriggerSettings
from threadhand.settings.credentials import CredentialSettings
from threadhand.settings.schema import ChannelSettings, Price, ProjectSettings, Settings

SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def quoted(names):
    return ", ".join(f"`{name}`" for name in names)


# By each group's first key. A group goes on in the schema's order, so a new key needs no entry here.
CORE_GROUPS = {
    "provider": "Models",
    "instructions": "Requests",
    "project": "Projects",
    "tools": "Tools and time",
    "approval_mode": "People, approvals and budgets",
    "sandbox": "The sandbox",
    "channels": "Channels",
    "database_url": "The database and a cluster",
    "health_port": "Running",
    "max_message_characters": "Limits",
}
FEATURE_GROUPS = {"pull_requests": "The forge", "triggers": "Triggers", "web": "The web console"}
OTHER_FEATURES = "Other features"
TABLES = {
    "price": (Price, "price."),
    "projects": (ProjectSettings, "projects.NAME."),
    "credentials": (CredentialSettings, "credentials.NAME."),
    "triggers": (TriggerSettings, "triggers.NAME."),
}
TABLES_OF_KNOWN_KEYS = {
    "models": "`[models.NAME]` takes the keys above.",
    "channels": f"`[channels.ID]` takes {quoted(ChannelSettings.model_fields)}. These replace the global values, "
    "except that `rules`, `allowed_hosts` and `tools_off` add to them.",
}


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
        arguments = [each.metavar or each.name.upper() for each in command.params if each.param_type_name == "argument"]
        usage = " ".join([name, *arguments])
        yield [f"`{usage}`", command.help.split("\n")[0].rstrip(".")]

    return table(["`threadhand …`", "Does"], list(walk("", typer.main.get_command(app))))


def keys(model: type[BaseModel], prefix=""):
    """Each key's name and its line, followed by the lines of the table that it holds."""
    model.model_rebuild()
    for name, field in model.model_fields.items():
        if field.exclude:
            continue
        is_unset = field.is_required() or field.default in (None, "", (), {})
        default = "" if is_unset else f" (`{json.dumps(field.default)}`)"
        text = f"- `{prefix}{name}`{default}: {' '.join(field.description.split())}\n"
        if not prefix and name in TABLES:
            inner, inner_prefix = TABLES[name]
            text += "".join(f"  {line}" for _, line in keys(inner, inner_prefix))
        if not prefix and name in TABLES_OF_KNOWN_KEYS:
            text = f"{text.rstrip()} {TABLES_OF_KNOWN_KEYS[name]}\n"
        yield name, text


def settings():
    of_features = {
        key: FEATURE_GROUPS.get(name, OTHER_FEATURES)
        for name, declaration in declarations().items()
        for key in (declaration.settings.model_fields if declaration.settings else ())
    }
    groups = dict.fromkeys([*CORE_GROUPS.values(), *FEATURE_GROUPS.values(), OTHER_FEATURES], "")
    core_group = None
    for name, text in keys(Settings):
        core_group = CORE_GROUPS.get(name, core_group)
        groups[of_features.get(name, core_group)] += text
    return "".join(f"\n## {title}\n\n{text}" for title, text in groups.items())


def features():
    return f"`features_off` takes {quoted(declarations())}.\n"


def generated():
    """Each file, with the text that it should have."""
    sections = {make.__name__: make for make in (chat_commands, command_line, settings, features)}
    files = {ROOT / "config/slack-manifest.json": json.dumps(manifest(SPECS), indent=2, ensure_ascii=False) + "\n"}
    for page in ROOT.glob("docs/*.md"):
        files[page] = SECTION.sub(lambda match: match[1] + sections[match[2]]() + match[3], page.read_text())
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
