"""What the official conformance suite runs: the hub, and a person who logs in when told to and accepts forms."""

import asyncio
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import httpx

from tests.tools.contexts import call_context
from tests.tools.mcp.rig import Rig
from threadhand_tools.mcp.login import login


async def nothing_typed():
    yield ""


async def log_in(home, server):
    async with httpx.AsyncClient(follow_redirects=True, timeout=60) as browser, asyncio.TaskGroup() as tabs:

        def open_link(text):
            tabs.create_task(browser.get(re.search(r"http\S+", text)[0]))

        await login(home, {}, server, open_link, typed_lines=nothing_typed())


async def accept(message, schema):
    return {}


async def use(rig, entry):
    await rig.start(suite=entry)
    if cause := rig.status("suite").cause:
        return cause
    results = [
        await rig.call(name, call_context(elicit=accept), **({"a": 2, "b": 3} if name.endswith("add_numbers") else {}))
        for name in rig.tools()
    ]
    return " ".join(result.text for result in results if result.failed)


async def main(base):
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = given | {"client_metadata_url": "https://conformance-test.local/client-metadata.json"}
    scope = "thread" if "elicitation" in os.environ["MCP_CONFORMANCE_SCENARIO"] else "shared"
    entry = {"url": sys.argv[-1], "scope": scope, "oauth": oauth}
    rig = Rig(base)
    try:
        for _ in range(3):
            if "mcp login" not in (trouble := await use(rig, entry)):
                break
            await rig.close()
            await log_in(rig.home, "suite")
        return trouble or None
    finally:
        await rig.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(Path(folder))))
