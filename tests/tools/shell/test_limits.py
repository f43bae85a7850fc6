import threading

import pytest

from tests.tools.shell.conftest import eventually
from threadhand_tools.shell.resources import limits, watchdog
from threadhand_tools.shell.resources.limits import MB, LowDiskAlarm, ResourceLimits
from threadhand_tools.shell.resources.usage import CommandUsage, folder_bytes

pytestmark = pytest.mark.needs("bwrap")

WAIT = "sleep 100"


def holding(megabytes):
    """A command that fills that much memory, says so, and waits."""
    return f"{{ head -c {megabytes}M /dev/zero; echo held >&2; {WAIT}; }} | tail -n 1"


@pytest.fixture
def small_disk(monkeypatch, tmp_path):
    """A disk of 30 MB that holds the test's folder alone. A real one needs root to mount."""
    monkeypatch.setattr(limits, "free_bytes", lambda folder: 30 * MB - folder_bytes([tmp_path]))


async def still_running(bench, name):
    return "Still running" in (await bench.call("process", id=name, action="read")).text


async def test_memory_is_limited_for_a_threads_commands_together(make, enabled):
    bench, other = (make(name, enabled=enabled, limits=ResourceLimits(memory_mb=60)) for name in "ab")
    first, others = await bench.start(holding(35), until="held"), await other.start(holding(35), until="held")
    output = await bench.run(holding(35))
    assert output.failed
    assert "over 60 MB of memory (sandbox_memory_mb)" in output.text
    assert await still_running(bench, first)
    assert await still_running(other, others)


async def test_of_two_commands_that_one_look_finds_the_newer_goes_even_if_it_is_smaller(make, monkeypatch):
    both_hold, read = threading.Event(), watchdog.command_usage
    monkeypatch.setattr(
        watchdog, "command_usage", lambda *pid, **how: read(*pid, **how) if both_hold.is_set() else CommandUsage()
    )
    bench = make(limits=ResourceLimits(memory_mb=70))
    older, newer = [await bench.start(holding(megabytes), until="held") for megabytes in (45, 30)]
    both_hold.set()
    assert "sandbox_memory_mb" in (await bench.call("process", id=newer, action="wait", timeout=60)).text
    assert await still_running(bench, older)


async def test_a_sleeping_command_is_not_read_again_until_it_runs(make, enabled, monkeypatch):
    readings, read = [], watchdog.command_usage

    def recorded(*pid, **how):
        readings.append(read(*pid, **how))
        return readings[-1]

    monkeypatch.setattr(watchdog, "command_usage", recorded)
    bench = make(enabled=enabled, limits=ResourceLimits(memory_mb=40))
    name = await bench.start(f"echo up; read; {holding(60)}", until="up")
    skipped, is_current = [], CommandUsage.is_current
    monkeypatch.setattr(
        CommandUsage, "is_current", lambda usage: is_current(usage) and not skipped.append(len(readings))
    )
    await eventually(lambda: skipped.count(len(readings)) >= 2)
    text = (await bench.call("process", id=name, action="input", text="go")).text
    assert "sandbox_memory_mb" in text + (await bench.call("process", id=name, action="wait", timeout=60)).text


async def test_files_in_memory_are_bounded_and_count_as_memory(make):
    bench = make(limits=ResourceLimits(memory_mb=40))
    assert "No space left" in (await bench.run("head -c 21M /dev/zero > /dev/shm/a")).text
    assert "No space left" in (await bench.read_only("head -c 21M /dev/zero > $TMPDIR/a")).text
    assert (await bench.run("touch /a || touch /dev/a || touch /etc/a")).failed
    assert "sandbox_memory_mb" in (await bench.run(f"head -c 19M /dev/zero > /dev/shm/a; {holding(25)}")).text


async def test_memory_that_processes_share_counts_once(make):
    bench = make(limits=ResourceLimits(memory_mb=60))
    forks = "import os, time; held = b'x' * 25_000_000; os.fork(); os.fork(); time.sleep(1)"
    assert not (await bench.run(f'/usr/bin/python3 -c "{forks}"')).failed


@pytest.mark.parametrize("start", ["{} &", "(setsid {} &);"], ids=["children", "daemons"])
async def test_the_command_that_starts_too_many_processes_is_ended_with_all_of_them(make, sleeper, start):
    bench = make(limits=ResourceLimits(processes=30))
    server = await bench.start(f"echo up; {WAIT}", until="up")
    output = await bench.run(f"for n in $(seq 30); do {start.format(sleeper)} done; {WAIT}")
    assert "over 30 processes and threads (sandbox_processes)" in output.text
    await eventually(lambda: sleeper.count() == 0)
    assert await still_running(bench, server)


async def test_the_kernel_bounds_processes_between_two_looks(make):
    assert await make(limits=ResourceLimits(processes=30)).printed("ulimit -Hu") == "60"


async def test_the_kernel_kills_a_command_before_the_bot(make):
    assert await make().printed("cat /proc/self/oom_score_adj") == "1000"


async def test_a_thread_over_its_disk_limit_can_only_delete(make, enabled):
    bench, other = (make(name, enabled=enabled, limits=ResourceLimits(workspace_mb=10)) for name in "ab")
    output = await bench.run(f"for file in a ~/b $SCRATCH/c; do head -c 4M /dev/zero > $file; done; {WAIT}")
    assert "over the limit of 10 MB (workspace_max_mb)" in output.text
    assert (await bench.run("echo more >> a")).failed
    await other.printed("echo fine > a")
    assert await bench.printed("rm a ~/b") == "(no output)"
    await bench.printed("echo more >> a")


async def test_a_folder_that_a_command_has_closed_still_counts(make):
    """Only a user without root could miss it, and test_without_root.py runs this as one."""
    bench = make()
    await bench.printed("mkdir closed; head -c 3M /dev/zero > closed/a; chmod 000 closed")
    assert folder_bytes([bench.folders.root]) >= 3 * MB
    await bench.printed("chmod 700 closed")


async def test_a_command_that_ends_before_the_first_look_is_still_counted(make, small_disk, monkeypatch):
    monkeypatch.setattr("threadhand_tools.shell.resources.watchdog.LOOK_SECONDS", 1e9)
    bench = make(limits=ResourceLimits(workspace_mb=10, min_free_disk_mb=0))
    assert (await bench.run("fallocate -l 11M one")).failed
    assert "workspace_max_mb" in (await bench.run("fallocate -l 6M a; fallocate -l 6M b")).text


async def test_the_terminals_own_folder_does_not_count(make, small_disk, tmp_path):
    bench = make(in_place=tmp_path / "mine", limits=ResourceLimits(workspace_mb=5, min_free_disk_mb=0))
    assert await bench.printed("head -c 6M /dev/zero > a") == "(no output)"


@pytest.mark.parametrize("take", ["head -c 1M /dev/zero >", "fallocate -l 2M"])
async def test_a_command_that_fills_the_disk_is_ended_and_none_starts_until_there_is_room(make, small_disk, take):
    alarm = LowDiskAlarm()
    options = {"limits": ResourceLimits(min_free_disk_mb=25), "low_disk_alarm": alarm}
    bench, other = make("a", **options), make("b", **options)
    server = await other.start(f"echo up; {WAIT}", until="up")
    output = await bench.run(f"for n in $(seq 60); do {take} big$n; sleep 0.1; done; {WAIT}")
    assert "went on writing with under 25 MB of the disk free" in output.text
    assert await still_running(other, server)

    assert "min_free_disk_mb (25)" in alarm.take_warning("general")

    for thread in (bench, other):
        assert "Not started: the disk has" in (await thread.run("touch ran")).text
        assert not (thread.folders.root / "ran").exists()
    assert alarm.take_warning("general") == ""

    for path in bench.folders.root.glob("big*"):
        path.unlink()
    await other.run("fallocate -l 10M again")
    assert alarm.take_warning("general")
