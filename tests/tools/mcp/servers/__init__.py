"""Small real MCP servers, and ways to start them."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
MAPS_KEY = "maps-key-5f2a9c17e3b84d60"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
NODE_TOOLS = Path(os.environ.get("NODE_TOOLS") or CACHE / "threadhand/node-tools")
NODE = NODE_TOOLS / "node22/bin/node"
SANDBOX_READ = (FOLDER, Path(sys.prefix), Path(sys.base_prefix), NODE_TOOLS)
"""What a sandbox must see to run these servers."""


def lab_entry(**more):
    """The lab server over stdio."""
    return {"command": sys.executable, "args": [str(FOLDER / "lab.py")], **more}


def node_program(name):
    path = NODE_TOOLS / "node_modules/.bin" / name
    if not path.exists():
        pytest.skip(f"needs {name}: run .ci/node-tools")
    return str(path)


def filesystem_entry():
    return {"command": str(NODE), "args": [node_program("mcp-server-filesystem"), "${workspace}"], "trusted": True}


def browser_entry():
    options = "--headless --isolated --executablePath /usr/bin/chromium --chromeArg=--no-sandbox"
    quiet = "--no-usage-statistics --no-performance-crux"
    return {
        "command": str(NODE),
        "args": [node_program("chrome-devtools-mcp"), *options.split(), *quiet.split()],
        "env": {"CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1"},
        "scope": "thread",
    }


class Remote:
    """`with Remote("maps") as maps:` serves maps.py at `maps.url`, on loopback."""

    def __init__(self, name, transport="http"):
        self.name, self.transport, self.port = name, transport, 0

    @property
    def url(self):
        scheme = "ws" if self.transport == "websocket" else "http"
        path = "sse" if self.transport == "sse" else "mcp"
        return f"{scheme}://127.0.0.1:{self.port}/{path}" + (f"?key={MAPS_KEY}" if self.name == "maps" else "")

    def start(self):
        """Clients may connect at once: they wait in the socket's queue. A restart keeps the port."""
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            self.port = listener.getsockname()[1]
            argv = [sys.executable, FOLDER / f"{self.name}.py", self.transport, str(listener.fileno())]
            self.process = subprocess.Popen(argv, pass_fds=[listener.fileno()])
        return self

    def stop(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, stop
