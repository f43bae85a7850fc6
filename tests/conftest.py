import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Servers' programs are often installed off an ordinary user's PATH.
os.environ["PATH"] += ":/usr/sbin"

# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

OUTSIDE_SETTINGS = ("THREADHAND_", "OPENAI_", "ANTHROPIC_", "DEEPSEEK_", "SLACK_", "DISCORD_")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    for name in list(os.environ):
        if name.startswith(OUTSIDE_SETTINGS) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("THREADHAND_HOME", str(tmp_path_factory.mktemp("home")))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                pytest.skip(f"needs {program}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("FORBID_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"A skip is not allowed here: {report.longrepr}"
    return report
