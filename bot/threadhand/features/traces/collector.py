"""The way to the collector. Spans wait in a bounded queue, from which the SDK's own thread sends them."""

import asyncio
import logging
import threading
import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from threadhand.features.traces.variables import Target

log = logging.getLogger(__name__)

MAX_FLUSH_SECONDS = 1
"""How long an ending process waits for the collector to take its last spans."""
PROBE_SECONDS = 5
CHECK_HEADERS = "Check OTEL_EXPORTER_OTLP_HEADERS."
CHECK_ADDRESS = "Check that it runs, and that this is its address for OTLP over HTTP, usually on port 4318."


class ChosenIds(RandomIdGenerator):
    """The SDK takes a span's ids from here alone. Set them just before the span starts. 0 is a random one."""

    trace = span = 0

    def generate_trace_id(self) -> int:
        return self.trace or super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.span or super().generate_span_id()


class _Connection(requests.Session):
    """Logs an outage once, with its cause. The exporter would log every try, also across a terminal's screen."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address
        self.failure = ""
        """Of the last try."""
        self.is_quiet = False

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        # Unless it is given with each request, REQUESTS_CA_BUNDLE takes the place of the collector's certificate.
        options["verify"] = self.verify
        try:
            response = super().request(*arguments, **options)
        except requests.exceptions.SSLError:
            self._note("failed the TLS handshake. Check https:// and OTEL_EXPORTER_OTLP_CERTIFICATE.")
            raise
        except OSError as error:
            self._note(f"does not answer ({type(error).__name__}). {CHECK_ADDRESS}")
            raise
        status = response.status_code
        cure = CHECK_HEADERS if status in (401, 403) else CHECK_ADDRESS
        self._note("" if status < 300 else f"answered {status}. {cure}")
        return response

    def _note(self, failure: str) -> None:
        failure = failure and f"The collector at {self._address} {failure}"
        if failure and not self.failure and not self.is_quiet:
            log.warning("Traces are being lost. %s", failure)
        elif self.failure and not failure and not self.is_quiet:
            log.info("The collector takes traces again.")
        self.failure = failure


def _exporter(target: Target, connection: _Connection, seconds: float | None) -> OTLPSpanExporter:
    return OTLPSpanExporter(
        target.url,
        certificate_file=target.option("CERTIFICATE"),
        client_key_file=target.option("CLIENT_KEY"),
        client_certificate_file=target.option("CLIENT_CERTIFICATE"),
        headers=target.headers,
        timeout=seconds,
        compression=Compression((target.option("COMPRESSION") or "none").lower()),
        session=connection,
    )


def _resource(variables: Mapping[str, str]) -> Resource:
    pairs = (pair.partition("=") for pair in variables.get("OTEL_RESOURCE_ATTRIBUTES", "").split(",") if pair)
    attributes = {"service.name": "threadhand", "service.version": version("threadhand")}
    attributes |= {name.strip(): unquote(value.strip()) for name, _, value in pairs}
    return Resource.create(
        attributes | {"service.name": variables.get("OTEL_SERVICE_NAME", attributes["service.name"])}
    )


def _sampler(variables: Mapping[str, str]) -> TraceIdRatioBased:
    """No trace has a parent from outside. So its id alone decides, in the same way in every process."""
    kind = variables.get("OTEL_TRACES_SAMPLER", "always_on").lower().removeprefix("parentbased_")
    ratio = float(variables.get("OTEL_TRACES_SAMPLER_ARG", 1))
    return TraceIdRatioBased({"always_on": 1, "always_off": 0}.get(kind, ratio))


class Collector:
    """Its provider is never made the global one, so no library's own spans, which may hold text, go out with ours.

    The SDK is handed each value, because it reads only `os.environ`, which lacks the home's `.env`.
    """

    def __init__(self, target: Target) -> None:
        # The second would log a header that it cannot parse, with its value.
        for noisy in (OTLPSpanExporter.__module__, "opentelemetry.util.re"):
            logging.getLogger(noisy).setLevel(logging.CRITICAL)
        self._target, self._connection = target, _Connection(target.address)
        variables, timeout = target.variables, target.option("TIMEOUT")
        self.ids = ChosenIds()
        self.provider = TracerProvider(
            _sampler(variables), _resource(variables), shutdown_on_exit=False, id_generator=self.ids
        )
        exporter = _exporter(target, self._connection, float(timeout) if timeout else None)
        queue, delay, batch = (
            int(variables[name]) if name in variables else None
            for name in ("OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
        )
        self.provider.add_span_processor(BatchSpanProcessor(exporter, queue, delay, batch))

    def probe(self) -> str:
        """Sends a batch without spans, and says what went wrong, if anything. It blocks."""
        self._connection.is_quiet = True
        _exporter(self._target, self._connection, PROBE_SECONDS).export([])
        return self._connection.failure

    async def aclose(self) -> None:
        connection = self._connection
        was_failing, connection.failure, connection.is_quiet = connection.failure, "", True
        # The SDK would wait 30 s, and Python waits for an executor's threads when it exits.
        flushing = threading.Thread(target=self.provider.shutdown, daemon=True)
        flushing.start()
        deadline = time.monotonic() + MAX_FLUSH_SECONDS
        while flushing.is_alive() and not connection.failure and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        if not was_failing and (connection.failure or flushing.is_alive()):
            log.warning("The last traces may be lost. %s", connection.failure or "The collector is slow to answer.")
