"""An HTTPS server in a process of its own, with one large file and the npm packages of a node_modules folder."""

import asyncio
import json
import ssl
import sys
from pathlib import Path

from aiohttp import web

from tests.tools.network.servers import Site, npm_files

ADDRESS = "127.0.0.2"
BLOCK = 1_000_000


def needed(package, found):
    """Adds the folder of each package that this one depends on, as Node would find it."""
    found.add(package)
    manifest = json.loads((package / "package.json").read_text())
    for name in manifest.get("dependencies", {}) | manifest.get("peerDependencies", {}):
        places = (folder / "node_modules" / name for folder in (package, *package.parents))
        if (place := next(filter(Path.exists, places), None)) and place not in found:
            needed(place, found)
    return found


def stock(site, url, package):
    for folder in sorted(needed(package, set())):
        for path, (kind, body) in npm_files(url, folder).items():
            if kind == "application/json" and path in site.files:
                index = json.loads(site.files[path][1])
                index["versions"] |= json.loads(body)["versions"]
                body = json.dumps(index).encode()
            site.files[path] = (kind, body)


async def large(request):
    size, block = int(request.query["size"]), bytes(BLOCK)
    response = web.StreamResponse(headers={"Content-Length": str(size)})
    await response.prepare(request)
    for _ in range(size // BLOCK):
        await response.write(block)
    return response


async def main(certificates, package):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / "server.pem", certificates / "key.pem")
    async with Site(ADDRESS, tls) as site:
        site.handlers["/large"] = large
        stock(site, f"https://{ADDRESS}:{site.port}", package)
        print(f"{ADDRESS}:{site.port}", sum(path.endswith(".tgz") for path in site.files), flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
