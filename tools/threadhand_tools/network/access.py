"""One command's place in its thread's network."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Self

from threadhand_tools.network.namespace import Namespace
from threadhand_tools.network.proxy.proxy import Caller
from threadhand_tools.network.record import HostReport
from threadhand_tools.tool import ToolError

PROXY_PORT = 3128


class NetworkAccess:
    """Close it once the command's last process has ended."""

    def __init__(
        self,
        namespace: Namespace | None,
        address: str,
        caller: Caller,
        *,
        direct: Sequence[str],
        on_close: Callable[[], None],
    ) -> None:
        """`address` is where this command finds the proxy, and `direct` the names that it reaches without the proxy.

        `namespace` is None where the thread's network could not start. The command then has no network.
        """
        self.has_network = namespace is not None
        self.address = address
        self.direct = (*direct, address)
        self.caller = caller
        self.connections: set[asyncio.Task[Any]] = set()
        self.proxy_url = f"http://{address}:{PROXY_PORT}"
        variables = {"http_proxy": self.proxy_url, "https_proxy": self.proxy_url, "no_proxy": ",".join(self.direct)}
        # curl reads only the lower-case http_proxy, and some clients only the upper case.
        self.env = variables | {name.upper(): value for name, value in variables.items()}
        # With descriptors of its own, a command that starts late cannot find another thread's under the same numbers.
        self._namespace = namespace and namespace.duplicate()
        self._on_close = on_close

    def wrap(self, bwrap_argv: Sequence[str]) -> list[str]:
        if self._namespace is None:
            raise ToolError("The command was stopped before it started.")
        return self._namespace.wrap(bwrap_argv)

    def take(self) -> HostReport:
        """The hosts since the last call. It still works after `close`."""
        return self.caller.record.take()

    def close(self) -> None:
        if self._namespace is None:
            return
        self._namespace.close()
        self._namespace = None
        for connection in self.connections:
            connection.cancel()
        self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
