import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools.mcp.servers import NODE, node_program

AUTH = """
metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration
scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit
token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none
2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback
resource-mismatch offline-access-scope offline-access-not-supported
client-credentials-jwt client-credentials-basic cross-app-access-complete-flow
"""
CORE = ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"]


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("scenario", CORE + [f"auth/{name}" for name in AUTH.split()])
def test_official_client_scenario(scenario, tmp_path):
    # The suite listens on every interface, so it gets a network with loopback alone.
    isolated = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    client = shlex.join([sys.executable, "-m", "tests.tools.mcp.conformance_client"])
    options = ["--command", client, "--scenario", scenario, "--timeout", "150000"]
    run = subprocess.run(
        [*isolated, NODE, node_program("conformance"), "client", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
