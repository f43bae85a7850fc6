import functools
import http.server
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest

from threadhand_tools.sandbox.packages.hosts import package_hosts
from threadhand_tools.sandbox.packages.operator import without_credentials
from threadhand_tools.sandbox.packages.settings import mirror_secrets, package_settings

PASSWORD = "hunter2"
SETTINGS_FILES = (
    *(".pip/pip.conf", ".npmrc", ".config/uv/uv.toml", ".gitconfig", ".yarnrc", ".yarnrc.yml"),
    *(".cargo/config.toml", ".m2/settings.xml"),
)


@pytest.fixture
def host(tmp_path):
    """Writes files into the operator's home, and returns the bot's environment."""

    def host(files=None, **variables):
        home = tmp_path / "operator"
        for name, text in (files or {}).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        return {"HOME": str(home), "PATH": os.environ["PATH"], **variables}

    return host


@pytest.fixture
def mirror(tmp_path):
    """An HTTPS file server with a certificate of its own. Gives its URL, the certificate and the served folder."""
    certificate, key, folder = tmp_path / "mirror.pem", tmp_path / "mirror.key", tmp_path / "served"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mirror"
    options = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*request.split(), *options.split(), "-out", certificate, "-keyout", key], check=True)
    folder.mkdir()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", certificate, folder
        server.shutdown()


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://dana:p@ss@mirror.test/simple", "https://mirror.test/simple"),
        ("https://token@mirror.test/@scope/?key=1", "https://mirror.test/@scope/"),
        ("dana:word@proxy.test:8080", "proxy.test:8080"),
        ("https://a:b@one.test,https://c:d@two.test,direct", "https://one.test,https://two.test,direct"),
        ("inner=https://a:b@mirror.test", "inner=https://mirror.test"),
    ],
)
def test_an_address_loses_its_credentials(given, kept):
    assert without_credentials(given) == kept


async def test_settings_reach_commands_and_no_password_does(make, host, enabled):
    login = f"dana:{PASSWORD}@"
    files = {
        ".config/pip/pip.conf": f"\ufeff[global]\r\nindex_url = https://{login}pip.test/simple\r\n",
        ".npmrc": f"@acme:registry = https://{login}npm.test/\n//npm.test/:_authToken={PASSWORD}\nregistry=${{A}}\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "https://{login}uv.test/simple"\ndefault = true\n',
        ".gitconfig": f'[url "https://{login}git.test/"]\ninsteadOf = https://forge.test/\n'
        f"[http]\nextraHeader = Authorization: {PASSWORD}\n",
    }
    environ = host(files, HTTPS_PROXY=f"http://{login}proxy.test:8080", npm_config__auth=PASSWORD, A=PASSWORD)
    bench = make(enabled=enabled, environ=environ, variables={"PLAIN": "a-value-that-is-no-secret"})
    text = await bench.printed("env; cat $npm_config_globalconfig ${XDG_CONFIG_DIRS%%:*}/uv/uv.toml")
    assert PASSWORD not in text
    for expected in (
        "PIP_INDEX_URL=https://pip.test/simple",
        "@acme:registry=https://npm.test/",
        'url = "https://uv.test/simple"',
        "HTTPS_PROXY=http://proxy.test:8080",
        "no_proxy=localhost,127.0.0.1,::1",
        "PLAIN=a-value-that-is-no-secret",
    ):
        assert expected in text
    assert await bench.printed("git ls-remote --get-url https://forge.test/app") == "https://git.test/app"
    assert bench.sandbox.secrets == ()


async def test_the_settings_that_live_in_home_lose_their_passwords_too(make, host):
    login = f"dana:{PASSWORD}@"
    files = {
        ".cargo/config.toml": f'[registries.acme]\nindex = "sparse+https://{login}cargo.test/"\ntoken = "{PASSWORD}"\n',
        ".yarnrc.yml": f"npmAuthToken: {PASSWORD}\nnpmScopes:\n  acme:\n    npmRegistryServer: https://{login}yarn.test\n",
        ".m2/settings.xml": f"""\ufeff<?xml version="1.0" encoding="UTF-8"?>
            <settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">
              <servers><server><id>acme</id><password>{PASSWORD}</password></server></servers>
              <mirrors><mirror><id>acme</id><mirrorOf>*</mirrorOf><url>https://{login}maven.test/</url></mirror></mirrors>
              <profiles><profile><id>a</id><properties><key>{PASSWORD}</key></properties></profile></profiles>
            </settings>""",
    }
    bench = make(environ=host(files, GOPRIVATE="git.test/*", GOPROXY="direct"))
    text = await bench.printed("env; cd; cat .cargo/config.toml .yarnrc.yml .m2/settings.xml")
    assert PASSWORD not in text
    for expected in ("sparse+https://cargo.test/", "https://yarn.test", "https://maven.test/", "GOPRIVATE=git.test/*"):
        assert expected in text
    assert "GOPROXY=direct" in text


async def test_a_changed_file_reaches_the_next_command_unless_a_command_has_its_own(make, host):
    def mirrors(name):
        return {".pip/pip.conf": f"[global]\nindex-url = https://{name}\n", ".npmrc": f"registry=https://{name}\n"}

    bench, line = make(environ=host(mirrors("one.test"))), "echo $PIP_INDEX_URL; grep -v cafile ~/.npmrc"
    assert await bench.printed(line) == "https://one.test\nregistry=https://one.test"
    host(mirrors("second.test"))
    assert await bench.printed(f"{line}; echo own > ~/.npmrc") == "https://second.test\nregistry=https://second.test"
    host(mirrors("the-third.test"))
    assert await bench.printed(line) == "https://the-third.test\nown"


async def test_settings_are_not_written_through_a_link_that_a_command_left(make, host, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    bench = make(environ=host())
    await bench.printed(f"ln -s {outside} ~/.cargo; ln -s {outside}/npmrc ~/.npmrc; mkfifo ~/.yarnrc.yml")
    host({".cargo/config.toml": '[registries.a]\nindex = "https://a.test"', ".npmrc": "registry=https://a.test"})
    await bench.printed("true")
    assert list(outside.iterdir()) == []


def test_a_token_in_a_mirrors_path_is_a_secret(host):
    token = "k3y0f7h3m1rr0r4ndm0r3x9z"
    package_settings(host({".pip/pip.conf": f"[global]\nindex-url = https://a.test/{token}/simple"}), proxies=False)
    assert token in mirror_secrets()


def test_broken_settings_files_are_passed_over(host):
    environ = host(dict.fromkeys(SETTINGS_FILES, "[[ = \0"))
    assert package_settings(environ | {"PIP_INDEX_URL": "https://a.test"}, proxies=True).variables["PIP_INDEX_URL"]


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("text", ["-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----", "TOKEN=1"])
async def test_a_certificate_setting_opens_no_other_kind_of_file(make, host, text):
    environ = host({"ca.pem": text})
    path = f"{environ['HOME']}/ca.pem"
    assert (await make(environ=environ | {"SSL_CERT_FILE": path}).run(f"cat {path}")).failed


@pytest.mark.needs("bwrap", "openssl", "curl")
async def test_curl_and_git_trust_the_hosts_certificate_even_from_the_bots_home(make, host, mirror, tmp_path):
    url, certificate, folder = mirror
    subprocess.run("git init -q --bare . && git update-server-info", shell=True, cwd=folder, check=True)
    lines = [f"curl -fsS {url}/HEAD", f"git ls-remote {url}"]
    untrusting = make("a", environ=host())
    assert [(await untrusting.run(line)).failed for line in lines] == [True, True]

    certificate = shutil.copy(certificate, tmp_path / "bot/ca.pem")
    environ = host({".gitconfig": f"[http]\nsslCAInfo = {certificate}\n"}, CURL_CA_BUNDLE=str(certificate))
    await make("b", environ=environ).printed(" && ".join(lines))


@pytest.mark.slow
@pytest.mark.needs("bwrap", "openssl")
@pytest.mark.parametrize("manager", ["pip", "uv pip"])
async def test_python_packages_install_from_the_hosts_mirror(make, host, mirror, monkeypatch, manager):
    url, certificate, folder = mirror
    (folder / "greet").mkdir()
    with zipfile.ZipFile(folder / "greet/greet-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greet.py", "print('hello')")
        wheel.writestr("greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
        wheel.writestr("greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greet-1.dist-info/RECORD", "")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    files = {
        ".config/pip/pip.conf": f"[global]\nindex-url = {url}\ncert = {certificate}\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "{url}"\ndefault = true\n',
    }
    bench = make(environ=host(files, **({"SSL_CERT_FILE": str(certificate)} if manager == "uv pip" else {})))
    # Without the mirror's settings, the install would go to a public index.
    assert url in await bench.printed("echo $PIP_INDEX_URL")
    assert url in await bench.printed("cat ${XDG_CONFIG_DIRS%%:*}/uv/uv.toml")
    await bench.printed(f"{manager} install --target . greet")
    assert await bench.printed("python -m greet") == "hello"


@pytest.mark.slow
@pytest.mark.needs("bwrap", "openssl", "npm", "pnpm")
@pytest.mark.parametrize("manager", ["npm", "pnpm"])
async def test_node_managers_use_the_hosts_mirror_unless_the_project_names_its_own(make, host, mirror, manager):
    url, certificate, folder = mirror
    versions = {"4.5.6": {"name": "greet", "version": "4.5.6"}}
    (folder / "greet").write_text(json.dumps({"name": "greet", "dist-tags": {"latest": "4.5.6"}, "versions": versions}))
    bench = make(environ=host({".npmrc": f"registry={url}/\ncafile={certificate}\n"}))
    assert await bench.printed(f"{manager} config get registry") == f"{url}/"
    assert "4.5.6" in await bench.printed(f"{manager} view greet version")
    own = f"echo {{}} > package.json; echo registry={url}/own/ > .npmrc; {manager} config get registry"
    assert await bench.printed(own) == f"{url}/own/"


@pytest.mark.slow
@pytest.mark.needs("npm", "pnpm")
def test_the_managers_name_their_hosts(host, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("node", "npm", "pnpm", "bash", "env"):
        (folder / name).symlink_to(shutil.which(name))
    for name in ("pip", "uv"):
        (folder / name).symlink_to(Path(sys.executable).parent / name)
    alone = {"PATH": str(folder), "PIP_CONFIG_FILE": os.devnull, "UV_CONFIG_FILE": os.devnull}

    defaults = package_hosts(host(**alone))
    assert {manager for managers in defaults.values() for manager in managers} == {"pip", "uv", "npm", "pnpm"}

    files = {".npmrc": f"registry=https://npm.test:8443/\n@acme:registry=https://dana:{PASSWORD}@Acme.test/\n"}
    mirrors = {"PIP_INDEX_URL": "https://python.test/simple", "UV_DEFAULT_INDEX": "https://python.test/simple"}
    assert package_hosts(host(files, **alone, **mirrors)) == {
        "python.test": ["pip", "uv"],
        "npm.test:8443": ["npm", "pnpm"],
        "acme.test": ["npm", "pnpm"],
    }
