import random
import re

import pytest

from threadhand_tools.shell.screen import COLUMNS, ROWS, Screen
from threadhand_tools.shell.transcript import Transcript
from threadhand_tools.tool import ToolLimits

SECRET = "a-long-secret-value"
CASES = [
    ("".join(f"\rDownloading {n}/3000" for n in range(1, 3001)) + "\n", "Downloading 3000/3000\n"),
    ("a long line\rshort\n", "shortg line\n"),
    ("a long line\r\x1b[Kshort\n", "short\n"),
    ("a long line\x1b[2K\x1b[1Gshort", "short"),
    ("one\r\ntwo\r\r\n", "one\ntwo\n"),
    ("0123456789\rabcdef\rABCD\rxy\r\r_\n", "_yCDef6789\n"),
    ("ab\ncd 10%\b\b\b99%\b\b\b\b\b\b\b\bC", "ab\nCd 99%"),
    ("wait |\b/\b-\bok", "wait ok"),
    ("a 1%\nb 1%\n\x1b[2A\x1b[2Ka 100%\n\x1b[2Kb 100%\n", "a 100%\nb 100%\n"),
    ("kept\nx\ny\n\x1b[2F\x1b[Jdone", "kept\ndone"),
    ("error\n\x1b[2J\x1b[Hwatching", "error\nwatching"),
    ("\x1b[?25l\x1b[1;38;5;196mred\x1b(B\x1b[m\x1b7\x1b8\x07\x7f\x9b", "red"),
    ("\x1b]0;title\x07\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\\x1bPq#0\x1b\\", "link"),
    ("a\tb 你好\x1b[3Cc\x1b", "a\tb 你好   c"),
]


def drawn(*chunks):
    screen = Screen()
    return "".join(map(screen.feed, chunks)) + screen.flush()


@pytest.mark.parametrize(("printed", "shown"), CASES, ids=range(len(CASES)))
def test_output_is_what_a_terminal_shows_however_it_is_cut(printed, shown):
    assert drawn(printed) == shown
    assert drawn(*printed) == shown


def test_no_control_character_survives():
    chance = random.Random(1)
    pieces = [*"\x1b\x1b[]();?\\\r\n\b\x07\x00\x9bAKJGPm12ab ", "\x1b[", "\x1b[A", "\x1b[2K"]
    for _ in range(2_000):
        printed = "".join(chance.choices(pieces, k=25))
        cut = chance.randrange(len(printed))
        assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", drawn(printed[:cut], printed[cut:]))


@pytest.mark.parametrize("piece", ["x", "x\n", "\x1b[999Cx"])
def test_the_screen_holds_a_bounded_amount(piece):
    screen = Screen()
    final = "".join(screen.feed(piece * 1_000) for _ in range(30))
    assert len(screen.text) <= COLUMNS + 2 * ROWS
    assert (final + screen.flush()).count("x") == 30_000


@pytest.mark.parametrize("printed", [f"{SECRET}\rok", f"{SECRET[:9]}\x1b[31m{SECRET[9:]}"])
def test_neither_a_redraw_nor_a_colour_unmasks_a_secret(tmp_path, printed):
    transcript = Transcript(tmp_path, ToolLimits(), [SECRET])
    transcript.feed(printed.encode())
    live = transcript.newest
    transcript.close()
    assert "secret-value" not in live + transcript.take()


@pytest.mark.parametrize("count", [30, 30_000])
def test_a_cut_is_counted_in_the_saved_file(tmp_path, count):
    transcript = Transcript(tmp_path, ToolLimits(result_lines=20, result_bytes=2_000), [])
    for start in (1, count + 1):
        printed = "".join(f"é{number}\n" for number in range(start, start + count))
        transcript.feed(printed.encode())
        head, notice, tail = re.split(r"\n(\[.*\])\n", transcript.take())
        cut, first, last, lines = (int(each.replace(",", "")) for each in re.findall(r"\d[\d,]*", notice)[:4])
        saved = next(tmp_path.glob("output-*.log")).read_text().splitlines()
        assert (saved[first - 1], saved[last - 1], len(saved)) == (head.split()[-1], tail.split()[0], lines)
        assert cut == len(printed.encode()) - len((head + tail).encode())
    transcript.close()


async def test_redraws_reach_the_model_as_one_line(make):
    assert await make(enabled=False).printed(r"for n in $(seq 3000); do printf '\rstep %s' $n; done") == "step 3000"
