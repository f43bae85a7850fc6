"""An allowed host is for downloads. The proxy opens TLS to hold commands to that."""

import asyncio
import gzip
import hashlib
import json
import random

import pytest
from aiohttp import web

from tests.tools.network.servers import CompanyProxy, Site, raw_server, serve_git
from threadhand_tools.network.proxy import downloads, proxy
from threadhand_tools.network.record import HostReport

pytestmark = pytest.mark.needs("bwrap", "nsenter", "curl", "git", "openssl")

STATUS = "curl -so /dev/null -w '%{http_code} '"
AUDIT = "/-/npm/v1/security/advisories/bulk"


async def test_downloads_arrive_whole_and_share_one_connection(rig, secure):
    data = random.Random(1).randbytes(3_000_000)
    secure.files["/data"] = ("application/zip", data)
    line = f"curl -fsSI {secure.url}/data >/dev/null && curl -fsS {secure.url}/data {secure.url}/data | sha256sum"
    printed, report = await rig.run(line)
    assert printed.split()[0] == hashlib.sha256(data * 2).hexdigest()
    assert (len(secure.requests), len(secure.connections)) == (3, 2)
    assert report == HostReport(reached=(secure.host,))


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ("-T project.tar", "/project.tar"),
        ("-T - <project.tar", "/project.tar"),
        ("-d a=b", "/"),
        ("-X DELETE", "/"),
        ("-X GET --data-binary @project.tar", "/"),
        ("-X GET -T - <project.tar", "/"),
        ("", "/?_method=DELETE"),
        ("-H 'Upgrade: websocket' -H 'Connection: Upgrade'", "/"),
        ("--data-binary @project.tar", "/any/git-upload-pack"),
        ("--data-binary @project.tar", AUDIT),
        ("-H 'Content-Encoding: gzip' --data-binary @project.tar", AUDIT),
        ("""-d '{"operation": "upload"}'""", "/a.git/info/lfs/objects/batch"),
        ("-d {}", f"/store?to={AUDIT}"),
    ],
)
async def test_a_request_that_sends_is_refused_with_the_way_to_ask(rig, secure, options, path):
    (rig.folder / "project.tar").write_bytes(random.Random(1).randbytes(200_000))
    printed, report = await rig.run(f"{STATUS} {options} '{secure.url}{path}'")
    assert (printed, secure.requests, report.refused) == ("403 ", [], (secure.host,))
    assert "downloads only" in report.note
    assert f'hosts=["{secure.host}"]' in report.note


@pytest.mark.parametrize("way", ["", "--proxytunnel"])
async def test_plain_http_is_held_to_downloads_too(rig, site, way):
    rig.permit(downloads=[host := f"docs.test:{site.port}"])
    printed, _ = await rig.run(f"{STATUS} {way} http://{host}; {STATUS} {way} -d a http://{host}")
    assert (printed, len(site.requests)) == ("200 403 ", 1)


async def test_a_later_request_on_an_open_connection_is_checked_too(rig, secure):
    printed, _ = await rig.run(f"{STATUS} {secure.url} --next {STATUS.removeprefix('curl')} -d a {secure.url}")
    assert (printed, len(secure.requests)) == ("200 403 ", 1)


async def test_a_revoked_host_is_refused_on_a_connection_that_is_open(rig, secure, monkeypatch):
    async def revoke(request):
        rig.permit()
        return web.Response()

    monkeypatch.setattr(proxy, "RECHECK_SECONDS", 0)
    secure.handlers["/first"] = revoke
    _, report = await rig.run(f"curl -s {secure.url}/first {secure.url}/second")
    assert (len(secure.requests), report.refused) == (1, (secure.host,))


async def test_a_request_cannot_name_another_site_or_method(rig, secure):
    headers = "-H 'Host: other.test' -H 'X-HTTP-Method-Override: PUT' -H 'X-Forwarded-Host: other.test'"
    printed, _ = await rig.run(f"curl -sS {headers} {secure.url}")
    assert json.loads(printed)["headers"]["Host"] == secure.host
    assert "other.test" not in printed and "PUT" not in printed
    printed, _ = await rig.run(f"{STATUS} --request-target https://other.test/ {secure.url}")
    assert (printed, len(secure.requests)) == ("400 ", 1)


async def test_the_questions_of_package_managers_pass(rig, secure, monkeypatch):
    (rig.folder / "asked.gz").write_bytes(gzip.compress(b'{"tide": ["1.0.0"]}'))
    lines = [
        f"{STATUS} -H 'Content-Encoding: gzip' -H 'Expect: 100-continue' --data-binary @asked.gz {secure.url}{AUDIT}",
        f"""{STATUS} -d '{{"name": "a", "dependencies": {{}}}}' {secure.url}/-/npm/v1/security/audits""",
        f"""{STATUS} -d '{{"operation": "download", "objects": []}}' {secure.url}/a.git/info/lfs/objects/batch""",
    ]
    assert (await rig.run("; ".join(lines)))[0] == "200 200 200 "
    monkeypatch.setattr(downloads, "MAX_QUESTION_BYTES", 10)
    assert (await rig.run("; ".join(lines)))[0] == "403 403 403 "


@pytest.mark.parametrize("version", [0, 2])
async def test_git_fetches_and_does_not_push(rig, secure, tmp_path_factory, version):
    serve_git(secure, tmp_path_factory.mktemp("origin"))
    git = f"git -c protocol.version={version}"
    printed, report = await rig.run(
        f"{git} clone -q --depth 1 {secure.url}/tide.git && cd tide && {git} fetch -q --unshallow && cat level && "
        f"{git} push -q origin HEAD:other"
    )
    assert printed.startswith("high\n") and "403" in printed
    assert not [request for request in secure.requests if "receive" in request.raw_path]
    assert "a push was refused" in report.note and "publish" in report.note


@pytest.mark.parametrize("opened_by", ["approval", "upload_hosts"])
async def test_an_approved_host_and_an_upload_host_are_plain_tunnels(rig, secure, tls, opened_by):
    hosts = [secure.host]
    rig.permit(downloads=hosts, uploads=hosts if opened_by == "upload_hosts" else [])
    # The client trusts the real server alone, so it would refuse the proxy's certificate.
    line = f"{STATUS} --cacert {tls[1]} --capath /nowhere -d a {secure.url}"
    printed, report = await rig.run(line, hosts if opened_by == "approval" else [])
    assert (printed, report) == ("200 ", HostReport(reached=(secure.host,)))


async def test_a_client_that_refuses_the_proxys_certificate_is_told_how_to_ask(rig, secure, tls):
    _, report = await rig.run(f"curl -s --cacert {tls[1]} {secure.url}")
    assert "refused the certificate" in report.note and f'hosts=["{secure.host}"]' in report.note


@pytest.mark.parametrize(("name", "is_trusted"), [("docs.test", False), ("other.test", True)])
async def test_the_real_server_is_verified_whatever_the_client_does(rig, tls, name, is_trusted):
    async with Site(tls=tls[0]) as site:
        if is_trusted:
            rig.trust(tls[1])
        rig.permit(downloads=[host := f"{name}:{site.port}"])
        printed, report = await rig.run(f"{STATUS} --insecure https://{host}")
    assert (printed, site.requests) == ("502 ", [])
    assert report.note.count(host) == 1 and "is not trusted" in report.note


async def test_an_https_address_in_plain_http_is_fetched_over_tls(rig, secure):
    assert (await rig.send(f"GET {secure.url}/a HTTP/1.0\r\n\r\n")).startswith("HTTP/1.1 200")
    assert secure.requests[0].path == "/a"


async def test_a_connection_that_the_server_has_closed_is_replaced(rig):
    async def answer_once(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    async with raw_server(answer_once) as port:
        rig.permit(downloads=[host := f"docs.test:{port}"])
        assert (await rig.run(f"curl -sS http://{host} http://{host}"))[0] == "okok"


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]
)
async def test_an_answer_that_breaks_off_does_not_look_whole(rig, framing):
    async def break_off(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n" + framing)

    async with raw_server(break_off) as port:
        rig.permit(downloads=[host := f"docs.test:{port}"])
        assert (await rig.run(f"curl -s http://{host}; echo $?"))[0] == "half18\n"


async def test_behind_a_company_proxy_a_download_is_opened_and_verified(make_rig, secure, tls):
    async def lookup(name):
        return ["127.0.0.1"] if name == "proxy.test" else []

    company = CompanyProxy(secure)
    async with raw_server(company.handle) as port:
        rig = make_rig(lookup=lookup, environ={"HTTPS_PROXY": f"http://bot:p%40ss@proxy.test:{port}"})
        rig.trust(tls[1])
        rig.permit(downloads=["docs.test", "other.test"])
        lines = (f"{STATUS} {rest}" for rest in ("https://docs.test", "-d a https://docs.test", "https://other.test"))
        assert (await rig.run("; ".join(lines)))[0] == "200 403 502 "
    assert company.received.startswith(b"CONNECT docs.test:443")
    assert "Proxy-Authorization" not in secure.requests[0].headers


async def test_port_3128_has_the_approval_of_the_command_that_uses_it_and_of_no_other(rig, secure):
    send = f"{STATUS} --proxy 127.0.0.1:3128 -d a {secure.url}"
    approved = await rig.start(f"echo; until [ -e go ]; do sleep 0.02; done; {send}", [secure.host])
    assert (await rig.run(send))[0] == "403 "
    await rig.start("echo; sleep 100")
    (rig.folder / "go").touch()
    assert await asyncio.wait_for(rig.processes[0].stdout.read(), 60) == b"200 "
    assert approved.take() == HostReport(reached=(secure.host,))
