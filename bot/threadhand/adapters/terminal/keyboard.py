"""Line editing. prompt-toolkit is slow to import, so it is imported at the first prompt."""

import sys
from typing import TYPE_CHECKING

from threadhand.adapters.terminal.ansi import safe
from threadhand.adapters.terminal.dialog import Interrupted

if TYPE_CHECKING:
    from prompt_toolkit.key_binding import KeyBindings


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def enter_sends() -> "KeyBindings":
    """For a multi-line prompt. Alt-Enter, or Enter after a backslash, starts a new line."""
    from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.char_before_cursor == "\\":
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


class Prompts:
    async def read(self, label: str, default: str = "", *, multiline: bool = False) -> str:
        import termios

        from prompt_toolkit import PromptSession
        from prompt_toolkit.input.typeahead import clear_typeahead
        from prompt_toolkit.output import create_output

        prompt: PromptSession[str] = PromptSession(
            safe(label),
            multiline=multiline,
            key_bindings=enter_sends() if multiline else None,
            prompt_continuation="  ",
            output=create_output(sys.stderr),
            interrupt_exception=Interrupted,
            eof_exception=Interrupted,
        )
        # Drop keys that were typed before the card appeared, so that they cannot decide it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        clear_typeahead(prompt.input)
        return await prompt.prompt_async(default=default, handle_sigint=False)
