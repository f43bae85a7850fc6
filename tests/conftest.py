import os
import shutil
import signal
from pathlib import Path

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

OUTSIDE_SETTINGS = ("THREADHAND_", "OPENAI_", "ANTHROPIC_", "DEEPSEEK_", "SLACK_", "DISCORD_", "OTEL_")

# `make test` leaves out what is marked `slow`. These tables mark whole kinds of test.
SLOW_PATHS = (
    "bench/",
    "chaos/",
    "cluster/",
    "packaging/",
    "models/test_fuzz.py",
    "stories/test_limits.py",
    "stories/test_pull_requests.py",
    "tools/workspace/test_publish.py",
    # Each test in these starts one Python program or several.
    "adapters/terminal/test_chat.py",
    "adapters/terminal/test_run.py",
    "cli/test_demo.py",
    "cli/test_doctor.py",
    "cli/test_main.py",
    "cli/test_records.py",
    "cli/test_setup.py",
    "stories/test_running.py",
    "tools/mcp/test_conformance.py",
    "tools/mcp/test_real_servers.py",
    "tools/mcp/test_registry.py",
    "tools/mcp/test_transports.py",
)
SLOW_PROGRAMS = {"cargo", "chromium", "docker-compose", "gitea", "mvn", "npm", "pgbouncer", "pnpm", "temporal"}
SLOW_FIXTURES = {"gitea", "install", "mariadb", "postgres", "temporal"}
DATABASE_SERVERS = ("mariadb", "postgres")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make test`, and run by `make test-slow`")
    config.addinivalue_line("markers", "paced: a story in which the bot and the stand-in keep to the platform's rates")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """The quick tests wait for much of their time, so two workers share a core. Many slow ones need a whole core."""
    return 2 * os.cpu_count() if config.option.markexpr == "not slow" else None


def is_slow(item):
    path = item.path.relative_to(Path(__file__).parent).as_posix()
    programs = {program for marker in item.iter_markers("needs") for program in marker.args}
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return bool(
        path.startswith(SLOW_PATHS)
        or SLOW_PROGRAMS & programs
        or SLOW_FIXTURES & set(item.fixturenames)
        or parameters.get("kind") in DATABASE_SERVERS
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item):
            item.add_marker(pytest.mark.slow)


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
