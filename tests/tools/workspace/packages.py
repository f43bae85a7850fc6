"""A pip project and a pnpm project, each with one dependency, and a registry on loopback that serves both."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web

WHEEL = "tides-1.0-py3-none-any.whl"
TARBALL = "tides-1.0.0.tgz"
PNPM_LOCK = """\
lockfileVersion: '9.0'
settings: {{autoInstallPeers: true, excludeLinksFromLockfile: false}}
importers:
  .:
    dependencies:
      tides: {{specifier: 1.0.0, version: 1.0.0}}
packages:
  tides@1.0.0:
    resolution: {{integrity: {integrity}}}
snapshots:
  tides@1.0.0: {{}}
"""
ADDRESS = "127.0.0.2"
"""In a sandbox, 127.0.0.1 is the sandbox itself. This address goes through the proxy."""


@dataclass(frozen=True)
class Example:
    files: dict[str, str]
    setup_command: str
    check: str
    """Prints `six` once the dependency is installed."""


@dataclass
class PackageRegistry:
    host: str = ""
    examples: dict[str, Example] = field(default_factory=dict)
    downloads: list[str] = field(default_factory=list)
    """Each package file that was sent. Index pages do not count: pip asks for those every time."""


@asynccontextmanager
async def package_registry():
    registry, packages = PackageRegistry(), {WHEEL: _wheel(), TARBALL: _tarball()}

    async def index(request):
        return web.Response(text=f'<!DOCTYPE html><a href="/files/{WHEEL}">{WHEEL}</a>', content_type="text/html")

    async def package(request):
        registry.downloads.append(name := request.match_info["name"])
        # As public registries do. pip keeps only what the server lets it keep.
        return web.Response(body=packages[name], headers={"Cache-Control": "max-age=365000000, immutable, public"})

    app = web.Application()
    app.add_routes([web.get("/simple/tides/", index), web.get("/files/{name}", package)])
    app.add_routes([web.get("/tides/-/{name}", package)])
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, ADDRESS, 0).start()
        registry.host = f"{ADDRESS}:{runner.addresses[0][1]}"
        url = f"http://{registry.host}"
        registry.examples = {"pip": _pip_example(url), "pnpm": _pnpm_example(url, packages[TARBALL])}
        yield registry
    finally:
        await runner.cleanup()


def _pip_example(url):
    no_other_index = "PIP_CONFIG_FILE=/dev/null PIP_EXTRA_INDEX_URL= PIP_DISABLE_PIP_VERSION_CHECK=1"
    install = f".venv/bin/pip install --index-url {url}/simple --trusted-host {ADDRESS} -r requirements.txt"
    return Example(
        {"requirements.txt": "tides==1.0\n"},
        f"python3 -m venv .venv && {no_other_index} {install}",
        ".venv/bin/python -c 'import tides; print(tides.HIGH)'",
    )


def _pnpm_example(url, tarball):
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
    manifest = {"name": "app", "version": "1.0.0", "dependencies": {"tides": "1.0.0"}}
    return Example(
        {"package.json": json.dumps(manifest), "pnpm-lock.yaml": PNPM_LOCK.format(integrity=integrity)},
        f"pnpm install --frozen-lockfile --registry {url}/ --config.update-notifier=false",
        """node -p 'require("tides")'""",
    )


def _wheel():
    files = {
        "tides.py": "HIGH = 'six'\n",
        "tides-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tides\nVersion: 1.0\n",
        "tides-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tides-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _tarball():
    files = {"package.json": b'{"name": "tides", "version": "1.0.0"}', "index.js": b"module.exports = 'six';"}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
