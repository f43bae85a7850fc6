"""The proxy, from real commands in a real namespace. Every server is one that the test starts on loopback."""

import hashlib
import json
import random
import socket

import pytest

from tests.tools.network.servers import CompanyProxy, closed_port, pipe, raw_server
from threadhand_tools.network import thread_network
from threadhand_tools.network.record import MAX_HOSTS, HostRecord, HostReport

pytestmark = pytest.mark.needs("bwrap", "nsenter", "curl")

both_ways = pytest.mark.parametrize("curl", ["curl -sS", "curl -sS --proxytunnel"], ids=["http", "connect"])


@both_ways
async def test_an_allowed_host_is_reached_and_recorded(rig, site, curl):
    host = f"docs.test:{site.port}"
    rig.network.allowed_hosts = [f"*.test:{site.port}"]
    printed, report = await rig.run(f"{curl} 'http://DOCS.test.:{site.port}/a%20b?c=d'")
    assert json.loads(printed)["path"] == "/a%20b?c=d"
    assert report == HostReport(reached=(host,))
    assert rig.looked_up == ["docs.test"]


@both_ways
async def test_another_host_is_refused_before_its_name_is_looked_up(rig, site, curl):
    rig.network.allowed_hosts = ["docs.test", f"other.test:{site.port}"]
    _, report = await rig.run(f"{curl} http://docs.test:{site.port}; {curl} http://secret.docs.test")
    assert (report.reached, report.refused) == ((), (f"docs.test:{site.port}", "secret.docs.test"))
    assert f'run_shell with hosts=["docs.test:{site.port}", "secret.docs.test"]' in report.note
    assert (site.requests, rig.looked_up) == ([], [])


@both_ways
async def test_an_allowed_host_on_the_bots_machine_needs_private_networks(make_rig, site, curl):
    hosts = [f"docs.test:{site.port}", f"127.0.0.1:{site.port}"]
    _, report = await make_rig(private_networks=()).run(f"{curl} http://{hosts[0]} http://{hosts[1]}", hosts)
    assert report.refused == tuple(hosts)
    assert "private_networks" in report.note
    assert "hosts=" not in report.note
    assert site.requests == []


async def test_the_address_that_was_checked_is_the_one_dialled(make_rig, site):
    answers = iter(["127.0.0.1", "127.0.0.2"])

    async def rebinding(name):
        return [next(answers)]

    host = f"docs.test:{site.port}"
    _, report = await make_rig(lookup=rebinding).run(f"curl -sS http://{host}/1 http://{host}/2", [host])
    assert [request.path for request in site.requests] == ["/1"]
    assert "is at 127.0.0.2" in report.note


async def test_a_commands_hosts_and_record_are_its_own(rig, site):
    host = f"docs.test:{site.port}"
    waiting = await rig.start(f"echo; until [ -e go ]; do sleep 0.02; done; curl -s http://{host}", [host])
    _, other = await rig.run(f"curl -s http://{host}; touch go")
    await rig.processes[0].wait()
    assert (other.reached, other.refused) == ((), (host,))
    assert waiting.take() == HostReport(reached=(host,))
    assert waiting.take() == HostReport()

    waiting.close()
    _, later = await rig.run(f"curl -s --proxy {waiting.env['http_proxy']} http://{host}")
    assert later.refused == (host,)
    assert len(site.requests) == 1


async def test_a_revoked_host_is_refused_to_a_command_that_is_running(rig, site):
    host = f"docs.test:{site.port}"
    rig.network.allowed_hosts = [host]
    access = await rig.start(f"curl -s http://{host}; echo; until [ -e go ]; do sleep 0.02; done; curl http://{host}")
    rig.network.allowed_hosts = []
    (rig.folder / "go").touch()
    await rig.processes[0].wait()
    assert access.take().refused == (host,)
    assert len(site.requests) == 1


async def test_a_tunnel_ends_with_its_command(rig):
    async with raw_server(pipe) as port:
        rig.permit(uploads=[f"echo.test:{port}"])
        newest = await rig.join()
        reader, writer = await rig.connect_to_proxy()
        writer.write(f"CONNECT echo.test:{port} HTTP/1.0\r\n\r\nsent early".encode())
        assert (await reader.readuntil(b"sent early")).startswith(b"HTTP/1.1 200")
        newest.close()
        assert await reader.read() == b""
        writer.close()


@both_ways
async def test_large_bodies_arrive_whole_in_both_directions(rig, site, curl):
    data = random.Random(1).randbytes(8_000_000)
    digest, host = hashlib.sha256(data).hexdigest(), f"docs.test:{site.port}"
    (rig.folder / "data").write_bytes(data)
    printed, _ = await rig.run(f"{curl} -T data http://{host}; echo; {curl} -T - http://{host} <data", [host])
    assert [json.loads(line)["sha256"] for line in printed.splitlines()] == [digest, digest]
    site.files["/data"] = ("application/zip", data)
    printed, _ = await rig.run(f"{curl} http://{host}/data | (sleep 0.1; sha256sum)", [host])
    assert printed.split()[0] == digest


async def test_plain_http_cannot_name_another_site_in_its_host_header(rig, site):
    host = f"docs.test:{site.port}"
    printed, _ = await rig.run(f"curl -s -H 'Host: other.test' --proxy-user a:b http://{host}", [host])
    headers = json.loads(printed)["headers"]
    assert headers["Host"] == host
    assert not [name for name in headers if name.startswith("Proxy")]


async def test_each_request_of_a_client_that_keeps_connections_is_checked(rig, site):
    host = f"docs.test:{site.port}"
    printed, report = await rig.run(f"curl -sS http://{host}/1 http://other.test:{site.port}/2 http://{host}/3", [host])
    assert [request.path for request in site.requests] == ["/1", "/3"], printed
    assert report.refused == (f"other.test:{site.port}",)


@pytest.mark.parametrize(
    ("request_line", "cause"),
    [
        ("GET / HTTP/1.0", "absolute URL"),
        ("GET ftp://docs.test/ HTTP/1.0", "CONNECT for anything else"),
        ("GET http://docs.test@other.test/ HTTP/1.0", "is not a host"),
        ("TRACE http://docs.test/ HTTP/1.0", "TRACE"),
        ("CONNECT docs.test HTTP/1.0", "its port"),
        ("CONNECT *.test:443 HTTP/1.0", "Name one host"),
        ("\x05\x01\x00", "not an HTTP/1 request"),
    ],
)
async def test_a_request_that_is_not_for_a_proxy_is_explained(rig, request_line, cause):
    rig.network.allowed_hosts = ["*.test"]
    answer = await rig.send(f"{request_line}\r\n\r\n")
    assert answer.startswith("HTTP/1.1 400")
    assert cause in answer
    assert rig.looked_up == []


async def test_the_model_is_told_why_an_allowed_host_failed(rig):
    async def silent(reader, writer):
        await reader.readline()

    async with raw_server(silent) as port:
        hosts = [f"down.test:{closed_port()}", "misspelt.invalid", f"silent.test:{port}"]
        _, report = await rig.run("curl -s " + " ".join(f"http://{host}" for host in hosts), hosts)
    assert f"{hosts[0]} could not be reached: connection refused." in report.note
    assert "misspelt.invalid could not be resolved" in report.note
    assert f"{hosts[2]} sent no HTTP answer" in report.note
    assert report.refused == ()


@pytest.mark.parametrize("limit", ["thread", "descriptors"])
async def test_connections_past_the_cap_are_turned_away_until_one_ends(rig, monkeypatch, limit):
    if limit == "thread":
        monkeypatch.setattr(thread_network, "MAX_CONNECTIONS", 2)
    else:
        monkeypatch.setattr(thread_network.resource, "getrlimit", lambda kind: (8, 8))
    access = await rig.join()
    connections = [await rig.connect_to_proxy() for _ in range(3)]
    assert (await connections[2][0].read()).startswith(b"HTTP/1.1 503")
    assert "Too many connections" in access.take().note
    for reader, writer in connections:
        writer.write_eof()
        await reader.read()
        writer.close()
    access.close()
    assert (await rig.send("CONNECT docs.test:443 HTTP/1.0\r\n\r\n")).startswith("HTTP/1.1 403")


def test_a_flood_of_hosts_keeps_the_record_and_the_note_short():
    record = HostRecord("a")
    for number in range(1_000):
        record.not_allowed(f"host{number}.test")
    record.reached("docs.test")
    report = record.take()
    assert (len(report.refused), report.refused[-1], report.reached) == (MAX_HOSTS + 1, "(more)", ("docs.test",))
    assert len(report.note) < 500


@pytest.fixture
async def company(make_rig, site):
    """A proxy, and a thread behind it for which outside names do not resolve."""

    async def lookup(name):
        if name in ("proxy.test", "inside.test"):
            return ["127.0.0.1"]
        raise socket.gaierror

    proxy = CompanyProxy(site)
    async with raw_server(proxy.handle) as port:

        def rig(password="p%40ss"):
            url = f"http://bot:{password}@proxy.test:{port}"
            environ = {"HTTP_PROXY": url, "HTTPS_PROXY": url}
            rig = make_rig(lookup=lookup, environ=environ)
            rig.permit(uploads=["outside.test", f"inside.test:{site.port}"])
            return rig

        yield proxy, rig


async def test_behind_a_company_proxy_allowed_hosts_go_through_it(company, site):
    proxy, rig = company
    printed, report = await rig().run(
        "curl -s http://outside.test/plain; curl -sp http://outside.test/tunnelled; curl -sp http://unlisted.test; "
        f"curl -s http://inside.test:{site.port}/direct; env"
    )
    assert printed.startswith("proxied{")
    assert [request.path for request in site.requests] == ["/tunnelled", "/direct"]
    asked = [line for line in proxy.received.decode().splitlines() if line.endswith("HTTP/1.1")]
    assert asked == ["GET http://outside.test/plain HTTP/1.1", "CONNECT outside.test:80 HTTP/1.1"]
    assert report.refused == ("unlisted.test",)
    assert "p%40ss" not in printed


async def test_a_company_proxys_refusal_is_explained(company):
    _, report = await company[1](password="wrong").run("curl -sp http://outside.test")
    assert "The company proxy answered 407 for outside.test" in report.note
    assert report.reached == ()


@pytest.mark.parametrize("framing", ["\r\n", "Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"])
async def test_a_second_request_on_a_connection_never_reaches_the_company_proxy(company, framing):
    proxy, rig = company
    second = "GET http://unlisted.test/ HTTP/1.1\r\nHost: unlisted.test\r\n\r\n"
    answer = await rig().send(f"POST http://outside.test/ HTTP/1.1\r\nHost: outside.test\r\n{framing}{second}")
    assert "proxied" in answer
    assert b"unlisted" not in proxy.received
    assert b"Content-Length" not in proxy.received
