"""What a thread's private network shares, keeps apart and holds on to."""

import asyncio
import os
import resource
import socket
import sys

import psutil
import pytest

from tests.tools.network.unprivileged import unprivileged
from threadhand_tools.network import namespace, thread_network
from threadhand_tools.network.probe import probe_network
from threadhand_tools.tool import ToolError

pytestmark = pytest.mark.needs("bwrap", "nsenter", "curl")


def server(text, address="127.0.0.1"):
    """A line that answers every request on port 3000 with `text`."""
    return f"""{sys.executable} -IS -c '
import socket
listener = socket.create_server(("{address}", 3000), family=socket.AF_INET{"6" if ":" in address else ""})
print(flush=True)
while client := listener.accept()[0]:
    client.recv(9999), client.send(b"HTTP/1.0 200 OK\\r\\n\\r\\n{text}"), client.close()'"""


async def test_a_threads_server_answers_its_next_command_and_no_other_threads(make_rig):
    one, two, three = make_rig(), make_rig(), make_rig()
    await one.start(server("one"))
    await two.start(server("two"))
    printed = [(await rig.run("curl -s localhost:3000 || echo nothing"))[0] for rig in (one, two, three)]
    assert printed == ["one", "two", "nothing\n"]


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
async def test_the_bot_connects_to_a_threads_server(rig, address):
    await rig.start(server("inside", address))
    reader, writer = await asyncio.open_connection(sock=await rig.network.connect(3000))
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    assert (await reader.read()).endswith(b"inside")
    writer.close()
    with pytest.raises(ConnectionRefusedError):
        await rig.network.connect(3001)


async def test_the_hosts_loopback_is_out_of_reach_and_there_is_no_other_interface(rig, site):
    name = f"threadhand-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0{name}")
        abstract.listen()
        printed, _ = await rig.run(
            f"curl -s 127.0.0.1:{site.port}; echo $?; curl -s --noproxy '*' 127.0.0.1:{site.port}; echo $?; "
            f"curl -s -m 5 --abstract-unix-socket {name} localhost; echo $?; ip -brief address show up | cut -c-2"
        )
    assert printed.split() == ["7", "7", "7", "lo"]
    assert site.requests == []


async def test_a_command_cannot_change_the_network(rig):
    printed, _ = await rig.run("ip link set lo down; id -u")
    assert "Operation not permitted" in printed
    assert printed.endswith(f"\n{os.getuid()}\n")


async def test_a_listed_port_of_the_hosts_localhost_is_reached_beside_the_threads_own(rig, site):
    await rig.start(server("own"))
    rig.network.allowed_hosts = [f"localhost:{site.port}"]
    printed, report = await rig.run(f"curl -s localhost:3000 localhost:{site.port}/host")
    assert printed.startswith('own{"path": "/host"')
    assert (report.reached, report.refused) == ((f"localhost:{site.port}",), ())


async def test_an_idle_thread_holds_no_process_and_in_time_no_descriptor(rig, monkeypatch):
    def held():
        return set(psutil.Process().children()), psutil.Process().num_fds()

    children, descriptors = held()
    with await rig.join():
        (await rig.network.connect(3128)).close()
        assert held()[0] > children
    async with asyncio.timeout(30):
        while held()[0] - children:
            await asyncio.sleep(0.01)

        monkeypatch.setattr(thread_network, "UNUSED_SECONDS", 0)
        await rig.run("true")
        while held()[1] > descriptors:
            await asyncio.sleep(0.01)
    assert (await rig.run("curl -s http://docs.test"))[1].refused == ("docs.test",)


async def test_the_network_stays_while_a_command_runs(rig, monkeypatch):
    monkeypatch.setattr(thread_network, "UNUSED_SECONDS", 0)
    (await rig.join()).close()
    await rig.start(server("still here"))
    await rig.run("true")
    await asyncio.sleep(0.01)
    assert (await rig.run("curl -s localhost:3000"))[0] == "still here"


async def test_the_usual_limit_on_open_files_is_raised(rig):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1_024, before[1]))
    try:
        await rig.run("true")
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == min(before[1], thread_network.WANTED_OPEN_FILES)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


async def test_a_closed_access_starts_no_command(rig):
    access = await rig.join()
    await rig.network.close()
    with pytest.raises(ToolError, match="stopped before it started"):
        await rig.spawn(access, "true")


@pytest.mark.needs("setpriv")
async def test_the_whole_chain_works_for_this_user_and_for_one_without_root(caplog):
    caplog.set_level("INFO")
    assert await probe_network() == ""
    assert ".invalid" not in caplog.text
    trial = "import asyncio, os, threadhand_tools.network.probe as p\n"
    trial += "print(os.getuid() > 0, [asyncio.run(p.probe_network())])"
    process = await asyncio.create_subprocess_exec(*unprivileged(), sys.executable, "-c", trial, stdout=-1)
    assert (await process.communicate())[0] == b"True ['']\n"


@pytest.mark.parametrize(
    ("broken", "script", "cause"),
    [
        ("nsenter", None, "install the package util-linux"),
        ("bwrap", "echo 'bwrap: No permissions' >&2; exit 1", "(bwrap: No permissions)"),
        ("nsenter", "echo 'nsenter: reassociate failed' >&2; exit 1", "(nsenter: reassociate failed)"),
        ("nsenter", 'shift 4; exec "$@"', "a command reached the host directly"),
    ],
)
async def test_the_probe_names_the_link_that_is_broken(monkeypatch, tmp_path, broken, script, cause):
    stand_in, real = tmp_path / broken, namespace.program
    stand_in.write_text(f"#!/bin/sh\n{script}\n")
    stand_in.chmod(0o755)
    monkeypatch.setattr(namespace, "program", lambda name: script and str(stand_in) if name == broken else real(name))
    problem = await probe_network()
    assert cause in problem
    assert "docs/network.md" in problem
