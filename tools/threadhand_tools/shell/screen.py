"""Turns a program's output into the text that a terminal would show in the end."""

import re

ROWS = 100
"""How far up a program can move the cursor to redraw. Rows above that are final."""
COLUMNS = 10_000
"""A longer row is final, which bounds the cost of a redraw."""
MAX_JUMP = 200
MAX_SEQUENCE = 4_096

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOVE = re.compile(r"(\r+|\x08+|\x1b\[\d{0,4}[A-GJK])")
# Every control sequence and character but a move, a tab and a line feed. The forms are those of ECMA-48.
_IGNORED = re.compile(
    r"\x1b(?!\[\d{0,4}[A-GJK])(?:"
    r"\[[0-?]*[ -/]*[@-~]"  # Colours and modes.
    rf"|[\]PX^_][^\x07\x1b]{{0,{MAX_SEQUENCE}}}(?:\x07|\x1b\\)"  # Titles, links and images.
    r"|[ -/]*[0-~]"  # Character sets and the like.
    r")?"
    r"|[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]"
)
_REDRAWS = re.compile(r"\r(?:[^\r\n\x08\x1b]*+\r){2,}+")
"""A progress bar: texts that are each written over the one before."""
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)\Z")


def _overlaid(redraws: re.Match[str]) -> str:
    """One redraw that leaves the row as all of them would."""
    row = ""
    for text in redraws[0].split("\r"):
        row = text + row[len(text) :]
    return f"\r{row}\r"


class Screen:
    def __init__(self) -> None:
        self._rows = [""]
        self._row = self._column = 0
        self._unfinished = ""
        """The start of a control sequence whose end has not arrived."""

    @property
    def text(self) -> str:
        """The rows that a redraw can still change."""
        return "\n".join(self._rows)

    def feed(self, text: str) -> str:
        """Returns the text that has become final."""
        text, self._unfinished = self._unfinished + text, ""
        if not _CONTROL.search(text):  # Most output has none, and the patterns below are much slower.
            return self._write(text)
        if unfinished := _UNFINISHED.search(text, max(0, len(text) - MAX_SEQUENCE)):
            text, self._unfinished = text[: unfinished.start()], unfinished[0]
        final = []
        text = _REDRAWS.sub(_overlaid, _IGNORED.sub("", text).replace("\r\n", "\n"))
        # The split gives text and moves in turn.
        for index, part in enumerate(_MOVE.split(text)):
            if index % 2:
                self._move(part)
            elif part:
                final.append(self._write(part))
        return "".join(final)

    def flush(self) -> str:
        """Returns all that is left, and starts an empty screen."""
        text = self.text
        self._rows, self._row, self._column = [""], 0, 0
        return text

    def _write(self, text: str) -> str:
        line, line_feed, text = text.partition("\n")
        self._overwrite(line)
        while line_feed and self._row + 1 < len(self._rows):
            self._row, self._column = self._row + 1, 0
            line, line_feed, text = text.partition("\n")
            self._overwrite(line)
        if line_feed:
            # The first new row may hold many lines, but it scrolls off at once.
            self._rows += text.rsplit("\n", ROWS)
            self._row, self._column = len(self._rows) - 1, len(self._rows[-1])
        return self.flush() if self._column > COLUMNS else self._scroll()

    def _overwrite(self, text: str) -> None:
        if text:
            row, start = self._rows[self._row], self._column
            self._column += len(text)
            self._rows[self._row] = row[:start].ljust(start) + text + row[self._column :]

    def _scroll(self) -> str:
        gone = self._rows[:-ROWS]
        del self._rows[:-ROWS]
        self._row -= len(gone)
        return "".join(f"{row}\n" for row in gone)

    def _move(self, sequence: str) -> None:
        if sequence[0] == "\r":
            self._column = 0
            return
        if sequence[0] == "\b":
            self._column = max(0, self._column - len(sequence))
            return
        letter, number = sequence[-1], int(sequence[2:-1] or 0)
        steps = min(number or 1, MAX_JUMP)
        match letter:
            case "A" | "F":
                self._row = max(0, self._row - steps)
            case "B" | "E":
                self._row = min(len(self._rows) - 1, self._row + steps)
            case "C":
                self._column = min(COLUMNS, self._column + steps)
            case "D":
                self._column = max(0, self._column - steps)
            case "G":
                self._column = steps - 1
            case "K":
                self._erase_in_row(number)
            # Erasing the whole screen is ignored: a person would have seen the errors that a watcher clears away.
            case "J" if number == 0:
                self._erase_in_row(0)
                del self._rows[self._row + 1 :]
        if letter in "EF":
            self._column = 0

    def _erase_in_row(self, part: int) -> None:
        """`part` is 0 for the end of the row, 1 for its start, and 2 for all of it."""
        row = self._rows[self._row]
        if part == 0:
            row = row[: self._column]
        elif part == 1 and (rest := row[self._column + 1 :]):
            row = rest.rjust(len(row))
        else:
            row = ""
        self._rows[self._row] = row
