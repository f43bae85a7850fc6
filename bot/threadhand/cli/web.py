"""`threadhand web`: the console alone, for the operator."""

import asyncio
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from threadhand.adapters.terminal.conversation import local_person
from threadhand.app import App, open_app, store_of
from threadhand.cli.output import say
from threadhand.errors import UsageProblem
from threadhand.features.web import WebSettings
from threadhand.features.web.platform import OPERATOR
from threadhand.features.web.store import LINK_SECONDS, SignIn, SignIns
from threadhand.runners.temporal.requirements import require_cluster
from threadhand.serving.gateway import run_gateway
from threadhand.serving.logs import log_to_stderr
from threadhand.serving.process import stop_signal
from threadhand.session.events import Person
from threadhand.settings.loading import load_settings
from threadhand.settings.schema import Settings
from threadhand.store.store import Store
from threadhand_tools.locks import try_lock

USUAL_PORT = 8642
"""Tried first, so that a sign-in and a bookmark outlast a restart."""


def free_port(preferred: int = 0) -> int:
    with suppress(OSError), socket.create_server(("127.0.0.1", preferred)) as probe:
        return int(probe.getsockname()[1])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def console(flags: Mapping[str, object]) -> None:
    settings = load_settings(flags)
    if "web" in settings.features_off:
        raise UsageProblem("features_off names web. Take it out to use the console.")
    has_port = bool(settings.of(WebSettings).web_port)
    if settings.temporal_address:
        require_cluster(settings)
        if not has_port:
            raise UsageProblem("In a cluster the workers need web_port too. Set it in config.toml, and restart them.")
    with ExitStack() as stack:
        if not stack.enter_context(try_lock(settings.home / "serve.lock")):
            await _join(settings)
            return
        if not has_port:
            flags = {**flags, "web_port": free_port(USUAL_PORT), "web_host": "127.0.0.1", "web_url": ""}
            settings = load_settings(flags)
        log_to_stderr(settings.log_format)
        async with open_app(settings, flags) as app:
            await serve_alone(app, local_person())


async def serve_alone(app: App, person: Person) -> None:
    async def ready() -> None:
        await _offer_link(app.store, app.services.settings, person)
        say("Ctrl-C ends it.")

    with stop_signal() as stopping:
        await run_gateway(app, stopping, ready=ready)


async def _join(settings: Settings) -> None:
    """The bot is running already, so its own console is used."""
    if not settings.of(WebSettings).web_port:
        raise UsageProblem(
            f"Threadhand is already running on {settings.home}. Stop it, or set web_port and restart it: "
            "this command then gives a link to its console."
        )
    store = await store_of(settings)
    try:
        await _offer_link(store, settings, local_person())
    finally:
        await store.close()


async def _offer_link(store: Store, settings: Settings, person: Person) -> None:
    secret = await SignIns(store.database).new_link(SignIn(OPERATOR, person, "/threads/new"))
    link = f"{settings.of(WebSettings).web_origin()}/sign-in#{secret}"
    say(f"Open this link to sign in. It works once, for {LINK_SECONDS // 60} minutes:", "", f"  {link}", "")
    sys.stdout.flush()
    # With no display, Python would start a text browser in this terminal, which cannot sign in.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        opening = threading.Thread(target=webbrowser.open, args=[link], daemon=True)
        opening.start()
        await asyncio.to_thread(opening.join, 2)


async def sign_everybody_out() -> None:
    store = await store_of(load_settings())
    try:
        await SignIns(store.database).revoke_all(None)
    finally:
        await store.close()
    say("Everybody is signed out of the web console.")
