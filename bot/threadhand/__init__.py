"""Threadhand's Python API: what your own tool or chat platform needs. See docs/python-api.md.

Each name is imported on first use, so `import threadhand` itself loads nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadhand.chat.platform import Attachment as Attachment
    from threadhand.chat.platform import ChannelInfo as ChannelInfo
    from threadhand.chat.platform import Gone as Gone
    from threadhand.chat.platform import IncomingMessage as IncomingMessage
    from threadhand.chat.platform import Limits as Limits
    from threadhand.chat.platform import Listener as Listener
    from threadhand.chat.platform import Location as Location
    from threadhand.chat.platform import Member as Member
    from threadhand.chat.platform import Page as Page
    from threadhand.chat.platform import Platform as Platform
    from threadhand.chat.platform import PlatformError as PlatformError
    from threadhand.chat.platform import PostingApp as PostingApp
    from threadhand.chat.platform import Rate as Rate
    from threadhand.chat.platform import TryLater as TryLater
    from threadhand.errors import Problem as Problem
    from threadhand.errors import UsageProblem as UsageProblem
    from threadhand.serving.gateway import serve as serve
    from threadhand.session.events import Person as Person
    from threadhand.session.log import Thread as Thread
    from threadhand.settings.loading import load_settings as load_settings
    from threadhand.settings.schema import Settings as Settings
    from threadhand.views.blocks import Block as Block
    from threadhand.views.blocks import Bold as Bold
    from threadhand.views.blocks import Button as Button
    from threadhand.views.blocks import Code as Code
    from threadhand.views.blocks import Correction as Correction
    from threadhand.views.blocks import Field as Field
    from threadhand.views.blocks import Form as Form
    from threadhand.views.blocks import Line as Line
    from threadhand.views.blocks import Link as Link
    from threadhand.views.blocks import Markdown as Markdown
    from threadhand.views.blocks import Message as Message
    from threadhand.views.blocks import Mono as Mono
    from threadhand.views.blocks import Option as Option
    from threadhand.views.blocks import Picker as Picker
    from threadhand.views.blocks import Ping as Ping
    from threadhand.views.blocks import Response as Response
    from threadhand.views.blocks import Span as Span
    from threadhand_tools.operator import read_only as read_only
    from threadhand_tools.tool import File as File
    from threadhand_tools.tool import Output as Output
    from threadhand_tools.tool import ToolError as ToolError

_DEFINED_IN = {
    "threadhand_tools.operator": "read_only",
    "threadhand_tools.tool": "File Output ToolError",
    "threadhand.errors": "Problem UsageProblem",
    "threadhand.settings.loading": "load_settings",
    "threadhand.settings.schema": "Settings",
    "threadhand.serving.gateway": "serve",
    "threadhand.session.events": "Person",
    "threadhand.session.log": "Thread",
    "threadhand.chat.platform": "Attachment ChannelInfo Gone IncomingMessage Limits Listener Location Member "
    "Page Platform PlatformError PostingApp Rate TryLater",
    "threadhand.views.blocks": "Block Bold Button Code Correction Field Form Line "
    "Link Markdown Message Mono Option Picker Ping Response Span",
}
_MODULE_OF = {name: module for module, names in _DEFINED_IN.items() for name in names.split()}

if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'threadhand' has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__():
        return __all__
