"""Fills the templates. They run in a thread, so they are given only values that the event loop does not change."""

import asyncio
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from threadhand.features.web import allowance, diffs, markup
from threadhand.features.web.viewer import Viewer
from threadhand.views import text
from threadhand_tools.text.secrets import mask

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # With `no-referrer`, the console's own forms would send `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
"""On every answer."""
_EMOJI = re.compile("^[\u23e9-\u23fa\u21aa\u25b6\u26a0\u2705\u270f\u274c\u2753\U0001f300-\U0001faff]\ufe0f? ")

_environment = Environment(
    loader=PackageLoader("threadhand.features.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def _masking(convert: Callable[..., Markup]) -> Callable[..., Markup]:
    """Markup could split a secret in two, so it is masked first."""

    @pass_context
    def masked(context: Context, value: str, *arguments: str) -> Markup:
        return convert(mask(value, context["secrets"]), *arguments)

    return masked


def _time(at: float) -> Markup:
    """The script rewrites it in the reader's time zone."""
    moment = datetime.fromtimestamp(at, UTC)
    return Markup('<time datetime="{}">{}</time>').format(moment.isoformat(), f"{moment:%d %b %H:%M} UTC")


def _unadorned(words: str) -> str:
    """Without the emoji that marks a line in chat. A page has colour and shape for that."""
    return _EMOJI.sub("", words)


def _title_of(title: str) -> str:
    """A title is the start of the first message, where the line for an attachment may follow the words."""
    return text.brief(title.partition("[Attached: /")[0].removesuffix("[Attached:…"), 120) or (
        title and "Attached files"
    )


_environment.filters |= {
    "title_of": _title_of,
    "unadorned": _unadorned,
    "markdown": _masking(markup.markdown),
    "code": _masking(markup.code),
    "kind": lambda value: type(value).__name__,
    "time": _time,
    "side_by_side": diffs.side_by_side,
    "visible": text.visible,
    "brief": text.brief,
    "counted": text.count,
    "duration": text.duration,
    "dollars": text.dollars,
}
_environment.tests["web_link"] = markup.is_web_link
_environment.globals["ROWS_AT_ONCE"] = diffs.ROWS_AT_ONCE


def _masked(html: str, secrets: tuple[str, ...]) -> str:
    return mask(html, (*secrets, *(str(escape(secret)) for secret in secrets)))


def render(template: str, secrets: tuple[str, ...], values: Mapping[str, Any]) -> str:
    allowance.begin_page()
    return _masked(_environment.get_template(template).render(values, secrets=secrets), secrets)


def prepare() -> None:
    """Compiles the templates and loads the commonest lexers, so that the first page is as quick as the rest."""
    for name in _environment.list_templates():
        _environment.get_template(name)
    for language in ("json", "bash"):
        markup.code("", language)
    markup.highlighted([""], path="x.py")


async def fragment(viewer: Viewer, template: str, **values: Any) -> str:
    return await asyncio.to_thread(partial(render, template, viewer.host.secrets, {"viewer": viewer, **values}))


def html(content: str, status: int = 200) -> web.Response:
    return web.Response(body=content.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8")


async def page(viewer: Viewer, template: str, **values: Any) -> web.Response:
    return html(await fragment(viewer, template, **values))
