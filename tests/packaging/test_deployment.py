"""The deployment files, as read by the programs that they are written for. No container is started."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.packaging.installs import ROOT
from threadhand.settings.schema import Settings

DRAIN_SECONDS = Settings.model_fields["drain_seconds"].default
FOR_BUBBLEWRAP = {"seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"}


@pytest.fixture
def compose(tmp_path):
    for file in ROOT.glob("config/compose*.yaml"):
        shutil.copy(file, tmp_path)

    def compose(*files):
        command = ["docker-compose", *(f"--file={tmp_path / file}" for file in files), "config", "--format", "json"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)

    return compose


def check_service(service):
    assert set(service["security_opt"]) >= FOR_BUBBLEWRAP
    assert [(volume["source"], volume["target"]) for volume in service["volumes"]] == [("home", "/data")]
    assert service["extra_hosts"] == ["host.docker.internal=host-gateway"]
    assert "healthcheck" not in service  # The image's own check holds for workers too.
    assert int(service["stop_grace_period"].removesuffix("s")) > DRAIN_SECONDS


@pytest.mark.needs("docker-compose")
def test_one_machine_needs_no_env_file(compose):
    check_service(json.loads(compose("compose.yaml").stdout)["services"]["threadhand"])


@pytest.mark.needs("docker-compose")
def test_the_cluster_shares_one_home_and_one_database(compose, tmp_path):
    assert "set it in config/.env" in compose("compose.cluster.yaml").stderr
    (tmp_path / ".env").write_text("POSTGRES_PASSWORD=abc123\nDISCORD_TOKEN=token\n")
    services = json.loads(compose("compose.cluster.yaml").stdout)["services"]
    for name in ("gateway", "worker"):
        check_service(services[name])
        environment = services[name]["environment"]
        assert environment["THREADHAND_DATABASE_URL"] == "postgresql://threadhand:abc123@postgres/threadhand"
        assert environment["DISCORD_TOKEN"] == "token"
    assert not any("ports" in service for service in services.values())


@pytest.mark.needs("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    text = (ROOT / "config/threadhand.service").read_text()
    unit = tmp_path / "threadhand.service"
    # The check wants a program that exists.
    unit.write_text(text.replace("/opt/threadhand/bin/threadhand", shutil.which("true")))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if unit.name in line]) == (0, [])
    assert int(re.search(r"TimeoutStopSec=(\d+)", text)[1]) > DRAIN_SECONDS
    assert "OOMPolicy=continue" in text.partition("[Service]")[2].splitlines()


@pytest.mark.needs("docker-compose")
def test_the_manual_s_override_file_mounts_keys_in_the_user_s_folder(compose, tmp_path):
    (override,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    (tmp_path / "compose.override.yaml").write_text(override)
    service = json.loads(compose("compose.yaml", "compose.override.yaml").stdout)["services"]["threadhand"]
    assert {volume["target"] for volume in service["volumes"]} == {"/data", "/home/threadhand/.ssh"}
    assert "--create-home threadhand" in (ROOT / "Dockerfile").read_text()


def test_the_image_is_given_every_package_of_the_wheel():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    dockerfile = (ROOT / "Dockerfile").read_text()
    for package in (Path(folder).parts[0] for folder in packages["packages"]):
        assert f"COPY {package} {package}" in dockerfile
        assert f"!{package}" in (ROOT / ".dockerignore").read_text().splitlines()
    assert "/opt/uv/bin/uvx /usr/local/bin/" in dockerfile


@pytest.mark.needs("apparmor_parser")
def test_apparmor_reads_the_profile():
    text = (ROOT / "config/apparmor-bwrap").read_text()
    assert "  userns,\n" in text
    if not Path("/etc/apparmor.d/abi/4.0").exists():
        # Debian 12's parser is older than this rule, so it can check only the rest.
        text = text.replace("abi/4.0", "abi/3.0").replace("  userns,\n", "")
    command = ["apparmor_parser", "--skip-kernel-load", "--skip-cache", "--names"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["threadhand-bwrap"]), done.stderr


@pytest.mark.parametrize("file", ["Dockerfile", "config/compose.cluster.yaml", "config/threadhand.service"])
def test_only_real_settings_are_set(file):
    names = {name.lower() for name in re.findall(r"THREADHAND_(\w+)", (ROOT / file).read_text())}
    assert names
    assert names <= set(Settings.model_fields)
