"""A private answer that is too long for one message, as several."""

from dataclasses import replace

from threadhand.adapters.discord.outgoing.content import fits
from threadhand.views.blocks import Block, Code, Line, Markdown, Message
from threadhand.views.splitting import split_markdown
from threadhand_tools.text.graphemes import boundary


def parts(message: Message) -> list[Message]:
    """The last message has the buttons and pickers."""
    if fits(message):
        return [message]
    packed: list[tuple[Block, ...]] = [()]
    for piece in (piece for block in message.blocks for piece in _pieces(block)):
        if packed[-1] and not _fit(*packed[-1], piece):
            packed.append(())
        packed[-1] += (piece,)
    return [*map(Message, packed[:-1]), replace(message, blocks=packed[-1])]


def _fit(*blocks: Block) -> bool:
    return fits(Message(blocks))


def _pieces(block: Block) -> list[Block]:
    if _fit(block):
        return [block]
    halves: list[Block]
    match block:
        case Markdown(text):
            return [Markdown(piece) for piece in split_markdown(text, lambda piece: _fit(Markdown(piece)))]
        case Code(text, language):
            halves = [Code(half, language) for half in _halves(text)]
        case Line((span,)):
            # A span that is too long for one message is split as plain text, without its style.
            text = span if isinstance(span, str) else " ".join(vars(span).values())
            halves = [Line((half,)) for half in _halves(text)]
        case Line(spans):
            halves = [Line(spans[: len(spans) // 2]), Line(spans[len(spans) // 2 :])]
    return [piece for half in halves for piece in _pieces(half)]


def _halves(text: str) -> tuple[str, str]:
    middle = len(text) // 2
    for gap in "\n ":
        if (cut := text.rfind(gap, middle // 2, middle)) > 0:
            return text[:cut], text[cut + 1 :]
    middle = boundary(text, middle) or middle
    return text[:middle], text[middle:]
