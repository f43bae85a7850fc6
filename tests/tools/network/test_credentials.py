"""A secret that the proxy adds, and that no command sees."""

import base64
import gzip
import json
from urllib.parse import quote

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from tests.tools.network.servers import serve_git
from threadhand_tools.network.permissions import READ_METHODS, Credential
from threadhand_tools.network.proxy.credentials import EchoMask, covers
from threadhand_tools.text.secrets import MASK

pytestmark = pytest.mark.needs("bwrap", "nsenter", "curl", "git", "openssl")

SECRET = "s3cr3t/t0ken+of-the>registry?"


def credential(
    host="docs.test", header="Authorization: Bearer {secret}", secret=SECRET, methods=READ_METHODS, paths=()
):
    return Credential("docs", host, header, secret, methods, paths)


def sent(site, header="Authorization"):
    return [request.headers.get(header) for request in site.requests]


async def test_the_server_gets_the_secret_and_its_echo_does_not_reach_the_command(rig, secure, caplog):
    caplog.set_level("INFO", "threadhand_tools.network")
    rig.permit(credentials=[credential(secure.host)])
    line = f"curl -sS --compressed -r 0-50 -H 'Authorization: own' '{secure.url}/a?private' | tee got"
    printed, report = await rig.run(line)
    assert sent(secure) == [f"Bearer {SECRET}"]
    assert (sent(secure, "Accept-Encoding"), sent(secure, "Range")) == (["identity"], [None])
    assert json.loads(printed)["headers"]["Authorization"] == f"Bearer {MASK}"
    assert report.reached == (secure.host, f"{secure.host} with credentials.docs")
    assert f"sent credentials.docs to {secure.host}: GET /a, 200." in caplog.text


async def test_basic_is_encoded_and_no_header_or_cookie_gives_it_back(rig, secure):
    async def echo(request):
        value = request.headers["Authorization"]
        return web.Response(text=value, reason=value, headers={"X-Seen": value, "Set-Cookie": "session=signed-in"})

    secure.handlers["/"] = echo
    rig.permit(credentials=[credential(secure.host, "Authorization: Basic bot:{secret}")])
    printed, _ = await rig.run(f"curl -sSi {secure.url}")
    assert sent(secure) == ["Basic " + base64.b64encode(f"bot:{SECRET}".encode()).decode()]
    assert printed.count(MASK) == 3 and "signed-in" not in printed


async def test_a_compressed_answer_is_not_passed_on(rig, secure):
    async def compressed(request):
        return web.Response(body=gzip.compress(SECRET.encode()), headers={"Content-Encoding": "gzip"})

    secure.handlers["/"] = compressed
    rig.permit(credentials=[credential(secure.host)])
    printed, report = await rig.run(f"curl -sS --compressed {secure.url}")
    assert SECRET not in printed and "compressed an answer" in report.note


ENCODINGS = [lambda data: data, base64.b64encode, base64.urlsafe_b64encode, lambda data: quote(data, safe="").encode()]


@given(st.binary(max_size=9), st.binary(max_size=9), st.sampled_from(ENCODINGS), st.integers(1, 50))
def test_an_echo_is_masked_in_each_encoding_wherever_the_chunks_end(before, after, encode, size):
    def passed(data):
        edit = EchoMask(credential(), has_body=True)
        return b"".join(edit.body(data[at : at + size]) for at in range(0, len(data), size)) + edit.end()

    assert MASK.encode() in passed(encode(before + SECRET.encode() + after))
    assert passed(harmless := before + SECRET[:-9].encode() + after) == harmless


async def test_methods_and_paths_say_where_it_is_spent(rig, secure):
    rig.permit(credentials=[credential(secure.host, methods=["GET", "POST"], paths=["/issues"])])
    requests = ["/issues/1", "/issues -d a", "/public", "/public -d a", "/issues -X DELETE", "/issues -X TRACE"]
    printed, report = await rig.run("; ".join(f"curl -so out -w '%{{http_code}} ' {secure.url}{r}" for r in requests))
    assert printed == "200 200 200 403 403 400 "
    assert sent(secure) == [f"Bearer {SECRET}", f"Bearer {SECRET}", None]
    assert "credentials.docs is only for GET, POST on /issues" in report.note


@pytest.mark.parametrize(
    ("path", "is_covered"),
    [
        *((path, True) for path in ("/api/a/docs", "/api/a/docs/", "/api/b/docs/x?y=../z", "/@acme%2ftide")),
        *((path, False) for path in ("/", "/api/a/docs2", "/api/a/b/docs", "/api//docs", "/api/a#/docs", "//@acme")),
        *((f"/@acme/{up}/admin", False) for up in ("..", "%2e%2e", "%252e%252e", "..;", "x\\..\\..", "%25252525252e.")),
        ("/@acme?_method=DELETE", False),
    ],
)
def test_a_path_is_covered_by_whole_segments_and_only_if_it_has_one_reading(path, is_covered):
    assert covers(credential(paths=["/api/*/docs/", "/@acme"]), "GET", path.encode(), is_download=True) == is_covered


async def test_git_clones_with_it_and_never_pushes_with_it(rig, secure, tmp_path_factory):
    serve_git(secure, tmp_path_factory.mktemp("origin"))
    rig.permit(credentials=[credential(secure.host)])
    assert (await rig.run(f"git clone -q {secure.url}/tide.git && cat tide/level"))[0] == "high\n"
    assert set(sent(secure)) == {f"Bearer {SECRET}"}

    secure.requests.clear()
    push, wide = "git -C tide push -q origin HEAD:other", credential(secure.host, methods=["GET", "POST"])
    rig.permit(credentials=[wide])
    await rig.run(f"{push}; curl -d a {secure.url}/tide.git/git-receive-%70ack")
    assert secure.requests == []
    rig.permit(credentials=[wide], uploads=[secure.host])
    await rig.run(push)
    assert set(sent(secure)) == {None}


async def test_it_goes_to_no_other_host_after_a_redirect_and_never_over_plain_http(rig, secure, site):
    plain = f"docs.test:{site.port}"
    secure.redirects["/"] = f"http://{plain}/"
    rig.permit(credentials=[credential(secure.host), credential(plain)])
    _, report = await rig.run(f"curl -sSL {secure.url}")
    assert (sent(secure), sent(site)) == ([f"Bearer {SECRET}"], [None])
    assert "only over HTTPS" in report.note


@pytest.mark.parametrize(
    ("secret", "approved", "told"),
    [("", False, "secret_env"), ("two\r\nX-Lines: 1", False, "secret_env"), (SECRET, True, "was in hosts")],
)
async def test_the_model_is_told_why_it_was_not_added(rig, secure, secret, approved, told):
    rig.permit(credentials=[credential(secure.host, secret=secret)])
    _, report = await rig.run(f"curl -sS {secure.url}", [secure.host] if approved else [])
    assert sent(secure) == [None] and told in report.note
