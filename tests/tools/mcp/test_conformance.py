import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tools.mcp.servers import NODE, node_program

AUTH = """
metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration
scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined scope-step-up
token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none
2025-03-26-oauth-endpoint-fallback offline-access-scope offline-access-not-supported
"""
CORE = ["initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry"]
PASSES = CORE + [f"auth/{name}" for name in AUTH.split()]
# The suite wants the client to give up here. It would take a crash for that too, so the reason is checked.
PASSES_BY_REFUSING = {
    "auth/resource-mismatch": "does not match expected",
    "auth/scope-retry-limit": "refused the credentials (HTTP 403)",
}
MISSES = {
    "auth/2025-03-26-oauth-metadata-backcompat": "metadata issuer mismatch",
    "auth/client-credentials-basic": "Only client_credentials grant is supported",
    "auth/client-credentials-jwt": "Only client_credentials grant is supported",
    "auth/cross-app-access-complete-flow": "only supports jwt-bearer grant",
}
pytestmark = pytest.mark.needs("bwrap")


def suite(folder, *arguments):
    # It listens on every interface, so it gets a network with loopback alone.
    isolated = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    return subprocess.run(
        [*isolated, NODE, node_program("conformance"), *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_every_scenario_is_run_and_the_docs_give_the_score(tmp_path):
    official = re.findall(r"^ +- (\S+)", suite(tmp_path, "list", "--client").stdout, re.MULTILINE)
    assert sorted(official) == sorted([*PASSES, *PASSES_BY_REFUSING, *MISSES])
    docs = (Path(__file__).parents[3] / "docs/mcp.md").read_text()
    assert f"{len(official) - len(MISSES)} of the {len(official)}" in docs
    assert [scenario for scenario in MISSES if scenario not in docs] == []


@pytest.mark.parametrize("scenario", [*PASSES, *PASSES_BY_REFUSING, *MISSES])
def test_official_client_scenario(scenario, tmp_path):
    client = shlex.join([sys.executable, "-m", "tests.tools.mcp.conformance_client"])
    run = suite(tmp_path, "client", "--command", client, "--scenario", scenario, "--timeout", "150000")
    assert run.returncode == (1 if scenario in MISSES else 0), run.stdout
    if reason := (PASSES_BY_REFUSING | MISSES).get(scenario):
        assert reason in run.stdout
    else:
        assert "Client exited with code" not in run.stdout
