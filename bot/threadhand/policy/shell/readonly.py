"""Commands that are meant only to read.

This list decides whether a command may run unasked. It is the sandbox that then keeps the command from writing or
connecting, since a planted setting or program can make `git log` do anything.
"""
# ruff: noqa: SIM905

from threadhand.policy.shell.parsing import Command
from threadhand.policy.shell.programs import arguments, has_flag

OPENS_NO_FILE = frozenset("basename cd dirname echo false id pwd seq tr true uname which whoami".split())
READS_FILES = frozenset("cat cmp comm cut df diff du grep head ls md5sum nl realpath sha256sum stat wc".split())
UNSAFE_FLAGS = {
    "file": ("-C", "--compile"),
    "rg": ("--pre", "--hostname-bin", "-z", "--search-zip"),
    "sort": ("-o", "--output", "--compress-program", "-T", "--temporary-directory"),
    "tail": ("-f", "-F", "--follow"),
    "tree": ("-o", "-R"),
}
GIT_READS = frozenset("blame diff grep log ls-files ls-tree rev-parse shortlog show status".split())
_GIT_UNSAFE = ("--output", "--ext-diff", "--textconv", "-O", "--open-files-in-pager", "--show-signature", "--help")
_GIT_LISTINGS = frozenset("-a -r -v -vv -l --all --list --remotes --verbose --show-current".split())
_VERSION_FLAGS = {
    **dict.fromkeys(("node", "npm", "pnpm", "yarn", "bun", "mvn", "gradle", "ruby", "php", "perl"), "-v"),
    **dict.fromkeys(("python", "python3", "pip", "pip3", "uv", "cargo", "rustc"), "-V"),
    **dict.fromkeys(("java", "javac"), "-version"),
    "go": "version",
}
_FIND_UNSAFE = ("-exec", "-ok", "-delete", "-fprint", "-fls")


def only_reads(command: Command) -> bool:
    """The name must be bare: `./ls` is the workspace's own program."""
    name, words = command[0].text, arguments(command)
    match name:
        case "git":
            return _git_only_reads(words[1:] if words[:1] == ["--no-pager"] else words)
        case "find":
            return not any(word.startswith(_FIND_UNSAFE) for word in words)
        case "sed":
            return len(words) > 1 and words[0] == "-n" and _prints_lines(words[1]) and _no_options(words[2:])
        case "uniq":
            return all(word.startswith("-") and word not in ("-", "--") for word in words)
        case _ if name in UNSAFE_FLAGS:
            return not has_unsafe_flag(command)
    return name in OPENS_NO_FILE or name in READS_FILES


def asks_for_version(command: Command) -> bool:
    name = command[0].text
    return "/" not in name and arguments(command) in (["--version"], [_VERSION_FLAGS.get(name)])


def has_unsafe_flag(command: Command) -> bool:
    """A reader that is made to write or to run something. Allowing `rg` does not allow `rg --pre`."""
    name, words = command[0].text, arguments(command)
    if name == "git":
        return bool(words) and words[0] in GIT_READS and has_flag(words, *_GIT_UNSAFE)
    return has_flag(words, *UNSAFE_FLAGS.get(name, ()))


def _git_only_reads(words: list[str]) -> bool:
    if words and words[0] in ("branch", "tag", "remote"):
        return _GIT_LISTINGS.issuperset(words[1:])
    return bool(words) and words[0] in GIT_READS and not has_flag(words, *_GIT_UNSAFE)


def _prints_lines(script: str) -> bool:
    return script.endswith("p") and all(end.isdecimal() or end == "$" for end in script[:-1].split(","))


def _no_options(words: list[str]) -> bool:
    return not any(word.startswith("-") for word in words)
