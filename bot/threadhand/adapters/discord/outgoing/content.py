"""Messages and forms as what discord.py sends."""

import hashlib
import re

import discord
from discord import ui

from threadhand.adapters.discord.outgoing.markup import GAP, literal, render
from threadhand.views.blocks import Block, Code, Field, Form, Line, Message, Option, Ping
from threadhand_tools.text.graphemes import head

MAX_CONTENT = 2000
MAX_SOURCE, MAX_CELLS = 4000, 1000
"""A block with more characters or table cells than this is taken not to fit, without rendering it."""
TABLE_RULE = re.compile(r"[-|:> \t]+")
MARK_DIGITS = "\u2061\u2062\u2063\u2064"
MARK_LENGTH = 16
STYLES = {
    "plain": discord.ButtonStyle.secondary,
    "primary": discord.ButtonStyle.primary,
    "danger": discord.ButtonStyle.danger,
}


def nonce(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:25]


def mark(key: str) -> str:
    """The key's hash in invisible characters. Discord forgets a nonce within minutes, but this mark stays."""
    return "".join(MARK_DIGITS[byte % 4] for byte in hashlib.sha256(key.encode()).digest()[:MARK_LENGTH])


def is_id(text: str) -> bool:
    """Whether it is a Discord id. The settings' lists of people also hold other platforms' ids."""
    return re.fullmatch(r"[0-9]{1,20}", text) is not None


def shortened(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else head(text, limit - 1) + "…"


def fits(message: Message) -> bool:
    if any(map(_is_hopeless, message.blocks)):
        return False
    longest = render(message.blocks, lambda target: f"<@&{target}>")
    # Discord does not say how it counts an emoji, so take the larger count.
    length = len(longest.encode("utf-16-le", "surrogatepass")) // 2
    rows = len(message.pickers) + (len(message.buttons) + 4) // 5
    return length + MARK_LENGTH <= MAX_CONTENT and rows <= 5


def _is_hopeless(block: Block) -> bool:
    if isinstance(block, Line):
        return any(
            len(span if isinstance(span, str) else getattr(span, "text", "")) > MAX_SOURCE for span in block.spans
        )
    if len(block.text) > MAX_SOURCE:
        return True
    if isinstance(block, Code):
        return False
    # The parser fills every short row of a table up to the header's width.
    columns = cells = 0
    for row in block.text.split("\n"):
        if not row.strip():
            columns = 0
        elif TABLE_RULE.fullmatch(row):
            columns = max(columns, row.count("|"))
        cells += columns
    return cells > MAX_CELLS


def text_of(message: Message, client: discord.Client) -> str:
    def mention(target: str) -> str:
        if not is_id(target):
            return literal(target)
        return f"<@&{target}>" if _is_role(int(target), client) else f"<@{target}>"

    text = render(message.blocks, mention)
    return text.encode(errors="replace").decode() if text.strip() else GAP


def pings(message: Message, client: discord.Client) -> discord.AllowedMentions:
    spans = (span for block in message.blocks if isinstance(block, Line) for span in block.spans)
    targets = {int(span.id) for span in spans if isinstance(span, Ping) and is_id(span.id)}
    roles = {target for target in targets if _is_role(target, client)}
    return discord.AllowedMentions(
        everyone=False,
        replied_user=False,
        users=[discord.Object(user) for user in targets - roles],
        roles=[discord.Object(role) for role in roles],
    )


def _is_role(target: int, client: discord.Client) -> bool:
    return any(guild.get_role(target) for guild in client.guilds)


def components(message: Message) -> ui.View:
    """Each `custom_id` is a position, which makes it unique, then a colon and the action."""
    view = ui.View(timeout=None)
    for row, picker in enumerate(message.pickers):
        view.add_item(
            ui.Select(
                custom_id=f"p{row}:{picker.action}",
                placeholder=shortened(picker.placeholder, 150),
                options=[_option(option, option.chosen) for option in picker.options],
                min_values=0 if picker.multiple else 1,
                max_values=len(picker.options) if picker.multiple else 1,
                required=not picker.multiple,
                row=row,
            )
        )
    for position, button in enumerate(message.buttons):
        view.add_item(
            ui.Button(
                custom_id=f"b{position}:{button.action}",
                label=shortened(button.label, 80),
                style=STYLES[button.style],
                row=len(message.pickers) + position // 5,
            )
        )
    # discord.py sends a stopped view without keeping it in memory. Clicks are routed by `custom_id` alone.
    view.stop()
    return view


def modal(form: Form) -> ui.Modal:
    dialog = ui.Modal(title=shortened(form.title, 45), custom_id=f"f:{form.action}")
    for field in form.fields:
        hint = shortened(field.hint, 100) or None
        dialog.add_item(ui.Label(text=shortened(field.label, 45), description=hint, component=_input(field)))
    dialog.stop()
    return dialog


def _input(field: Field) -> ui.Item[ui.Modal]:
    if field.options:
        options = [_option(option, option.chosen or option.value == field.value) for option in field.options]
        return ui.Select(custom_id=field.name, options=options, required=field.required)
    style = discord.TextStyle.paragraph if field.multiline or "\n" in field.value else discord.TextStyle.short
    return ui.TextInput(custom_id=field.name, default=field.value or None, required=field.required, style=style)


def _option(option: Option, chosen: bool) -> discord.SelectOption:
    return discord.SelectOption(label=shortened(option.label, 100) or "…", value=option.value, default=chosen)
