"""The bash script that runs a shell line inside the sandbox."""

import itertools
import re
from collections.abc import Sequence

from threadhand_tools.sandbox.sandbox import Sandbox
from threadhand_tools.shell.child import bash
from threadhand_tools.shell.resources.limits import kernel_limits

# Whatever the line leaves running inherits the pipe to `cat`, which keeps the sandbox up for `server &`.
_RUN = '{{ "$0" --norc -c "$1" {code_pipe}>&- {keep_open}>&1 >&2; echo $? >&{code_pipe}; }} | cat'

# `git status` runs unasked, so it must not start a program that a project's files name. Those files can pose as a bare
# repository, settings and all. A function leaves git as it is for the test suites and package managers that call it.
_CAUTIOUS_GIT = 'git() { command git -c safe.bareRepository=explicit -c core.fsmonitor=false "$@"; }; '

# `pytest | tail` must not pass for a success. `set -o pipefail` would change what runs, as in `git log | head && ls`,
# so a trap changes only the exit code. 141 is SIGPIPE: the reader had seen enough, as in `yes | head`.
# `_piped` takes a pipeline's exit codes, and then `$_`, which its own call would otherwise overwrite.
_PIPE_FAILURES = (
    "_piped() { while [ $# -gt 2 ]; do case $1 in 0|141) ;; *) _failed=$1 ;; esac; shift; done; }; "
    """trap '{ _codes=($? "${PIPESTATUS[@]}"); _piped "${_codes[@]:1}" "$_"; """
    """[ "$_codes" != 0 ] || exit "${_failed-0}"; } 2>/dev/null' EXIT; """
)
# In a chain of `&&` alone, every pipeline counts. Elsewhere only the last does, as only the last command would.
_EVERY_PIPELINE = """trap '{ _piped "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG; """
# Nor must `pytest; echo done`. A closing `echo` passes on the failure before it, unless `||` or `if` dealt with that.
_BEFORE_THE_ECHO = (
    '_before() { case $2 in echo*|printf*) [ $1 != 0 ] || _piped "${@:3}" ;; *) _failed=0 ;; esac; }; '
    """trap '{ _piped $? 0 "$_"; } 2>/dev/null' ERR; """
    """trap '{ _before $? "$BASH_COMMAND" "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG; """
)
_ENDS_WITH_ECHO = re.compile(r"[;\n][ \t]*(?:echo|printf)\b[^;\n|]*\Z")
_MORE_THAN_A_CHAIN = re.compile(r"[;\n]|\|\|")


def script_argv(line: str, sandbox: Sandbox, code_pipe: int, *, pass_fds: Sequence[int]) -> list[str]:
    """The line's exit code is written to `code_pipe`, since what the line starts in the background may outlast it."""
    limits = kernel_limits(processes=_max_processes(sandbox), file_bytes=_max_file_bytes(sandbox))
    keep_open = next(number for number in itertools.count(9) if number not in pass_fds)
    script = f"{{ {limits}; }} 2>/dev/null; {_RUN.format(code_pipe=code_pipe, keep_open=keep_open)}"
    return [bash(), "--norc", "-c", script, bash(), _CAUTIOUS_GIT + _failure_traps(line) + line]


def _failure_traps(line: str) -> str:
    if _ENDS_WITH_ECHO.search(line.strip()):
        return _PIPE_FAILURES + _BEFORE_THE_ECHO
    if "|" not in line.replace("||", ""):
        return ""
    return _PIPE_FAILURES + ("" if _MORE_THAN_A_CHAIN.search(line.strip()) else _EVERY_PIPELINE)


def _max_processes(sandbox: Sandbox) -> int | None:
    """The kernel's limit is above the thread's, so that the watchdog still sees that one passed and can say so."""
    return 2 * sandbox.limits.processes if sandbox.enabled else None


def _max_file_bytes(sandbox: Sandbox) -> int | None:
    """A thread that is over its limit can delete files, and cannot add to any."""
    if sandbox.disk.over_limit:
        return 0
    return sandbox.disk.max_bytes if sandbox.disk.counts_workspace else None
