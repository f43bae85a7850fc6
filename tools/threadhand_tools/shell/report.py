"""What the model is told of a command."""

import re

from threadhand_tools.shell.job import Job
from threadhand_tools.tool import Output

_HELD_BY_READ_ONLY = re.compile(
    "read-only file system|EROFS|network is unreachable|connection refused|(?:not|n't) (?:resolve|connect)"
    "|name resolution|EAI_AGAIN",
    re.IGNORECASE,
)
_IN_BACKGROUND = re.compile(r"(?<![&>|<])&(?![&>])")
READ_ONLY_HINT = (
    "[This ran unasked as a read, so it had no network and could write only to $TMPDIR. "
    "If it needs more, run it again with writes=true.]"
)


def report(job: Job, *, process: str = "", reach: str = "") -> Output:
    """The output since the last report, and the job's state. `reach` says how other commands reach a running job."""
    printed = job.transcript.take().rstrip() or "(no output)"
    if job.read_only and _HELD_BY_READ_ONLY.search(printed):
        printed += f"\n{READ_ONLY_HINT}"
    hosts = job.take_report()
    state = f"{state_of(job)} as process {process}. {reach}." if job.running else state_of(job)
    return Output(
        "\n".join(filter(None, [printed, hosts.note, f"[{state}]"])),
        failed=bool(job.stopped or job.code),
        polling=job.running,
        hosts_reached=hosts.reached,
        hosts_refused=hosts.refused,
        exit_code=exit_code_of(job),
        last_line=job.transcript.last_line,
        process=process,
        running=job.running,
    )


def exit_code_of(job: Job) -> int | None:
    """None unless the job's work has ended by itself. The 0 of `pytest &` says nothing of pytest."""
    is_unknown = job.code == 0 and job.left_background and _IN_BACKGROUND.search(job.line)
    return None if job.running or job.stopped or is_unknown else job.code


def state_of(job: Job) -> str:
    if job.stopped and job.pid is None:
        return f"Not started: {job.stopped}"
    if job.stopped:
        return f"Stopped after {job.seconds:.1f} s: {job.stopped}"
    if job.code is None:
        return f"Still running after {job.seconds:.0f} s"
    if job.running:
        return f"Exit code {job.code}, but what it started in the background is still running"
    if exit_code_of(job) is None:
        return f"What it started in the background ended after {job.seconds:.1f} s, with an unknown exit code"
    return f"Exit code {job.code} after {job.seconds:.1f} s"
