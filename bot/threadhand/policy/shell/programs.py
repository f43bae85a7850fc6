"""Programs that run other programs."""
# ruff: noqa: SIM905

import re
from collections.abc import Iterator, Sequence

from threadhand.policy.shell.parsing import Command, Script, Word, parse

_SHELLS = frozenset("sh bash dash zsh ksh mksh rbash ash csh tcsh fish nu su script".split())
_INTERPRETER = re.compile(
    r"(i?python|pypy|node|nodejs|deno|bun|tsx|ts-node|ruby|irb|perl|php|lua|luajit|r|rscript|julia|java|jshell|groovy"
    r"|elixir|tclsh|expect|pwsh|powershell|osascript)([\d.]+t?)?(\.exe)?"
)
_SCRIPTABLE = frozenset("awk gawk mawk nawk sed find eval vi vim nvim emacs gdb tmux screen sqlite3 psql mysql".split())
_REDEFINING = frozenset("source . alias trap hash enable shopt let mapfile readarray fc parallel".split())
_WRAPPERS = frozenset(
    """sudo doas env command builtin exec time timeout nice ionice nohup setsid stdbuf xargs watch strace ltrace
    busybox unshare nsenter bwrap npx pnpx bunx uvx corepack xvfb-run""".split()
)
_WRAPPERS_WITH_OPERAND = frozenset("ssh flock chroot taskset runuser".split())
_RUNNERS = frozenset(
    [(tool, "run") for tool in ("uv", "poetry", "pipenv", "pipx", "pdm", "hatch", "conda")]
    + [(tool, verb) for tool in ("npm", "pnpm", "yarn", "bundle") for verb in ("exec", "dlx", "x")]
    + [("git", "foreach")]
)
_UNKNOWN = Word("", literal=False)


def program(command: Command) -> str:
    return command[0].text.rpartition("/")[2].lower()


def arguments(command: Command) -> list[str]:
    return [word.text for word in command[1:]]


def has_flag(words: Sequence[str], *flags: str) -> bool:
    """Finds `-f` in `-rf`, and `--force` in `--force=x` or cut short as `--forc`."""
    names = [word.partition("=")[0] for word in words if word.startswith("-")]
    letters = "".join(name for name in names if not name.startswith("--"))
    long = [name for name in names if name.startswith("--") and len(name) > 2]
    return any(
        flag[1] in letters if len(flag) == 2 else flag in names or any(map(flag.startswith, long)) for flag in flags
    )


def runs_anything(command: Command) -> bool:
    name = program(command)
    known = (_SHELLS, _SCRIPTABLE, _REDEFINING, _WRAPPERS, _WRAPPERS_WITH_OPERAND)
    is_runner = any((name, word) in _RUNNERS for word in arguments(command))
    return is_runner or any(name in names for names in known) or _INTERPRETER.fullmatch(name) is not None


def see_through(script: Script, size: int) -> Script:
    """Adds what wrappers, `sh -c` and `find -exec` run. Work is bounded by a multiple of the line's `size`."""
    seen = Script([], [*script.reads], [*script.writes], plain=script.plain, opaque=script.opaque)
    pending, budget = script.commands[::-1], 4 * size + 2_000
    while pending:
        command = pending.pop()
        seen.commands.append(command)
        for inner in _inner(command) if command[0].literal else [None]:
            budget -= len(inner or "")
            if inner is None or budget < 0:
                seen.opaque = True
                break
            if isinstance(inner, str):
                nested = parse(inner)
                pending += nested.commands[::-1]
                seen.reads += nested.reads
                seen.writes += nested.writes
                seen.opaque |= nested.opaque
            elif inner:
                pending.append(inner)
    return seen


def _inner(command: Command) -> Iterator[Command | str | None]:
    """Commands and shell lines that it may run. None, last: something that cannot be known."""
    name, rest, words = program(command), command[1:], arguments(command)
    if name in _SHELLS or name == "eval":
        yield from _shell_lines(name, command)
    elif name in _WRAPPERS or name in _WRAPPERS_WITH_OPERAND:
        yield from _wrapped(name, (*rest, _UNKNOWN) if name == "xargs" else rest)
    elif verbs := [index for index, word in enumerate(words) if (name, word) in _RUNNERS]:
        yield from _wrapped(name, rest[verbs[0] + 1 :])
    elif name == "uv" and words[:1] == ["pip"]:
        yield rest
    elif name == "find":
        starts = (index for index, word in enumerate(words) if word in ("-exec", "-execdir", "-ok", "-okdir"))
        yield from (tuple(_UNKNOWN if word.text == "{}" else word for word in rest[start + 1 :]) for start in starts)
    elif _INTERPRETER.fullmatch(name):
        if words[:1] == ["-m"]:
            yield rest[1:]
        elif not words or words[0] == "eval" or (words[0].startswith("-") and words != ["--version"]):
            yield None
    elif _hides_commands(name, words):
        yield None


def _shell_lines(name: str, command: Command) -> Iterator[str | None]:
    words = arguments(command)
    if name == "eval":
        yield " ".join(words)
    elif has_flag(words, "-c", "--command"):
        yield from (word for word in words if not word.startswith("-"))
    is_inline = name == "eval" or has_flag(words[:1], "-c")
    # find and xargs put a name in the place of {}.
    if not is_inline or any(not word.literal or "{}" in word.text for word in command):
        yield None


def _hides_commands(name: str, words: list[str]) -> bool:
    if name == "git":
        runs = ("rebase" in words and has_flag(words, "-x", "--exec")) or {"bisect", "run"} <= {*words}
        return runs or any(word.startswith("alias.") for word in words)
    return name in _REDEFINING or (name.endswith("awk") and any("system" in word or "|" in word for word in words))


def _wrapped(name: str, rest: Command) -> Iterator[Command | str | None]:
    """A word after an option may be that option's value or the command, so both are tried."""
    may_be_value = False
    operands = int(name in _WRAPPERS_WITH_OPERAND)
    for index, word in enumerate(rest):
        if word.literal and re.match(r"-|\w+=|[\d.]+[smhd]?$", word.text):
            may_be_value = word.text.startswith("-")
            if may_be_value and (" " in word.text or (name, word.text[:2]) in (("env", "-S"), ("xargs", "-I"))):
                yield from _wrapped("", rest[index + 1 : index + 50])
                yield None
            continue
        yield " ".join(word.text for word in rest[index:]) if " " in word.text else rest[index:]
        if not word.literal:
            yield None
        if not may_be_value and (operands := operands - 1) < 0:
            return
        may_be_value = False
