"""The agent's steps as spans, in OpenTelemetry's GenAI conventions, whose names are spelt here as they still move.

A span holds names from the settings, ids, counts and outcomes, and nothing that a person, a model or a tool wrote.
So an error is only its type, and a call's id is the log's, not the model's.

A card may wait for days, so a run's span ends there. The ids that a later run needs follow from the log, and are the
same in every process: the trace's, the first run's, which is the parent of the later ones, and each waiting card's.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import urlsplit

from opentelemetry.context import Context
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from threadhand.agent.session import Session
from threadhand.agent.steps import ModelStep, Step, ToolStep
from threadhand.errors import UsageProblem
from threadhand.features.traces.collector import Collector
from threadhand.models.catalog import Catalog
from threadhand.models.endpoint import Endpoint
from threadhand.session.request import Card, Request

AGENT = "threadhand"
OUTCOME = "threadhand.outcome"
SAMPLED = TraceFlags(TraceFlags.SAMPLED)
FAILURES = ("failed", "invalid", "unknown")
PROVIDERS = {"Azure OpenAI": "azure.ai.openai", "Gemini": "gcp.gemini", "Mistral": "mistral_ai", "xAI": "x_ai"}
"""Any other service goes by its name in small letters, and an unknown one by the API that it speaks."""

Attributes = dict[str, str | int | float]


@dataclass
class _Open:
    span: Span
    session: str
    """Empty once the span is over. A task may outlive the span that it began in, or work for another session."""
    has_children: bool = False
    is_kept: bool = True


_current: ContextVar[_Open | None] = ContextVar("span", default=None)
"""Not OpenTelemetry's own current span, which a model's SDK would announce to its service in a header."""


class Spans:
    def __init__(self, collector: Collector) -> None:
        self._ids = collector.ids
        self._tracer = collector.provider.get_tracer(AGENT)

    def observe(self, session: Session, step: Step) -> AbstractContextManager[None]:
        if isinstance(step, ModelStep):
            return self._model_call(session, step)
        if isinstance(step, ToolStep):
            return self._tool_call(session, step)
        return self._run(session, step) if session.root is session else self._helper(session)

    @contextmanager
    def _run(self, session: Session, request: Request) -> Iterator[None]:
        name, seen = f"invoke_agent {AGENT}", session.state.seq
        # The time tells apart the threads of two homes, and a terminal session that was deleted and begun again.
        key = f"{session.id} {request.seq} {request.began_at:.3f}"

        def earlier(seq: int) -> SpanContext:
            return SpanContext(_id_of(key, 16), _id_of(f"{key} {seq}", 8), is_remote=True, trace_flags=SAMPLED)

        root, is_first = earlier(request.seq), _is_untouched(request)
        attributes = _agent(session, AGENT) | {"threadhand.request": request.seq}
        attributes["threadhand.via"] = request.via or session.thread.platform
        span = self._start(
            session,
            name,
            attributes,
            parent=None if is_first else NonRecordingSpan(root),
            ids=root if is_first else None,
            links=[Link(earlier(card.seq)) for card in _cards(request)],
        )
        with _entered(session, span) as run:
            try:
                yield
                _set_outcome(span, request.ended.reason if request.ended else "waiting")
            finally:
                for card in (card for card in _cards(request) if card.seq > seen):
                    about: Attributes = {"threadhand.card.kind": card.asked.kind, "gen_ai.tool.call.id": card.call.id}
                    self._start(session, "card", about, parent=span, ids=earlier(card.seq)).end()
                    run.has_children = True
                # A first run that stored nothing is begun again under the same id. A later one may find nothing to do.
                run.is_kept = not _is_untouched(request) if is_first else run.has_children or bool(request.ended)

    @contextmanager
    def _helper(self, session: Session) -> Iterator[None]:
        span = self._start(session, "invoke_agent helper", _agent(session, "helper"), parent=_parent(session))
        with _entered(session, span):
            yield

    @contextmanager
    def _model_call(self, session: Session, step: ModelStep) -> Iterator[None]:
        attributes = _model(session, step.model.name) | {"gen_ai.operation.name": "chat"}
        name = f"chat {attributes['gen_ai.request.model']}"
        span = self._start(session, name, attributes, parent=_parent(session), kind=SpanKind.CLIENT)
        with _entered(session, span):
            yield
            if reply := step.reply:
                usage, endpoint = reply.usage, _endpoint(session, reply.model)
                span.set_attributes(
                    {
                        "gen_ai.response.model": endpoint.model if endpoint else reply.model,
                        "gen_ai.usage.input_tokens": usage.input_tokens,
                        "gen_ai.usage.output_tokens": usage.output_tokens,
                        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
                        "threadhand.usage.estimated": usage.estimated,
                    }
                )
                if usage.cost is not None:
                    span.set_attribute("threadhand.usage.cost", float(usage.cost))

    @contextmanager
    def _tool_call(self, session: Session, step: ToolStep) -> Iterator[None]:
        call, tool = step.call, step.tool
        name = tool.name if tool else "unknown"  # A name that no tool has is the model's own text.
        attributes: Attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
            **({"threadhand.tool.source": tool.source} if tool else {}),
        }
        span = self._start(session, f"execute_tool {name}", attributes, parent=_parent(session))
        with _entered(session, span) as opened:
            yield
            opened.is_kept = bool(call.result)  # Stop or a message came before its start.
            if call.result:
                _set_outcome(span, call.result.outcome)
                if call.result.exit_code is not None:
                    span.set_attribute("process.exit.code", call.result.exit_code)

    def _start(
        self,
        session: Session,
        name: str,
        attributes: Attributes,
        *,
        parent: Span | None,
        ids: SpanContext | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
        links: Sequence[Link] = (),
    ) -> Span:
        self._ids.trace, self._ids.span = (ids.trace_id, ids.span_id) if ids else (0, 0)
        context = set_span_in_context(parent, Context()) if parent else Context()
        return self._tracer.start_span(name, context, kind, attributes | {"gen_ai.conversation.id": session.id}, links)


@contextmanager
def _entered(session: Session, span: Span) -> Iterator[_Open]:
    opened = _Open(span, session.id)
    token = _current.set(opened)
    try:
        yield opened
    except asyncio.CancelledError:
        _set_outcome(span, "cancelled")
        raise
    except Exception as error:
        _set_error(span, type(error).__name__)
        raise
    finally:
        _current.reset(token)
        opened.session = ""
        if opened.is_kept:
            span.end()


def _parent(session: Session) -> Span | None:
    """None for a model call outside any request, as for `compact`, which is then a trace of its own."""
    if not (opened := _current.get()) or opened.session != session.id:
        return None
    opened.has_children = True
    return opened.span


def _set_outcome(span: Span, outcome: str) -> None:
    span.set_attribute(OUTCOME, outcome)
    if outcome in FAILURES:
        _set_error(span, outcome)


def _set_error(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _id_of(key: str, size: int) -> int:
    return int.from_bytes(sha256(key.encode()).digest()[:size])


def _is_untouched(request: Request) -> bool:
    return not (request.rounds or request.pauses)


def _cards(request: Request) -> list[Card]:
    return [call.card for call in request.open_calls if call.card]


def _agent(session: Session, name: str) -> Attributes:
    attributes: Attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    with suppress(UsageProblem):  # The thread's model was removed from the settings.
        attributes |= {key: value for key, value in _model(session, session.model.name).items() if "gen_ai" in key}
    return attributes


def _model(session: Session, name: str) -> Attributes:
    if not (endpoint := _endpoint(session, name)):
        return {"gen_ai.provider.name": "unknown", "gen_ai.request.model": name}
    service, address = endpoint.operator, urlsplit(endpoint.base_url)
    provider = service.name if service.base_url else endpoint.provider.removesuffix("-compatible")
    return {
        "gen_ai.provider.name": PROVIDERS.get(service.name, provider.lower()),
        "gen_ai.request.model": endpoint.model,
        "server.address": address.hostname or "",
        "server.port": address.port or (443 if address.scheme == "https" else 80),
    }


def _endpoint(session: Session, name: str) -> Endpoint | None:
    with suppress(UsageProblem):  # A reload has removed the model meanwhile.
        if isinstance(models := session.services.models, Catalog):
            return models.endpoint(name)
    return None
