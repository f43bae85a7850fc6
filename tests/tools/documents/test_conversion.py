"""The converter's process: its limits, its lanes and its end."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import psutil
import pytest

from tests.tools.documents.making import pdf, text_at, workbook
from threadhand_tools.documents import conversion, document
from threadhand_tools.tool import ToolError


def converters():
    running = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in running if "documents.converter" in " ".join(child.cmdline())]


def long_workbook(word):
    """Its text is more than the pipe from a converter holds."""
    return workbook({"S": [[word, n, "x" * 40] for n in range(1, 8_001)]})


@asynccontextmanager
async def long_lane_full():
    """A conversion keeps its place until its batches are taken."""
    async with AsyncExitStack() as stack:
        for _ in range(conversion.MAX_AT_ONCE):
            await anext(await stack.enter_async_context(aclosing(conversion.convert("office", long_workbook("held")))))
        yield


async def test_a_small_conversion_does_not_wait_for_long_ones(read):
    async with long_lane_full():
        assert (await read("f.pdf", pdf(text_at(50, 700, "Not held up")))).lines[1] == "Not held up"
    assert converters() == []


async def test_a_conversion_that_outlasts_its_trial_goes_on_without_a_gap_or_a_repeat(monkeypatch):
    run = conversion._run

    async def trial_of_one_batch(arguments, data):
        async with aclosing(run(arguments, data)) as batches:
            async for batch in batches:
                yield batch
                if float(arguments[1]):
                    raise conversion._TrialOver

    monkeypatch.setattr(conversion, "_run", trial_of_one_batch)
    monkeypatch.setattr(conversion, "TRIAL_SECONDS", 30)
    async with long_lane_full():
        batches = conversion.convert("office", long_workbook("tried"))
        parts = (await anext(batches)).parts
    parts += [part async for batch in batches for part in batch.parts]
    rows = "\n".join(part.text for part in parts).splitlines()[2:]
    assert [row.split(" | ")[2] for row in rows] == [str(n) for n in range(1, 8_001)]


async def test_a_trial_ends_when_its_time_is_used_up():
    with pytest.raises(conversion._TrialOver):
        async for _ in conversion._run(["office", "0.001"], long_workbook("cut short")):
            pass


async def test_the_start_is_read_before_the_end_is_converted_and_a_crash_then_is_told(desk, monkeypatch):
    parse = conversion._parse

    def kill_after_first_batch(line):
        for each in converters():
            os.kill(each.pid, signal.SIGKILL)
        return parse(line)

    monkeypatch.setattr(conversion, "_parse", kill_after_first_batch)
    (desk.root / "f.xlsx").write_bytes(workbook({"S": [[n, "x" * 400] for n in range(1, 30_001)]}))
    assert "| 1 | 1 | x" in await desk.text("read_file", path="f.xlsx")
    with pytest.raises(ToolError, match=r"Only its first [\d,]+ lines can be read: it could not be converted"):
        await desk.text("read_file", path="f.xlsx", offset=30_000)


async def test_stopping_a_call_ends_its_converter_and_the_next_call_starts_anew(read, monkeypatch):
    started, spawn = asyncio.Event(), asyncio.create_subprocess_exec

    async def spawn_paused(*arguments, **options):
        process = await spawn(*arguments, **options)
        os.kill(process.pid, signal.SIGSTOP)
        started.set()
        return process

    data = pdf(text_at(50, 700, "Stopped once"))
    with monkeypatch.context() as patch:
        patch.setattr(asyncio, "create_subprocess_exec", spawn_paused)
        call = asyncio.create_task(read("f.pdf", data))
        await started.wait()
        call.cancel()
        await asyncio.wait([call])
    assert call.cancelled() and converters() == []
    assert (await read("f.pdf", data)).lines[1] == "Stopped once"


async def test_size_and_time_are_limited_and_no_converter_is_left(read, monkeypatch):
    data = pdf(text_at(50, 700, "Too late"))
    monkeypatch.setattr(conversion, "MAX_SECONDS", 0)
    with pytest.raises(ToolError, match="took over 0 s"):
        await read("f.pdf", data)
    assert converters() == []
    monkeypatch.setattr(document, "MAX_BYTES", 500)
    with pytest.raises(ToolError, match="over the limit of 500 bytes"):
        await read("f.pdf", data)


@pytest.mark.parametrize(
    ("attempt", "problem"),
    [
        ("socket.socket()", "could not be converted (OSError)"),
        ("open(sys.executable, 'rb')", "could not be converted (OSError)"),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (9, 9))", "could not be converted (ValueError)"),
        ("bytearray(2 << 30)", "needs more than the limit of 1 GiB"),
        ("yield converter.Part('x' * 20_000_001)", "has more text than the limit of 20,000,000 characters"),
    ],
)
async def test_a_reader_has_no_network_no_files_and_limited_memory(attempt, problem):
    program = f"""
import resource, socket, sys, types
from threadhand_tools.documents import converter
def read(data):
    {attempt}
    yield converter.Part("It worked.")
sys.modules["threadhand_tools.documents.formats.trial"] = types.SimpleNamespace(read=read)
converter.main("trial", "0")
"""
    done = await asyncio.to_thread(subprocess.run, [sys.executable, "-c", program], input=b"", capture_output=True)
    assert json.loads(done.stdout)["problem"].startswith(problem)
