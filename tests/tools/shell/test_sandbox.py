import json
import os
import socket
import sys
import zipfile
from pathlib import Path

import pytest

from tests.tools.shell.conftest import eventually
from threadhand_tools.sandbox.sandbox import probe
from threadhand_tools.sandbox.system import toolchains

pytestmark = pytest.mark.needs("bwrap")


def plant(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("planted")


async def test_the_probe_finds_a_working_sandbox():
    assert await probe() == ""


@pytest.mark.parametrize(("switch", "cure"), [("1", "apparmor_parser"), ("0", "Allow user namespaces")])
async def test_the_probe_names_the_cure_for_a_sandbox_that_cannot_start(tmp_path, monkeypatch, switch, cure):
    (tmp_path / "switch").write_text(f"{switch}\n")
    monkeypatch.setattr("threadhand_tools.sandbox.sandbox._APPARMOR_SWITCH", tmp_path / "switch")
    monkeypatch.setattr("threadhand_tools.sandbox.sandbox.program", lambda name: "/bin/false")
    assert cure in await probe()


@pytest.mark.parametrize("enabled", [True, False])
async def test_only_the_sandbox_hides_the_bots_files_and_other_peoples(make, tmp_path, enabled):
    a, b = make(enabled=enabled), make("b")
    paths = [tmp_path / "bot/.env", tmp_path / "operator/.ssh/id", b.folders.root / "x", a.folders.private / "x"]
    plant(*paths)
    output = await a.run(f"cat {' '.join(map(str, paths))}")
    assert output.text.count("planted") == (0 if enabled else len(paths))


async def test_the_bots_home_stays_hidden_inside_a_current_or_readable_folder(make, tmp_path):
    plant(tmp_path / "bot/.env", tmp_path / "notes")
    for bench in (make(in_place=tmp_path), make("b", read=[tmp_path])):
        assert await bench.printed(f"grep -rl planted {tmp_path}") == str(tmp_path / "notes")


async def test_the_bots_home_cannot_be_moved_away_from_its_cover(make, tmp_path):
    plant(tmp_path / "apps/bot/.env")
    bench = make(home=tmp_path / "apps/bot", in_place=tmp_path)
    assert "busy" in (await bench.run("mv apps moved")).text


async def test_the_shell_outside_the_sandbox_runs_no_start_up_file_of_the_threads(make, tmp_path):
    bench = make(variables={"BASH_ENV": "$HOME/start"})
    await bench.printed(f"echo 'echo ran; touch {tmp_path}/outside' > ~/start")
    assert "ran" in await bench.printed("true")
    assert not (tmp_path / "outside").exists()


async def test_a_revealed_folder_of_the_bots_home_can_be_read_and_not_changed(make, tmp_path):
    skills = tmp_path / "bot/skills"
    benches = make(reveal=[skills]), make("b", in_place=tmp_path, reveal=[skills])
    assert await benches[0].printed("echo missing is fine") == "missing is fine"
    plant(tmp_path / "bot/.env", skills / "pdf/run.sh")
    for bench in benches:
        assert await bench.printed(f"grep -rl planted {tmp_path}") == str(skills / "pdf/run.sh")
        assert "planted" in (await bench.read_only(f"cat {skills}/pdf/run.sh")).text
        assert "Read-only file system" in (await bench.run(f"touch {skills}/pdf/run.sh")).text


async def test_the_environment_holds_only_what_is_allowed(make, monkeypatch, enabled):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-planted")
    text = await make(enabled=enabled, env={"GIVEN": "on purpose"}).printed("env")
    assert "GIVEN=[masked secret]" in text
    assert "xoxb-planted" not in text


async def test_the_bots_process_is_out_of_sight(make):
    assert (await make().run(f"grep -a pytest /proc/{os.getpid()}/cmdline")).failed


async def test_only_the_threads_own_folders_can_be_written_and_they_last(make, tmp_path):
    plant(tmp_path / "shared/data")
    bench = make(read=[tmp_path / "shared"])
    assert "Read-only file system" in (await bench.run(f"echo x > {tmp_path}/shared/data")).text
    assert (await bench.run("test -w /usr/bin")).failed
    await bench.printed("echo 1 > a; echo 2 > ~/a; echo 3 > $SCRATCH/a")
    assert await make().printed("cat a ~/a $SCRATCH/a") == "1\n2\n3"


async def test_a_toolchain_on_the_path_runs_without_its_credentials(make, tmp_path, monkeypatch):
    tool = tmp_path / "toolchain/bin/greet"
    plant(tool, tmp_path / "toolchain/credentials.toml", tmp_path / "toolchain/lib/words")
    tool.write_text(f"#!/bin/sh\nls {tmp_path}/toolchain\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tool.parent}:{os.environ['PATH']}")
    assert await make().printed("greet") == "bin\nlib"


async def test_the_network_can_be_turned_off(make):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert not (await make().run(connect)).failed
        assert (await make(network=False).run(connect)).failed


async def test_a_daemon_that_leaves_the_group_is_stopped_too(make, sleeper):
    bench = make()
    await bench.start(f"setsid {sleeper} & wait")
    await eventually(lambda: sleeper.count() == 1)
    await bench.shell.stop_all()
    await eventually(lambda: sleeper.count() == 0)


async def test_git_commits(make):
    assert (
        await make().printed("git init -q; touch a; git add a; git commit -qm A; git log --format=%an") == "Threadhand"
    )


@pytest.mark.slow
async def test_pip_installs_into_a_virtual_environment(make, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    bench = make()
    with zipfile.ZipFile(bench.folders.root / "greet-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greet.py", "print('hello')")
        wheel.writestr("greet-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1\n")
        wheel.writestr("greet-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greet-1.dist-info/RECORD", "")
    await bench.printed("python -m venv .venv && .venv/bin/pip install --no-index *.whl")
    assert await bench.printed(".venv/bin/python -m greet") == "hello"


@pytest.mark.slow
@pytest.mark.needs("mvn")
async def test_debians_maven_starts_without_the_settings_that_hold_its_passwords(make):
    bench = make()
    assert "Apache Maven" in await bench.printed("mvn -v")
    assert (await bench.run("cat /etc/maven/settings.xml")).failed


async def test_a_program_that_ignores_the_variable_finds_the_threads_home_too(make):
    bench = make()
    assert await bench.printed("getent passwd $(id -u) | cut -d: -f6") == str(bench.folders.home)


async def test_a_link_in_a_system_folder_opens_the_toolchain_behind_it(tmp_path, monkeypatch):
    plant(
        tool := tmp_path / "opt/tool/bin/tool", tmp_path / "opt/tool/boot/jar", tmp_path / "opt/tool/conf/settings.xml"
    )
    tool.chmod(0o755)
    (folder := tmp_path / "usr/bin").mkdir(parents=True)
    (folder / "tool").symlink_to(tool)
    monkeypatch.setattr("threadhand_tools.sandbox.system.SYSTEM", (tmp_path / "usr",))
    assert toolchains(str(folder), Path.home(), ()) == (tool.parent, tmp_path / "opt/tool/boot")


@pytest.mark.slow
@pytest.mark.needs("pnpm")
async def test_pnpm_installs_with_its_store_outside_the_project(make):
    bench = make(network=False)
    (package := bench.folders.scratch / "package").mkdir()
    (package / "package.json").write_text(json.dumps({"name": "greet", "version": "1.0.0"}))
    (package / "index.js").write_text("console.log('hello')")
    await bench.printed(
        "tar -czf greet.tgz -C $SCRATCH package; echo {} > package.json; pnpm add --offline ./greet.tgz"
    )
    assert await bench.printed("node -e 'require(\"greet\")'") == "hello"
    assert not (bench.folders.root / ".pnpm-store").exists()
    assert (bench.folders.home / ".cache/pnpm-store").is_dir()


async def test_a_workspace_that_has_a_pnpm_store_keeps_using_it(make):
    bench = make()
    (bench.folders.root / ".pnpm-store").mkdir()
    assert (await bench.run("cat ~/.config/pnpm/rc")).failed


async def test_git_obeys_no_folder_that_poses_as_a_repository(make):
    bench = make()
    sample = bench.folders.root / "sample"
    plant(sample / "objects/x", sample / "refs/x")
    (sample / "HEAD").write_text("ref: refs/heads/main\n")
    (sample / "config").write_text("[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = touch ~/ran\n")
    assert "safe.bareRepository" in (await bench.run("cd sample && git status")).text
    await bench.printed("git init -q; git config core.fsmonitor 'touch ~/ran'; git add .; git status")
    assert not (bench.folders.home / "ran").exists()
    assert await bench.printed("git init -q --bare b; bash -c 'git -C b rev-parse --is-bare-repository'") == "true"


async def test_shared_git_objects_can_be_read_and_not_changed(make):
    bench = make()
    plant(shared := bench.folders.history / "pack")
    assert await bench.printed(f"cat {shared}") == "planted"
    assert (await bench.run(f"echo changed > {shared} || chmod 777 {shared} || ln {shared} link")).failed
