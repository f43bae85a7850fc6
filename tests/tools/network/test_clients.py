"""Real clients in a real sandbox, through opened TLS. Each finds the mirror only in the operator's own settings."""

import os
import sys
from ipaddress import ip_network
from pathlib import Path

import pytest

from tests.tools.mcp.servers import CACHE, NODE_TOOLS
from tests.tools.network.registries import cargo_files, go_files, maven_files
from tests.tools.network.servers import Site, npm_files, python_files, serve_git
from tests.tools.shell.conftest import make  # noqa: F401
from threadhand_tools.network.thread_network import ThreadNetwork

pytestmark = [pytest.mark.slow, pytest.mark.needs("bwrap", "nsenter", "openssl")]

NODE_22 = NODE_TOOLS / "node22/bin"
GO = CACHE / "threadhand/toolchains/bin"
GRADLE = CACHE / "threadhand/gradle/bin"
PYTHON = Path(sys.executable).parent

IN_MODULES = "&& cat node_modules/tide/level"
PNPM = f"pnpm add --config.update-notifier=false --config.fetch-retries=0 tide {IN_MODULES} && [ ! -e .pnpm-store ]"
NPMRC = {".npmrc": "registry={url}/\ncafile={authority}\n"}
POM = (
    "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>"
    "<parent><groupId>test</groupId><artifactId>tide</artifactId><version>1</version></parent></project>"
)
JAVA = (
    "class Get { public static void main(String[] url) throws Exception {"
    "new java.net.URI(url[0]).toURL().openStream().transferTo(System.out); }}"
)
BUILD = """repositories { maven { url = System.getenv("URL") + "/maven" } }
println configurations.detachedConfiguration(dependencies.create("test:tide:1@pom")).singleFile.text.find("high")"""
FETCH = "node -e 'fetch(process.argv[1]).then(got => got.text()).then(console.log)' $URL/level"
AXIOS = f"""NODE_PATH={NODE_TOOLS}/axios/node_modules node -e 'require("axios").get(process.argv[1])
    .then(got => console.log(got.data), error => console.log(error.message))' $URL/level"""


def tool(name):
    return NODE_TOOLS / name / "node_modules/.bin"


def client(line, files=None, *, path=(), needs=()):
    """`files` are the operator's settings, and `path` the folders of programs that .ci/run installs."""
    missing = [folder for folder in path if not folder.exists()]
    skip = pytest.mark.skipif(bool(missing), reason=f"needs {missing}; run .ci/run")
    return line, files or {}, path, [pytest.mark.needs(*needs), skip]


CLIENTS = {
    "curl": client("curl -fsS $URL/level", needs=["curl"]),
    "git": client("git clone -q $URL/tide.git && cat tide/level", needs=["git"]),
    "pip": client(
        "python -m pip install -q --retries 0 --disable-pip-version-check -t got tide && cat got/tide.py",
        {".pip/pip.conf": "[global]\nindex-url = {url}/simple\ncert = {authority}\n"},
        path=[PYTHON],
    ),
    "uv": client(
        "UV_HTTP_RETRIES=0 uv pip install -q -p python --target got tide && cat got/tide.py",
        {".config/uv/uv.toml": '[[index]]\nurl = "{url}/simple"\ndefault = true\n'},
        path=[PYTHON],
    ),
    "npm": client(f"npm install --no-update-notifier --fetch-retries 0 tide {IN_MODULES}", NPMRC, needs=["npm"]),
    "pnpm 10": client(PNPM, NPMRC, needs=["pnpm"]),
    "pnpm 12": client(PNPM, NPMRC, path=[tool("pnpm"), NODE_22]),
    "pnpm 12, its own file": client(
        PNPM, {".config/pnpm/config.yaml": "registry: {url}/\n"}, path=[tool("pnpm"), NODE_22]
    ),
    "Yarn 1": client(f"yarn add --silent tide {IN_MODULES}", NPMRC, path=[tool("yarn-classic"), NODE_22]),
    "Yarn 4": client(
        f"YARN_HTTP_RETRY=0 YARN_NODE_LINKER=node-modules YARN_NPM_MINIMAL_AGE_GATE=0 yarn add tide {IN_MODULES}",
        NPMRC,
        path=[tool("yarn"), NODE_22],
    ),
    "cargo": client(
        "cargo init -q --vcs none --name app && echo 'tide = \"1\"' >> Cargo.toml && CARGO_NET_RETRY=0 cargo fetch -q "
        "&& cat ~/.cargo/registry/src/*/tide-1.0.0/src/lib.rs",
        {
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "own"\n'
            '[source.own]\nregistry = "sparse+{url}/cargo/"'
        },
        needs=["cargo"],
    ),
    "Go": client(
        "go mod download -modcacherw code.test/tide@v1.0.0 && cat ~/go/pkg/mod/code.test/tide@v1.0.0/level",
        {".config/go/env": "GOPROXY={url}/go\nGONOSUMDB=code.test\n"},
        path=[GO],
    ),
    "Maven": client(
        f"echo '{POM}' > pom.xml && mvn -q -B validate && grep -o high ~/.m2/repository/test/tide/1/tide-1.pom",
        {
            ".m2/settings.xml": "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf>"
            "<url>{url}/maven</url></mirror></mirrors></settings>"
        },
        needs=["mvn"],
    ),
    "Gradle": client(
        f"echo '{BUILD}' > build.gradle && gradle -q --no-daemon help | grep ^high",
        path=[GRADLE],
        needs=["javac"],
    ),
    "Java": client(f"echo '{JAVA}' > Get.java && java Get.java $URL/level", needs=["javac"]),
    "Chromium": client(
        "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update "
        "--dump-dom $URL/level 2>/dev/null | grep -o '>high<' | tr -d '<>'",
        needs=["chromium"],
    ),
    "Node's fetch": client(FETCH, path=[NODE_22]),
    "axios": client(AXIOS, path=[NODE_22, NODE_TOOLS / "axios"]),
}


@pytest.fixture
async def mirror(tls, tmp_path_factory):
    async with Site(tls=tls[0]) as site:
        site.host = f"docs.test:{site.port}"
        site.url = f"https://{site.host}"
        package = tmp_path_factory.mktemp("package")
        (package / "level").write_text("high")
        (package / "package.json").write_text('{"name": "tide", "version": "1.0.0"}')
        site.files = npm_files(site.url, package) | python_files("tide", "high") | {"/level": ("text/plain", b"high")}
        site.files |= cargo_files(site.url) | go_files() | maven_files()
        serve_git(site, tmp_path_factory.mktemp("origin"))
        yield site


@pytest.fixture
def thread(make, mirror, tls, tmp_path, monkeypatch):  # noqa: F811
    async def lookup(name):
        return ["127.0.0.1"] if name == "docs.test" else []

    def thread(name, files, path, allowed_hosts):
        home = tmp_path / "operator"
        for file, text in files.items():
            (home / file).parent.mkdir(parents=True, exist_ok=True)
            (home / file).write_text(text.format(url=mirror.url, authority=tls[1]))
        monkeypatch.setenv("PATH", os.pathsep.join([*map(str, path), os.environ["PATH"]]))
        environ = {"HOME": str(home), "PATH": os.environ["PATH"], "SSL_CERT_FILE": str(tls[1])}
        network = ThreadNetwork(allowed_hosts=allowed_hosts, private_networks=[ip_network("127.0.0.1")], lookup=lookup)
        bench = make(
            name,
            private_network=network,
            environ=environ,
            variables={"URL": mirror.url},
            read=[GO.parent, GRADLE.parent, NODE_TOOLS],
        )
        (bench.folders.root / "package.json").write_text("{}")
        return bench

    return thread


@pytest.mark.parametrize(
    ("line", "files", "path"), [pytest.param(*each[:3], marks=each[3], id=name) for name, each in CLIENTS.items()]
)
async def test_a_client_is_refused_by_name_and_downloads_once_the_host_is_allowed(thread, mirror, line, files, path):
    # Yarn 1 tries again for 12 seconds, whatever it is told, and Gradle is slow to start.
    if not line.startswith("yarn") and "gradle" not in line:
        refused = await thread("a", files, path, []).run(line)
        assert mirror.host in refused.hosts_refused, refused.text
        assert mirror.requests == []

    output = await thread("b", files, path, [mirror.host]).run(line)
    assert not output.failed and "high\n[" in output.text, output.text
    assert output.hosts_reached == (mirror.host,)
    assert mirror.host not in output.hosts_refused
    assert "UNDICI" not in output.text
