"""The deployment files, as read by the programs that they are written for. No container is started."""

import json
import os
import re
import shutil
import subprocess

import pytest

from bot.settings.schema import Settings
from tests.packaging.installs import ROOT

DRAIN_SECONDS = Settings.model_fields["drain_seconds"].default
FOR_BUBBLEWRAP = {"seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"}


@pytest.fixture
def compose(tmp_path):
    for file in ROOT.glob("config/compose*.yaml"):
        shutil.copy(file, tmp_path)

    def compose(file):
        command = ["docker-compose", "--file", tmp_path / file, "config", "--format", "json"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)

    return compose


def check_service(service):
    assert set(service["security_opt"]) >= FOR_BUBBLEWRAP
    assert [(volume["source"], volume["target"]) for volume in service["volumes"]] == [("home", "/data")]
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


@pytest.mark.parametrize("file", ["Dockerfile", "config/compose.cluster.yaml", "config/threadhand.service"])
def test_only_real_settings_are_set(file):
    names = {name.lower() for name in re.findall(r"THREADHAND_(\w+)", (ROOT / file).read_text())}
    assert names
    assert names <= set(Settings.model_fields)
