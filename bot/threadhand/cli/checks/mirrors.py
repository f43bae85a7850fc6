"""Checks that package managers in the sandbox will trust the certificate of the mirror that they are set to use.

Without this, the first sign is a TLS error from `pip install` in somebody's thread, after half a minute of retries.
A manager that is left at its public registry is not checked.
"""

import asyncio
import os
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx

from threadhand.models.probe import Finding
from threadhand.settings.schema import Settings
from threadhand_tools.sandbox.packages.operator import without_credentials
from threadhand_tools.sandbox.packages.settings import PackageSettings, package_settings
from threadhand_tools.sandbox.trust import system_bundle, trust_of

ANSWER_SECONDS = 10
_SAVE_IT = "Save the certificate of the authority that signed it as a PEM file with no private key in it."


@dataclass(frozen=True)
class PackageMirror:
    manager: str
    url: str
    certificate: str
    """The file of certificate authorities that the manager is given in the sandbox, if it is given one."""
    cure: str
    """How to give the manager such a file, with `{file}` for its path."""

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc


async def check_mirrors(settings: Settings) -> list[Finding]:
    if settings.sandbox_network is False:
        return []
    host_settings = await asyncio.to_thread(package_settings, os.environ, proxies=False)
    passed_on = {name: settings.environ[name] for name in settings.sandbox_env if name in settings.environ}
    variables = host_settings.variables | settings.sandbox_vars | passed_on
    mirrors = [mirror for mirror in _mirrors(host_settings, variables) if mirror.url.startswith("https://")]
    if settings.sandbox_network == "allowlist" and settings.sandbox != "off":
        own = await asyncio.to_thread(package_settings, {**settings.environ, **variables}, proxies=False)
        trust = await asyncio.to_thread(lambda: trust_of(own.operator).for_real_servers)
        urls = {f"https://{urlsplit(url).netloc}/" for url in own.operator.mirrors if url.startswith("https://")}
        findings = list(await asyncio.gather(*(_check_for_proxy(url, trust) for url in sorted(urls))))
    else:
        findings = list(await asyncio.gather(*map(_check, mirrors)))
    for name, value in passed_on.items():
        # A value with a password differs from what commands get anyway, and is rightly a secret.
        if host_settings.variables.get(name) == value:
            detail = (
                f"sandbox_env names {name}, so its value counts as a secret, and a file that holds it cannot be "
                "published. Commands get it without that: remove it from sandbox_env."
            )
            findings.append(Finding("Variables", "warning", detail))
    return findings


def _mirrors(host_settings: PackageSettings, variables: Mapping[str, str]) -> Iterator[PackageMirror]:
    def first(*names: str) -> str:
        return next((variables[name] for name in names if variables.get(name)), "")

    if not first("PIP_TRUSTED_HOST"):
        certificate = first("PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
        for url in f"{first('PIP_INDEX_URL')} {first('PIP_EXTRA_INDEX_URL')}".split():
            yield PackageMirror("pip", without_credentials(url), certificate, "pip config set global.cert {file}")
    npm, uv = host_settings.npm, host_settings.uv
    if npm.get("strict-ssl") != "false":
        certificate = npm.get("cafile") or first("NODE_EXTRA_CA_CERTS")
        yield PackageMirror("npm", npm.get("registry", ""), certificate, "npm config set cafile {file}")
    uses_system_store = first("UV_NATIVE_TLS", "UV_SYSTEM_CERTS") or uv.get("native-tls") or uv.get("system-certs")
    url = first("UV_DEFAULT_INDEX", "UV_INDEX_URL") or uv.get("index-url", "")
    certificate = first("SSL_CERT_FILE") or (system_bundle() if uses_system_store else "")
    yield PackageMirror("uv", without_credentials(url), certificate, "export SSL_CERT_FILE={file} (then restart)")


async def _check_for_proxy(url: str, trust: ssl.SSLContext) -> Finding:
    """With the allow-list it is the proxy that verifies a mirror, with one list of authorities for all managers."""
    host = urlsplit(url).netloc
    try:
        refusal = await _refusal(url, trust)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return Finding(
            "Mirror", "warning", f"{host} cannot be reached ({str(error) or 'no answer'}). Check its address."
        )
    if not refusal:
        return Finding("Mirror", "ok", f"{host} has a certificate that the proxy trusts")
    cure = "Then name that file in SSL_CERT_FILE, in the home's .env."
    return Finding(
        "Mirror", "failed", f"The proxy does not trust the certificate of {host} ({refusal}). {_SAVE_IT} {cure}"
    )


async def _check(mirror: PackageMirror) -> Finding:
    name = f"Mirror for {mirror.manager}"
    try:
        refusal = await _certificate_refusal(mirror.url, mirror.certificate)
        if not refusal:
            return Finding(name, "ok", f"{mirror.host} has a certificate that commands trust")
        system = system_bundle()
        if system and not await _certificate_refusal(mirror.url, system):
            cure = f"As the bot's user, run: {mirror.cure.format(file=system)}"
            detail = f"The system trusts {mirror.host}, but {mirror.manager} may not use the system's list. {cure}"
            return Finding(name, "warning", detail)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return Finding(
            name, "warning", f"{mirror.host} cannot be reached ({str(error) or 'no answer'}). Check its address."
        )
    return Finding(
        name,
        "failed",
        f"Commands do not trust the certificate of {mirror.host} ({refusal}). {_SAVE_IT} Then, as the bot's user, run: "
        f"{mirror.cure.format(file='/path/to/that.pem')}",
    )


async def _certificate_refusal(url: str, authorities: str) -> str:
    """Empty if the server's certificate is trusted. Raises `httpx.HTTPError` if the server cannot be reached."""
    try:
        trust = await asyncio.to_thread(_trust, authorities)
    except OSError:
        return f"{authorities} holds no certificate that can be read"
    return await _refusal(url, trust)


async def _refusal(url: str, trust: ssl.SSLContext) -> str:
    try:
        async with httpx.AsyncClient(verify=trust, timeout=ANSWER_SECONDS) as client:
            await client.head(url)
    except httpx.ConnectError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise
        return str(error).partition("verify failed: ")[2].partition(" (_ssl")[0] or "it could not be verified"
    return ""


def _trust(authorities: str) -> ssl.SSLContext:
    """The public authorities, which every manager carries with it, and those in the file."""
    context = httpx.create_ssl_context(trust_env=False)
    if os.path.isdir(authorities):
        context.load_verify_locations(capath=authorities)
    elif authorities:
        context.load_verify_locations(cafile=authorities)
    return context
