import shlex
import sys

from threadhand.extras import install_command


def test_the_cure_for_a_missing_extra_needs_no_pip_where_there_is_none(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    assert shlex.split(install_command("asyncpg")) == ["/my tools/python", "-m", "pip", "install", "asyncpg"]
    monkeypatch.setitem(sys.modules, "pip", None)
    assert shlex.split(install_command("asyncpg")) == [
        "uv",
        "pip",
        "install",
        "--python",
        "/my tools/python",
        "asyncpg",
    ]
