"""A command's standard input, which is a terminal.

Programs choose by this: given a pipe, `rg tide` would search its input instead of the folder, and wait for ever.
"""

import asyncio
import os
import termios
from collections.abc import Callable
from contextlib import suppress

from threadhand_tools.shell.transcript import READ_BYTES

END_OF_INPUT = b"\x04"
ENTER = b"\r"
PIECE_BYTES = 1_000
"""A terminal drops the part of a line that is past 1,024 bytes on macOS, or 4,096 on Linux."""


class TerminalInput:
    def __init__(self, receive: Callable[[bytes], None]) -> None:
        """`receive` gets what a program writes to this terminal, as some do with their prompts."""
        self._receive = receive
        self._ours, self.theirs = os.openpty()
        self._unsent = bytearray()
        self._loop = asyncio.get_running_loop()
        _pass_text_unchanged(self.theirs)
        os.set_blocking(self._ours, False)
        self._loop.add_reader(self._ours, self._read)

    @property
    def backed_up(self) -> bool:
        return bool(self._unsent)

    def type(self, text: str) -> None:
        """Empty text is the end of the input, as Ctrl-D is."""
        _, _, _, local_modes, *_ = termios.tcgetattr(self.theirs)
        # In the middle of a line, Ctrl-D hands over what has been typed so far. A program that reads keys needs none.
        between_pieces = END_OF_INPUT if local_modes & termios.ICANON else b""
        lines = text.replace("\r\n", "\n").encode(errors="replace").split(b"\n")
        typed = ENTER.join(between_pieces.join(_pieces(line)) for line in lines)
        self._unsent += typed or END_OF_INPUT
        self._loop.add_writer(self._ours, self._write)

    def close(self) -> None:
        self._read()
        self._loop.remove_reader(self._ours)
        self._loop.remove_writer(self._ours)
        os.close(self._ours)
        os.close(self.theirs)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._receive(os.read(self._ours, READ_BYTES))

    def _write(self) -> None:
        with suppress(BlockingIOError):
            del self._unsent[: os.write(self._ours, self._unsent[:PIECE_BYTES])]
        if not self._unsent:
            self._loop.remove_writer(self._ours)


def _pieces(line: bytes) -> list[bytes]:
    return [line[start : start + PIECE_BYTES] for start in range(0, len(line), PIECE_BYTES)]


def _pass_text_unchanged(terminal: int) -> None:
    """Turns off the echo, and the keys that edit a line, send a signal or pause the output."""
    _, output_modes, control_modes, _, input_speed, output_speed, keys = termios.tcgetattr(terminal)
    keys[termios.VERASE] = keys[termios.VKILL] = os.fpathconf(terminal, "PC_VDISABLE")
    modes = [termios.ICRNL, output_modes, control_modes, termios.ICANON, input_speed, output_speed, keys]
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
