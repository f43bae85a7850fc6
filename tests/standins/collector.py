"""An OpenTelemetry collector on loopback. It decodes OTLP over HTTP with the protocol's own protobuf classes."""

import asyncio
from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PROTOBUF = "application/x-protobuf"


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


@dataclass
class Span:
    name: str
    trace: bytes
    id: bytes
    parent: bytes
    links: list[bytes]
    attributes: dict
    resource: dict
    is_client: bool
    is_error: bool
    start: int
    end: int

    @classmethod
    def of(cls, span, resource):
        assert all(link.trace_id == span.trace_id for link in span.links)
        return cls(
            *(span.name, span.trace_id, span.span_id, span.parent_span_id, [link.span_id for link in span.links]),
            *(_values(span.attributes), _values(resource.attributes)),
            *(span.kind == span.SPAN_KIND_CLIENT, span.status.code == span.status.STATUS_CODE_ERROR),
            *(span.start_time_unix_nano, span.end_time_unix_nano),
        )


class CollectorStandIn:
    def __init__(self, tls=None):
        self._tls = tls
        self.spans, self.received, self.headers = [], b"", []
        self.authorization = None
        """If set, any other is refused."""
        self.answers, self.reached = asyncio.Event(), asyncio.Event()
        """Clear `answers` for a collector that hangs."""
        self.answers.set()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/v1/traces", self._export)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
        return self

    async def __aexit__(self, *error):
        self.answers.set()
        await self._runner.cleanup()

    async def _export(self, request):
        body = await request.read()
        self.headers.append(request.headers)
        self.reached.set()
        await self.answers.wait()
        if request.content_type != PROTOBUF:
            raise web.HTTPUnsupportedMediaType
        if self.authorization and request.headers.get("Authorization") != self.authorization:
            raise web.HTTPUnauthorized
        self.received += body
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += [Span.of(span, batch.resource) for scope in batch.scope_spans for span in scope.spans]
        return web.Response(content_type=PROTOBUF)

    def named(self, prefix):
        return sorted((span for span in self.spans if span.name.startswith(prefix)), key=lambda span: span.start)

    async def runs(self, count):
        """Waits for so many runs. A process sends a run's span after those inside it."""
        async with asyncio.timeout(100):
            while len(runs := self.named("invoke_agent threadhand")) < count:
                await asyncio.sleep(0.02)
        return runs

    def outline(self, parent=b"", depth=0):
        """The spans from the roots down, indented, each with its outcome. A model's name is left out."""
        assert len({span.id for span in self.spans}) == len(self.spans)
        assert {span.parent for span in self.spans} <= {b"", *(span.id for span in self.spans)}
        lines = []
        for span in (span for span in self.named("") if span.parent == parent):
            outcome = span.attributes.get("threadhand.outcome") or span.attributes.get("error.type")
            name = "chat" if span.is_client else span.name
            lines += ["  " * depth + name + (f": {outcome}" if outcome else ""), *self.outline(span.id, depth + 1)]
        return lines
