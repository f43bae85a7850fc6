"""Servers on loopback for the private network to reach: a site, a company's proxy and package registries."""

import asyncio
import base64
import hashlib
import io
import json
import socket
import ssl
import subprocess
import tarfile
import zipfile
from contextlib import asynccontextmanager, suppress

from aiohttp import web


class Site:
    """Answers with `files`, or else with a description of the request. It keeps connections alive."""

    def __init__(self, address="127.0.0.1", tls=None, port=0):
        self.address, self.tls, self.port = address, tls, port
        self.files = {}
        self.redirects = {}
        self.handlers = {}
        self.requests = []
        self.connections = set()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, self.address, self.port, ssl_context=self.tls).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _answer(self, request):
        self.requests.append(request)
        self.connections.add(request.transport)
        if request.headers.get("Expect"):
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if request.path in self.handlers:
            return await self.handlers[request.path](request)
        if request.path in self.redirects:
            return web.Response(status=302, headers={"Location": self.redirects[request.path]})
        if request.path in self.files:
            content_type, body = self.files[request.path]
            return web.Response(body=body, content_type=content_type)
        if self.files:
            return web.Response(status=404)
        digest = hashlib.sha256(await request.content.read()).hexdigest()
        return web.json_response({"path": request.raw_path, "headers": dict(request.headers), "sha256": digest})


def certificate(folder, name):
    """A server's TLS context for `name`, and the file that makes clients trust it."""
    authority, key, signed = folder / "authority.pem", folder / "key.pem", folder / "server.pem"
    new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    own = ["-subj", "/CN=Test", "-addext", "keyUsage=keyCertSign", "-keyout", folder / "authority.key"]
    subprocess.run([*new, *own, "-out", authority], check=True, capture_output=True)
    server = [
        "-subj",
        f"/CN={name}",
        "-addext",
        f"subjectAltName=DNS:{name},IP:127.0.0.2",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]
    signer = ["-CA", authority, "-CAkey", folder / "authority.key"]
    subprocess.run([*new, *server, *signer, "-keyout", key, "-out", signed], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(signed, key)
    return context, authority


def npm_files(base_url, package):
    """What an npm registry serves for the package in a folder."""
    manifest = json.loads((package / "package.json").read_text())
    name, version = manifest["name"], manifest["version"]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, dereference=True) as archive:
        archive.add(package, "package", filter=lambda each: None if "/node_modules" in each.name else each)
    path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()}"
    release = manifest | {"dist": {"tarball": base_url + path, "integrity": integrity}}
    index = {"name": name, "dist-tags": {"latest": version}, "versions": {version: release}}
    return {f"/{name}": ("application/json", json.dumps(index).encode()), path: ("application/gzip", packed.getvalue())}


def python_files(name, source):
    """What a Python package index serves for a package of one module."""
    info, packed = f"{name}-1.0.dist-info", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr(f"{name}.py", source)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    file = f"{name}-1.0-py3-none-any.whl"
    return {
        f"/simple/{name}/": ("text/html", f'<!DOCTYPE html><a href="/{file}">{file}</a>'.encode()),
        f"/{file}": ("application/zip", packed.getvalue()),
    }


def serve_git(site, folder):
    """Serves a new repository at /tide.git by git's smart protocol, pushes included."""
    script = (
        "git init -q -b main; echo high > level; git add .; git -c user.name=A -c user.email=a@localhost commit -qmA"
    )
    subprocess.run(script, shell=True, cwd=folder, check=True)

    async def backend(request):
        variables = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "anybody",
            "PATH_INFO": request.path.replace("/tide", "/"),
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        printed = subprocess.check_output(["git", "http-backend"], input=await request.read(), env=variables)
        head, _, body = printed.partition(b"\r\n\r\n")
        return web.Response(body=body, headers=dict(line.split(": ") for line in head.decode().split("\r\n")))

    for path in ("info/refs", "git-upload-pack", "git-receive-pack"):
        site.handlers[f"/tide.git/{path}"] = backend


@asynccontextmanager
async def raw_server(handle):
    """Yields the port of a server that calls `handle(reader, writer)`."""
    handlers = set()

    async def serve(reader, writer):
        handlers.add(asyncio.current_task())
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                await handle(reader, writer)
        finally:
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers)


async def pipe(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


class CompanyProxy:
    """Wants a password, and takes every name to one site. `received` is all that it was sent before a tunnel."""

    def __init__(self, site, password="p@ss"):
        self._site = site
        self._sign_in = b"Proxy-Authorization: Basic " + base64.b64encode(f"bot:{password}".encode())
        self.received = b""

    async def handle(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.received += head
        if self._sign_in not in head.split(b"\r\n"):
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        elif head.startswith(b"CONNECT"):
            from_site, to_site = await asyncio.open_connection("127.0.0.1", self._site.port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            try:
                await asyncio.gather(pipe(reader, to_site), pipe(from_site, writer))
            finally:
                to_site.close()
        else:
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied")
            self.received += await reader.read()


def closed_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
