"""Threadhand's Python API: what your own tool or chat platform needs. See docs/python-api.md.

Each name is imported on first use, so `import threadhand` itself loads nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadhand.chat.platform import (
        Attachment,
        ChannelInfo,
        Gone,
        IncomingMessage,
        Limits,
        Listener,
        Location,
        Member,
        Page,
        Platform,
        PlatformError,
        PostingApp,
        Rate,
        TryLater,
    )
    from threadhand.errors import Problem, UsageProblem
    from threadhand.serving.gateway import serve
    from threadhand.session.events import Person
    from threadhand.session.log import Thread
    from threadhand.settings.loading import load_settings
    from threadhand.settings.schema import Settings
    from threadhand.views.blocks import (
        Block,
        Bold,
        Button,
        Code,
        Correction,
        Field,
        Form,
        Line,
        Link,
        Markdown,
        Message,
        Mono,
        Option,
        Picker,
        Ping,
        Response,
        Span,
    )
    from threadhand_tools.operator import read_only
    from threadhand_tools.tool import File, Output, ToolError

__all__ = [
    "Attachment",
    "Block",
    "Bold",
    "Button",
    "ChannelInfo",
    "Code",
    "Correction",
    "Field",
    "File",
    "Form",
    "Gone",
    "IncomingMessage",
    "Limits",
    "Line",
    "Link",
    "Listener",
    "Location",
    "Markdown",
    "Member",
    "Message",
    "Mono",
    "Option",
    "Output",
    "Page",
    "Person",
    "Picker",
    "Ping",
    "Platform",
    "PlatformError",
    "PostingApp",
    "Problem",
    "Rate",
    "Response",
    "Settings",
    "Span",
    "Thread",
    "ToolError",
    "TryLater",
    "UsageProblem",
    "load_settings",
    "read_only",
    "serve",
]

_DEFINED_IN = {
    "threadhand_tools.operator": ("read_only",),
    "threadhand_tools.tool": ("File", "Output", "ToolError"),
    "threadhand.errors": ("Problem", "UsageProblem"),
    "threadhand.settings.loading": ("load_settings",),
    "threadhand.settings.schema": ("Settings",),
    "threadhand.serving.gateway": ("serve",),
    "threadhand.session.events": ("Person",),
    "threadhand.session.log": ("Thread",),
    "threadhand.chat.platform": (
        "Attachment",
        "ChannelInfo",
        "Gone",
        "IncomingMessage",
        "Limits",
        "Listener",
        "Location",
        "Member",
        "Page",
        "Platform",
        "PlatformError",
        "PostingApp",
        "Rate",
        "TryLater",
    ),
    "threadhand.views.blocks": (
        "Block",
        "Bold",
        "Button",
        "Code",
        "Correction",
        "Field",
        "Form",
        "Line",
        "Link",
        "Markdown",
        "Message",
        "Mono",
        "Option",
        "Picker",
        "Ping",
        "Response",
        "Span",
    ),
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.

    def __getattr__(name):
        for module, names in _DEFINED_IN.items():
            if name in names:
                globals()[name] = getattr(import_module(module), name)
                return globals()[name]
        raise AttributeError(f"module 'threadhand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
