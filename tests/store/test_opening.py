import asyncio
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from tests.store.samples import DANA, THREAD, on_lasting, on_servers
from tests.store.servers import PASSWORD
from threadhand.errors import UsageProblem
from threadhand.store import tables
from threadhand.store.database import schema
from threadhand.store.store import StoreError

OPEN = """
import asyncio, pathlib, sys
from threadhand.store.store import open_store
async def main():
    await (await open_store(pathlib.Path(sys.argv[1]), sys.argv[2])).close()
print("ready", flush=True)
sys.stdin.read()
asyncio.run(main())
print("alembic" in sys.modules)
"""


async def open_in_processes(count, home, url):
    pipe = asyncio.subprocess.PIPE
    command = (sys.executable, "-c", OPEN, home, url or "")
    processes = [await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe) for _ in range(count)]
    for process in processes:
        await process.stdout.readline()
    outputs = await asyncio.gather(*(process.communicate(b"go") for process in processes))
    assert [process.returncode for process in processes] == [0] * count
    return [output.strip() for output, _ in outputs]


def differences(connection):
    options = {"version_table": schema.VERSION.name, "include_name": lambda name, *_: "_fts" not in (name or "")}
    context = MigrationContext.configure(connection, opts=options)
    return compare_metadata(context, tables.metadata)


async def test_migrations_match_the_tables(store):
    assert ScriptDirectory(schema.MIGRATIONS).get_heads() == [schema.HEAD]
    assert await store.database.read(differences) == []


@on_lasting
async def test_two_first_starts_at_once(tmp_path, url, connect):
    assert b"True" in await open_in_processes(2, tmp_path, url)
    assert await (await connect(url)).database.read(differences) == []


async def test_an_ordinary_start_does_not_import_alembic(tmp_path, connect):
    await connect()
    assert await open_in_processes(1, tmp_path, None) == [b"False"]


@on_lasting
async def test_a_first_start_that_was_cut_short_is_finished(store, connect, url):
    await store.database.write(lambda connection: connection.execute(schema.VERSION.delete()))
    await store.database.write(tables.waits.drop)
    assert await (await connect(url)).database.read(differences) == []


@on_lasting
async def test_a_newer_database_is_refused(store, connect, url):
    await store.database.write(lambda connection: connection.execute(schema.VERSION.update().values(version_num="9")))
    with pytest.raises(StoreError, match=r"newer Threadhand.*Upgrade"):
        await connect(url)


async def test_only_the_owner_can_read_the_files(connect, tmp_path):
    home = tmp_path / "new 100%? home"
    await (await connect(home=home)).sessions.create("s", THREAD, DANA)
    files = [home / f"threadhand.db{suffix}" for suffix in ("", "-wal", "-shm")]
    assert [path.stat().st_mode & 0o777 for path in (home, *files)] == [0o700, 0o600, 0o600, 0o600]


async def test_a_damaged_file_is_explained_and_left_alone(connect, tmp_path):
    (tmp_path / "threadhand.db").write_text("not SQLite " * 99)
    with pytest.raises(StoreError, match=r"threadhand\.db: file is not a database.*restore a backup"):
        await connect()
    assert (tmp_path / "threadhand.db").read_text() == "not SQLite " * 99


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hunter2", "must be `memory`"),
        ("oracle://bot:hunter2@127.0.0.1/x", "must be `memory`"),
        ("postgres://bot:hunter2@127.0.0.1:port/x", "must be `memory`"),
        ("postgres://bot:hunter2@127.0.0.1:99999/x", "port"),
        ("postgres://bot:a@hunter2@127.0.0.1/x", "%40"),
        ("postgres://bot:hunter2@/x?host=/absent&port=abc", "port"),
        ("postgres://bot:hunter2@/x?host=/absent:abc", "takes no port"),
        ("postgres://bot:hunter2@/x?host=/absent&sslmode=require&sslmode=disable", "sslmode more than once"),
        ("mysql://bot:hunter2@/x?unix_socket=/absent&ssl_ca=/absent.pem", "absent.pem, is not a file"),
        ("mysql://bot:hunter2@127.0.0.1", "names no database"),
        ("mysql://bot@127.0.0.1/x?password=hunter2", "option password"),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(connect, text, cause):
    with pytest.raises(UsageProblem, match=cause) as caught:
        await connect(text)
    assert "hunter2" not in str(caught.value)


@on_servers
async def test_a_refused_login_is_explained_without_the_password(connect, server, url):
    for wrong, cure in {url.replace(PASSWORD, PASSWORD * 2): "the password", server.url("absent"): "Create it"}.items():
        with pytest.raises(StoreError, match=cure) as caught:
            await connect(wrong)
        assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize("kind", ["postgres"])
async def test_sslmode_is_obeyed(connect, url):
    await connect(f" {url}?sslmode=disable\n")
    with pytest.raises(StoreError, match=r"SSL.*TLS settings"):
        await connect(f"{url}?sslmode=require")


@pytest.mark.parametrize("kind", ["mariadb"])
async def test_a_password_may_hold_any_letter(connect, server, url):
    await server.execute("GRANT ALL ON *.* TO other@'127.0.0.1' IDENTIFIED BY 'é@ж'")
    await connect(url.replace(f"bot:{PASSWORD}", "other:é%40ж"))
