"""`backup` and `restore`."""

import gzip
import io
import json
import os
import tarfile

import pytest

from tests.cli.programs import in_terminal, threadhand
from tests.store.conftest import mariadb, postgres, server, url
from tests.store.samples import DANA, THREAD, add, events_of
from threadhand.accounts.provider import Identity
from threadhand.accounts.rows import Account
from threadhand.accounts.vault import KEY_FILE
from threadhand.errors import Problem
from threadhand.locks import sole_use
from threadhand.session.events import Said
from threadhand.store.backup.archive import MANIFEST, read_archive, write_archive
from threadhand.store.backup.walk import walk
from threadhand.store.store import open_store

__all__ = ["mariadb", "postgres", "server", "url"]

SAID = Said(DANA, "high water", kind="context")


def contents(home):
    def of(path):
        body = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return body, path.lstat().st_mode

    return {path.relative_to(home): of(path) for path in home.rglob("*") if not path.name.startswith("threadhand.db")}


async def fill(home, url=None):
    work = home / "workspaces/s/work"
    (work / "read-only").mkdir(parents=True)
    (work / "read-only/inside").write_text("x")
    (work / "read-only").chmod(0o555)
    (work / os.fsdecode(b"caf\xe9 " + b"n" * 200)).write_bytes(os.urandom(50_000))
    (work / "run.sh").write_text("true")
    (work / "run.sh").chmod(0o755)
    (work / "python").symlink_to("/usr/bin/python3")
    os.link(work / "run.sh", work / "same.sh")
    (home / ".env").write_text("SOME_KEY=kept\n")
    store = await open_store(home, url)
    await store.sessions.create("s", THREAD, DANA)
    await add(store, SAID)
    return store


async def stored(home, url=None):
    store = await open_store(home, url)
    try:
        return await events_of(store)
    finally:
        await store.close()


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
async def test_the_whole_home_comes_back_elsewhere(home, tmp_path, url, server):
    (home / "config.toml").write_text(f'database_url = "{url}"\n' if url else "")
    store = await fill(home, url)
    expected, new = contents(home), tmp_path / "new"
    os.mkfifo(home / "workspaces/s/pipe")
    await threadhand("backup", "all.tgz")
    await store.close()
    assert (tmp_path / "all.tgz").stat().st_mode & 0o777 == 0o600
    env = {"THREADHAND_HOME": str(new)}
    if url:
        refused = await threadhand("restore", "all.tgz", env=env, code=1)
        assert "already holds sessions" in refused.err and os.listdir(new) == ["serve.lock"]
        url = env["THREADHAND_DATABASE_URL"] = await server.new_database()
    await threadhand("restore", "all.tgz", env=env)
    (new / "serve.lock").unlink()
    assert (contents(new), (new / "threadhand.db").exists()) == (expected, not url)
    assert (new / "workspaces/s/work/same.sh").stat().st_nlink == 2
    assert await stored(new, url) == [SAID]


async def test_restoring_accounts_asks_for_their_key_only_where_it_is_missing(home, tmp_path):
    store, key = await open_store(home, None), home / KEY_FILE
    await threadhand("backup", "none.tgz")
    await store.accounts.put(Account(DANA, "slack", "wiki", "wiki", Identity("1", "dana"), "connected", "", b"sealed"))
    await store.close()
    await threadhand("backup", "some.tgz")
    assert f"Put {key} back" in (await threadhand("restore", "some.tgz", "--yes")).out
    assert KEY_FILE not in (await threadhand("restore", "none.tgz", env={"THREADHAND_HOME": str(tmp_path / "a")})).out
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / KEY_FILE).write_text("0" * 64)
    assert KEY_FILE not in (await threadhand("restore", "some.tgz", env={"THREADHAND_HOME": str(tmp_path / "b")})).out


async def test_a_home_in_use_is_refused_and_a_used_one_is_set_aside(home, tmp_path):
    store = await fill(home)
    async with in_terminal("backup", "all.tgz") as terminal:
        await terminal.shows("Writing the backup")
        assert await terminal.ends() == 0
    await add(store, SAID)
    await store.close()
    (home / "later").write_text("x")
    for lock in ("serve.lock", "locks/session-s"):
        with sole_use(home / lock, ""):
            assert "is running" in (await threadhand("restore", "all.tgz", "--yes", code=1)).err
    assert "Add --yes" in (await threadhand("restore", "all.tgz", code=2)).err
    await threadhand("restore", "all.tgz", "--yes", "--keep-database")
    (aside,) = home.glob("replaced-*")
    assert (aside / "later").exists() and not (home / "later").exists()
    assert await stored(home) == [SAID, SAID]
    aside.rename(tmp_path / "aside")
    await threadhand("restore", "all.tgz", "--yes")
    assert (await stored(home), await stored(*home.glob("replaced-*"))) == ([SAID], [SAID, SAID])


async def test_bad_files_are_refused_and_nothing_changes(home, tmp_path):
    await (await fill(home)).close()
    await threadhand("backup", "all.tgz")
    await threadhand("database", "backup", "only.db")
    (tmp_path / "short.tgz").write_bytes((tmp_path / "all.tgz").read_bytes()[:-4])
    (home / "serve.lock").touch()
    before = contents(home)
    assert "already exists" in (await threadhand("backup", "all.tgz", code=2)).err
    assert "inside the home" in (await threadhand("backup", home / "all.tgz", code=2)).err
    assert "cut short" in (await threadhand("restore", "short.tgz", "--yes", code=1)).err
    assert "only a database" in (await threadhand("restore", "only.db", "--yes", code=1)).err
    assert (contents(home), await stored(home)) == (before, [SAID])


def unpack(tmp_path, data, number=0):
    (tmp_path / "file").write_bytes(data)
    (folder := tmp_path / f"unpacked-{number}").mkdir()
    read_archive(tmp_path / "file", folder, lambda done: None)
    return folder


def pack(folder, found):
    write_archive(folder / "packed", found, lambda done: None)
    return (folder / "packed").read_bytes()


def test_a_changed_byte_anywhere_is_noticed(home, tmp_path):
    (home / "file").write_text("the tide " * 500)
    data = pack(tmp_path, walk(home, ["file"], None, lock=False))
    # The first ten bytes are gzip's header, which says nothing about the contents.
    for place in range(10, len(data), 7):
        try:
            folder = unpack(tmp_path, data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :], place)
        except Problem:
            continue
        assert contents(folder) == contents(home), "The bit was one that deflate does not use"


def archive_of(*members, manifest=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        text = json.dumps(manifest or {"format": 1, "schema": "0005"}).encode()
        first = tarfile.TarInfo(MANIFEST)
        first.size = len(text)
        archive.addfile(first, io.BytesIO(text))
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, link
            archive.addfile(member)
    return gzip.compress(buffer.getvalue())


@pytest.mark.parametrize("manifest", [{"format": 2, "schema": "0005"}, {"format": 1, "schema": "9999"}])
def test_a_newer_backup_is_refused(tmp_path, manifest):
    with pytest.raises(Problem, match="newer Threadhand"):
        unpack(tmp_path, archive_of(manifest=manifest))


@pytest.mark.parametrize("way", ["dots", "absolute", "link", "hard link"])
def test_nothing_is_unpacked_outside_the_folder(tmp_path, way):
    (tmp_path / "beside").write_text("x")
    folder = ("a", tarfile.DIRTYPE, "")
    members = {
        "dots": [("../out", tarfile.REGTYPE, "")],
        "absolute": [(f"{tmp_path}/out", tarfile.REGTYPE, "")],
        "link": [folder, ("a/up", tarfile.SYMTYPE, str(tmp_path)), ("a/up/out", tarfile.REGTYPE, "")],
        "hard link": [folder, ("a/in", tarfile.LNKTYPE, "../beside")],
    }[way]
    with pytest.raises(Problem, match="damaged"):
        unpack(tmp_path, archive_of(*members))
    assert not (tmp_path / "out").exists() and (tmp_path / "beside").stat().st_nlink == 1


def test_files_may_change_while_they_are_read(home, tmp_path):
    (work := home / "work").mkdir()
    (work / "later").mkdir()
    (tmp_path / "outside").mkdir()
    for path in (work / "cut", work / "gone", work / "whole", tmp_path / "outside/private"):
        path.write_text("text")

    def changing():
        for found in walk(home, ["work"], None, lock=False):
            if found.path == "work/cut":
                os.truncate(work / "cut", 1)
                (work / "gone").unlink()
                (work / "later").rmdir()
                (work / "later").symlink_to(tmp_path / "outside")
            yield found

    unpacked = unpack(tmp_path, pack(tmp_path, changing())) / "work"
    assert sorted(os.listdir(unpacked)) == ["cut", "later", "whole"]
    assert (unpacked / "later").is_symlink() and (unpacked / "whole").read_text() == "text"


async def test_what_is_left_out_is_named(home):
    (home / "workspaces" / "/".join("d" * 202)).mkdir(parents=True)
    ran = await threadhand("backup", "all.tgz", code=1)
    assert "path is too long" in ran.err and "lacks 1 path" in ran.err and "Wrote all.tgz" in ran.out
