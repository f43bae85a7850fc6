"""Traces from the terminal, the Python API and a cluster, and what is said of their variables."""

import asyncio
import os
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import certifi
import pytest

import threadhand as api
from tests.api.pager import Pager, message
from tests.cli.programs import threadhand
from tests.cluster.conftest import cluster, postgres, temporal  # noqa: F401
from tests.standins.collector import CollectorStandIn
from tests.standins.model import ModelStandIn, Reply, call
from threadhand.app import open_app
from threadhand.features.traces.checks import check
from threadhand.settings.editing import describe
from threadhand.settings.loading import load_settings

ENDPOINT, HEADERS = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS"
KEY = "k3y-of-the-collector"
ANSWERED = ["invoke_agent threadhand: answered", "  chat"]


@pytest.fixture
async def collector():
    async with CollectorStandIn() as collector:
        yield collector


@pytest.fixture
async def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with ModelStandIn() as model:
        model.respond = lambda request: "Hello."
        yield model


@pytest.fixture
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def save(variables):
    Path(os.environ["THREADHAND_HOME"], ".env").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))


async def findings(variables):
    save(variables)
    return [(each.state, each.detail) for each in await check(load_settings())]


@pytest.mark.slow
async def test_the_terminal_sends_its_trace_before_it_exits(model, collector):
    save({ENDPOINT: collector.url, "OTEL_SERVICE_NAME": "laptop", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"})
    await threadhand("run", "hello", env=model.env)
    await collector.runs(1)
    assert collector.outline() == ANSWERED and collector.headers[0]["Content-Encoding"] == "gzip"
    assert collector.spans[0].resource["service.name"] == "laptop"


@pytest.mark.slow
async def test_the_terminal_answers_with_one_warning_while_the_collector_is_down(model, closed_port):
    ran = await threadhand("run", "hello", env=model.env | {ENDPOINT: closed_port})
    assert "Hello." in ran.out and ran.err.lower().count("traces may be lost") + ran.err.count("being lost") == 1


@pytest.mark.slow
async def test_nothing_of_opentelemetry_is_imported_while_traces_are_off(model):
    ran = await threadhand("run", "hello", env=model.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "threadhand.agent.loop" in ran.err and " opentelemetry" not in ran.err


@pytest.mark.slow
async def test_doctor_says_what_is_wrong(model, closed_port):
    ran = await threadhand("doctor", env=model.env | {ENDPOINT: closed_port}, code=1)
    assert f"FAIL  Traces: The collector at {closed_port}/v1/traces does not answer" in ran.out and not ran.err


async def test_the_python_api_sends_traces(model, collector):
    settings = api.load_settings({**model.settings_for(), "users": ["dana"]}, {**os.environ, **collector.env})
    serving = asyncio.create_task(api.serve(settings, platforms=[Pager(message("hello"))]))
    try:
        await collector.runs(1)
    finally:
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving
    assert collector.outline() == ANSWERED


@pytest.mark.needs("bwrap", "git")
@pytest.mark.timeout(600)
async def test_another_worker_goes_on_with_the_trace(collector, cluster):  # noqa: F811
    cluster.environ |= collector.env
    await cluster.launch(workers=1, approval_mode="manual")
    cluster.model.script(Reply(calls=[call("run_shell", command="touch a")]), "Done.")
    card = await cluster.card(await cluster.ask("go"))
    await collector.runs(1)
    await cluster.workers.__aexit__()
    await cluster.launch_workers(1)
    await cluster.chat.click(cluster.dana, card, "Approve")
    first, second = await collector.runs(2)
    assert collector.outline() == [
        *("invoke_agent threadhand: waiting", "  chat", "  card"),
        *("  invoke_agent threadhand: answered", "    execute_tool run_shell: ok", "    chat"),
    ]
    assert (second.trace, second.links) == (first.trace, [collector.named("card")[0].id])


@pytest.mark.parametrize("path", ["", "/", "/v1/traces"])
async def test_the_check_sends_the_headers_to_the_address_as_people_write_it(collector, path):
    collector.authorization = f"Bearer {KEY}"
    variables = {ENDPOINT: collector.url + path, HEADERS: f'"Authorization=Bearer {KEY}, team=ops,"'}
    assert await findings(variables) == [("ok", f"{collector.url}/v1/traces")]
    assert KEY not in str(describe())


async def test_the_check_names_a_refused_key_and_a_wrong_path(collector):
    collector.authorization = f"Bearer {KEY}"
    assert f"answered 401. Check {HEADERS}" in str(await findings({ENDPOINT: collector.url}))
    assert "answered 404" in str(await findings({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.url}))


@pytest.mark.slow
@pytest.mark.needs("openssl")
async def test_a_collector_with_its_own_certificate_is_trusted_only_when_that_is_named(tmp_path, monkeypatch):
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out pem -subj /CN=c -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "pem", tmp_path / "key")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())
    async with CollectorStandIn(tls) as collector:
        assert (await findings(collector.env | {"OTEL_EXPORTER_OTLP_CERTIFICATE": tmp_path / "pem"}))[0][0] == "ok"
        assert "failed the TLS handshake" in str(await findings(collector.env))


@pytest.mark.parametrize("off", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}, {ENDPOINT: ""}])
async def test_the_standard_switches_turn_traces_off(collector, off):
    assert await findings(collector.env | off) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (ENDPOINT, "collector:4318"),
        (ENDPOINT, "http://collector:port"),
        (HEADERS, f"Authorization: Bearer {KEY}"),
        (HEADERS, f"api-key={KEY}%0A"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_TRACES_SAMPLER", "half"),
        ("OTEL_TRACES_SAMPLER_ARG", "50"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "many"),
    ],
)
async def test_a_wrong_variable_is_named_and_the_bot_starts_all_the_same(collector, caplog, name, value):
    ((state, detail),) = await findings(collector.env | {name: value})
    assert state == "failed" and name in detail and KEY not in detail
    async with open_app(load_settings()):
        assert caplog.messages == [f"No traces are sent. {detail}"]


async def test_a_header_that_the_sdk_cannot_parse_is_sent_and_not_logged(collector, monkeypatch, caplog):
    collector.authorization = f"Key {KEY};v=1"
    monkeypatch.setenv(HEADERS, f"Authorization={collector.authorization}")
    assert (await findings(collector.env))[0][0] == "ok" and KEY not in caplog.text


async def test_what_only_the_sdk_refuses_is_a_finding_too(collector):
    assert "max_queue_size" in str(await findings(collector.env | {"OTEL_BSP_MAX_QUEUE_SIZE": "0"}))


async def test_variables_without_the_extra_get_the_command_that_installs_it(collector, monkeypatch):
    monkeypatch.delitem(sys.modules, "threadhand.features.traces.collector", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    ((state, detail),) = await findings(collector.env)
    assert state == "failed" and "otel extra" in detail and "pip install opentelemetry-sdk" in detail
