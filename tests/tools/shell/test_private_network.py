import asyncio
import socket
from ipaddress import ip_network

import psutil
import pytest

from tests.tools.contexts import call_context
from tests.tools.network.servers import Site, certificate, raw_server
from threadhand_tools.network import namespace
from threadhand_tools.network.thread_network import ThreadNetwork
from threadhand_tools.shell.child import child
from threadhand_tools.shell.job import Job
from threadhand_tools.shell.transcript import Transcript
from threadhand_tools.tool import ToolError, ToolLimits

pytestmark = pytest.mark.needs("bwrap", "nsenter", "curl")


@pytest.fixture
async def site():
    """The host of a web server on the test's loopback."""

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\nConnection: close\r\n\r\nserved\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield f"site.test:{server.sockets[0].getsockname()[1]}"


@pytest.fixture
def private(make):
    async def lookup(name):
        return ["127.0.0.1"]

    def private(name="a", allowed_hosts=(), **options):
        network = ThreadNetwork(allowed_hosts=allowed_hosts, private_networks=[ip_network("127.0.0.1")], lookup=lookup)
        return make(name, private_network=network, **options)

    return private


async def test_a_refused_host_is_named_and_can_be_asked_for_one_command_at_a_time(private, site):
    bench, fetch = private(), f"curl -fsS http://{site}/"
    refused = await bench.run(fetch)
    assert f'hosts=["{site}"]' in refused.text
    assert (refused.failed, refused.hosts_reached, refused.hosts_refused) == (True, (), (site,))

    allowed = await bench.run(fetch, hosts=[site])
    assert allowed.text.startswith("served\n[Exit code 0")
    assert (allowed.hosts_reached, allowed.hosts_refused) == ((site,), ())

    assert (await bench.run(fetch)).hosts_refused == (site,)
    assert (await private("b", allowed_hosts=[site]).run(fetch)).hosts_reached == (site,)


async def test_a_background_process_keeps_its_hosts_and_lends_them_to_no_other_command(private, site):
    bench, fetch = private(), f"curl -fsS http://{site}/"
    name = await bench.start(f"echo ready; read; {fetch}", until="ready", hosts=[site])
    assert (await bench.run(fetch)).hosts_refused == (site,)
    outputs = [await bench.call("process", id=name, action=action, text="go") for action in ("input", "wait")]
    assert [host for output in outputs for host in output.hosts_reached] == [site]


async def test_a_server_is_reached_by_its_own_thread_alone_and_two_threads_use_one_port(private, site):
    a, b = private("a"), private("b")
    fetch = "curl -fsS http://localhost:$PORT/page"
    for bench, text in ((a, "of a"), (b, "of b")):
        assert (await bench.run(fetch)).failed
        (bench.folders.root / "page").write_text(text)
        await bench.start("/usr/bin/python3 -m http.server -b 127.0.0.1 $PORT", until="Serving")
    assert [await bench.printed(f"echo $PORT; {fetch}") for bench in (a, b)] == ["3000\nof a", "3000\nof b"]
    assert (await a.read_only(fetch)).failed
    assert (await a.run(f"echo > /dev/tcp/127.0.0.1/{site.partition(':')[2]}")).failed


async def test_a_setup_command_and_an_mcp_server_reach_the_allowed_hosts_and_no_others(private, site):
    bench = private(allowed_hosts=[site])
    line = f"curl -fsS http://{site}/ http://other.{site}/"
    transcript = Transcript(bench.folders.scratch, ToolLimits(), ())
    job = Job(line, bench.sandbox, bench.folders.root, {}, transcript, read_only=False, cover=())
    await job.ended()
    report = job.take_report()
    assert (report.reached, report.refused) == ((site,), (f"other.{site}",))

    async with bench.sandbox.server_command(line.split(), cwd=bench.folders.root) as command, child(command) as server:
        printed, complaint = await server.communicate()
    assert printed == b"served\n"
    assert b"403" in complaint


async def test_the_hosts_own_proxy_does_not_displace_the_threads(private):
    company = "http://company-proxy.test:8080"
    bench = private(environ={"ALL_PROXY": company, "PIP_PROXY": company}, env={"npm_config_https_proxy": company})
    assert "company-proxy" not in await bench.printed("env")


async def test_an_idle_thread_holds_no_process(private, site):
    before = psutil.Process().children(recursive=True)
    await private().run(f"curl -fsS http://{site}/", hosts=[site])
    assert set(psutil.Process().children(recursive=True)) <= set(before)


async def test_hosts_are_checked_and_normalised_before_the_card(private, make):
    plan = await private().plan("run_shell", command="ls", hosts=["Example.TEST.", "example.test", "*.a.test:8443"])
    assert plan.preview.hosts == ("example.test", "*.a.test:8443")
    assert plan.run_read_only is None
    with pytest.raises(ToolError, match="no scheme"):
        await private().plan("run_shell", command="ls", hosts=["https://example.test/"])
    with pytest.raises(ToolError, match="network off"):
        await make(network=False).plan("run_shell", command="ls", hosts=["example.test"])
    assert (await make().plan("run_shell", command="ls", hosts=["example.test"])).preview.hosts == ()


async def test_no_card_is_raised_for_a_host_that_no_approval_could_open(make):
    closed, opened = (
        make(private_network=ThreadNetwork(private_networks=ranges)) for ranges in ([], [ip_network("127.0.0.1")])
    )
    own_server = {"command": "make", "hosts": ["localhost:3000"]}
    assert (await closed.plan("run_shell", **own_server)).preview.hosts == ()
    assert (await opened.plan("run_shell", **own_server)).preview.hosts == ("localhost:3000",)
    with pytest.raises(ToolError, match="only the operator can open"):
        await closed.plan("run_shell", command="make", hosts=["127.0.0.2:5432"])


async def test_the_model_is_offered_hosts_only_where_they_can_be_asked_for(private, make):
    offered = ["hosts" in bench.shell.tools()[0].parameters["properties"] for bench in (private(), make())]
    assert offered == [True, False]


async def test_another_tools_program_gets_its_descriptors_and_no_guarded_file(private):
    bench = private()
    await bench.printed("git init -q; mkdir keys; echo sesame | tee keys/a .env .git/old; echo open > page")
    context = call_context(guarded_paths=("keys", ".env"), may_read=lambda path: path not in ("keys", ".env"))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = ["bash", "-c", f"cat page keys/a .env .git/old >&{theirs.fileno()}"]
        await bench.shell.run_program(argv, context, seconds=60, pass_fds=[theirs.fileno()])
        assert ours.recv(100) == b"open\n"
    assert "took over" in (await bench.shell.run_program(["sleep", "60"], call_context(), seconds=0.1)).text
    assert not bench.shell.busy


IGNORES_THE_PROXY = "curl -fsS --noproxy '*'"


async def test_a_program_that_ignores_the_proxy_variables_meets_the_same_rules(private, tmp_path):
    context, authority = certificate(tmp_path, "docs.test")
    async with Site(tls=context) as secure:
        host = f"docs.test:{secure.port}"
        bench = private(allowed_hosts=[host], environ={"SSL_CERT_FILE": str(authority)})
        # Without its environment, curl finds the proxy's authority in the system's own file.
        output = await bench.run(f"env -i {IGNORES_THE_PROXY} https://{host}/a")
        assert (output.failed, output.hosts_reached) == (False, (host,)), output.text
        send = f"{IGNORES_THE_PROXY} -d a https://{host}/b"
        assert "downloads only" in (await bench.run(send)).text
        assert not (await bench.run(send, hosts=[host])).failed
        assert [request.path for request in secure.requests] == ["/a", "/b"]
    refused = await bench.run(f"{IGNORES_THE_PROXY} https://other.test")
    assert "Could not resolve" in refused.text and 'hosts=["other.test"]' in refused.text


async def test_an_approved_host_carries_any_protocol(private):
    async def greet(reader, writer):
        writer.write(b"the server speaks first\n")

    async with raw_server(greet) as port:
        output = await private().run(f"cat </dev/tcp/database.test/{port}", hosts=[f"database.test:{port}"])
    assert output.text.startswith("the server speaks first")


@pytest.mark.parametrize("broken", [None, "echo 'nsenter: reassociate failed' >&2; exit 1"])
async def test_where_no_private_network_starts_commands_have_none(private, site, monkeypatch, tmp_path, caplog, broken):
    stand_in, real = tmp_path / "nsenter", namespace.program
    stand_in.write_text(f"#!/bin/sh\n{broken}\n")
    stand_in.chmod(0o755)
    monkeypatch.setattr(ThreadNetwork, "_can_be_entered", False)
    monkeypatch.setattr(
        namespace, "program", lambda name: broken and str(stand_in) if name == "nsenter" else real(name)
    )
    bench = private(allowed_hosts=[site])
    output = await bench.run(f"echo ran; curl -s 127.0.0.1:{site.partition(':')[2]}")
    assert output.text.startswith("ran\n[Network: Commands have no network") and "nsenter" in output.text
    assert "a private one cannot start" in caplog.text
    with pytest.raises(ToolError, match="no network"):
        await bench.plan("run_shell", command="ls", hosts=[site])
