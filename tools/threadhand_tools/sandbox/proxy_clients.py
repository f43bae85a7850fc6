"""What makes the programs in a sandbox use their thread's proxy and resolver, and trust the proxy's certificates."""

import json
import re
import socket
from collections.abc import Mapping
from pathlib import Path

from threadhand_tools.network import resolver
from threadhand_tools.network.access import PROXY_PORT, NetworkAccess
from threadhand_tools.network.hosts import LOOPBACK_NAMES
from threadhand_tools.sandbox.trust import BUNDLE, FOR_CHROMIUM, FOR_JAVA, FOR_NODE, system_bundle

_OTHER_PROXY = re.compile(
    r"(https?|all|no|pip|p?npm_config(_https)?)_proxy|p?npm_config_(noproxy|cafile)", re.IGNORECASE
)
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO CARGO_HTTP_CAINFO AWS_CA_BUNDLE DENO_CERT "
    "NIX_SSL_CERT_FILE CONDA_SSL_VERIFY HEX_CACERTS_PATH HTTPLIB2_CA_CERTS CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"
)
# Where Chromium, Chrome and the Chrome that test tools download look for policies.
_BROWSER_FOLDERS = ("/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing")
# Node 22 warns at each start that its use of a proxy is experimental. An older Node refuses the option that mutes it.
_QUIET_NODE = """\
if (process.allowedNodeEnvironmentFlags.has("--use-env-proxy") && !/UNDICI-EHPA/.test(process.env.NODE_OPTIONS)) {
  process.env.NODE_OPTIONS += " --disable-warning=UNDICI-EHPA"; // For worker threads.
}
const emit = process.emit;
process.emit = function (name, warning) {
  return name === "warning" && warning && warning.code === "UNDICI-EHPA" ? false : emit.apply(this, arguments);
};
"""

FILES = {
    "resolv.conf": f"nameserver {resolver.ADDRESS}\n",
    # The host's own file names addresses that are out of reach here.
    "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n",
    "quiet-node.cjs": _QUIET_NODE,
}


def replaced_paths(folder: Path) -> dict[Path, Path]:
    """The system's paths that lead to a file in `folder` instead. They serve a program that drops its environment."""
    replaced = {"/etc/resolv.conf": "resolv.conf", "/etc/hosts": "hosts", system_bundle(): BUNDLE}
    replaced |= dict.fromkeys(_BROWSER_FOLDERS, FOR_CHROMIUM)
    return {Path(path): folder / name for path, name in replaced.items() if path}


def environment_for(access: NetworkAccess, given: Mapping[str, str], folder: Path) -> dict[str, str]:
    """`given`, for a command that finds `FILES` and the authorities in `folder`."""
    # Any other proxy is out of reach, and a client would prefer it to the thread's.
    environment = {name: value for name, value in given.items() if not _OTHER_PROXY.fullmatch(name)}
    environment |= access.env | dict.fromkeys(_BUNDLE_VARIABLES.split(), str(folder / BUNDLE))
    environment |= dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), access.proxy_url)
    environment |= {"NODE_EXTRA_CA_CERTS": str(folder / FOR_NODE), "NODE_USE_ENV_PROXY": "1"}
    options = {
        "NODE_OPTIONS": f"--require {json.dumps(str(folder / 'quiet-node.cjs'), ensure_ascii=False)}",
        "JAVA_TOOL_OPTIONS": _java_options(access, folder),
    }
    return environment | {name: f"{given.get(name, '')} {value}".lstrip() for name, value in options.items()}


def _java_options(access: NetworkAccess, folder: Path) -> str:
    options = [
        f"-D{scheme}.proxyHost={access.address} -D{scheme}.proxyPort={PROXY_PORT}" for scheme in ("http", "https")
    ]
    if not set(LOOPBACK_NAMES) <= set(access.direct):
        options.append("-Dhttp.nonProxyHosts=")
    # Maven 3.9 heeds the proxy's properties only when it is told to.
    options.append("-Daether.connector.http.useSystemProperties=true")
    return " ".join([*options, f'-Djavax.net.ssl.trustStore="{folder / FOR_JAVA}"'])
