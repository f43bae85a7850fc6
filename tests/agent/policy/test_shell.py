"""The parser against bash itself, which can run nothing here but two programs that record their arguments."""

import os
import random
import shutil
import subprocess

import pytest

from tests.agent.policy.calls import command
from threadhand.policy.rules import Rule
from threadhand.policy.shell.parsing import parse

WORDS = ["aa", "bb", "x", "-o", "'x y'", '"x y"', "\\x", "a\\a", '"bb"', "''", "a=b", "{}", "é", '"\\$x"', "x#"]
JOINS = [" ", " ", " ", " ", " ; aa ", " && bb ", " | aa ", "\naa ", ";bb ", " 2>&1 ", " \\\n"]
NOISE = [*"'\"\\`$(){}#;|&<>*~=!\n\t\r ", "$(", "\\\n", "<<E\n", "\nE\n", "$x", "$(bb x)", "`bb x`", "<<<", "${", "\\ "]
RECORDER = '#!/bin/sh\nprintf "%s\\0" "${0##*/}" "$@" > "$RECORDS/$$"\n'


def lines(seed, count):
    dice = random.Random(seed)
    for _ in range(count):
        parts = [dice.choice(["aa", "bb"])]
        for _ in range(dice.randint(1, 5)):
            parts += [dice.choice(JOINS), dice.choice(WORDS)]
        for _ in range(dice.randint(0, 3)):
            parts.insert(dice.randint(0, len(parts)), dice.choice(NOISE))
        yield "".join(parts)


@pytest.fixture
def bash(tmp_path):
    programs, records, work = (tmp_path / name for name in ("programs", "records", "work"))
    for folder in (programs, records, work):
        folder.mkdir()
    for name in ("aa", "bb"):
        (programs / name).write_text(RECORDER)
        (programs / name).chmod(0o755)

    def run(line):
        """The commands that ran, and the files that were made."""
        environment = {"PATH": str(programs), "RECORDS": str(records), "HOME": str(work / "home")}
        shell = [shutil.which("bash"), "--norc", "-c", line]
        subprocess.run(shell, cwd=work, env=environment, input=b"", capture_output=True)
        ran = {tuple(os.fsdecode(record.read_bytes()).split("\0")[:-1]) for record in records.iterdir()}
        made = list(work.iterdir())
        for file in (*made, *records.iterdir()):
            file.unlink()
        return ran, made

    return run


@pytest.mark.needs("bash")
def test_a_plain_line_runs_only_the_words_that_were_read_and_writes_nothing(bash):
    plain = [(line, script) for line in lines(1, 1_000) if (script := parse(line)).plain]
    assert len(plain) > 200
    seen = 0
    for line, script in plain:
        ran, made = bash(line)
        assert ran <= {tuple(word.text for word in words) for words in script.commands}, line
        assert not made, line
        seen += len(ran)
    assert seen > 200


@pytest.mark.needs("bash")
def test_what_a_deny_rule_lets_through_never_runs_the_denied_command(bash):
    rule = Rule("deny", command="bb x")
    allowed = [line for line in lines(2, 1_000) if command(line, rule, mode="auto").action == "allow"]
    assert len(allowed) > 200
    for line in allowed:
        assert ("bb", "x") not in {words[:2] for words in bash(line)[0]}, line


@pytest.mark.parametrize("line", ["aa x\\ \\\ny", "aa | aa -o | aa ${{} bb"])
def test_lines_that_the_grammar_misreads_are_not_trusted(line):
    assert parse(line).opaque


def test_noise_never_breaks_the_policy():
    dice = random.Random(3)
    special = "env sh -c eval find -exec xargs -I cd git rm python -m uv run \0 \ud800 .[ /"
    pieces = [*NOISE, *WORDS, *special.split()]
    rules = [Rule("allow", command="aa", path="x"), Rule("ask", command="git push"), Rule("deny", path="a/**/b")]
    for _ in range(2_000):
        line = dice.choice(["", " "]).join(dice.choices(pieces, k=dice.randint(1, 12)))
        assert command(line, *rules).action != "allow" or parse(line).plain, line
