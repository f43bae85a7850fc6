"""Real PostgreSQL and MariaDB servers on free loopback ports.

Import the `postgres` or `mariadb` fixture into a conftest, and call `await server.new_database()` for a URL.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

PASSWORD = "s3cret-pass"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return str(found) if found else pytest.skip(f"needs {name}")


class Server:
    scheme: str
    ready: str
    stop_signal: int

    def __init__(self):
        # Not pytest's folder, which the server's user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="threadhand-db-"))
        self.port = free_port()
        self.process = None
        self.account = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        try:
            done = subprocess.run(self.install(), cwd=self.folder, capture_output=True, text=True, **self.account)
            assert done.returncode == 0, done.stdout + done.stderr
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "log"
        with log.open("w") as output:
            self.process = subprocess.Popen(self.serve(), cwd=self.folder, stdout=output, stderr=output, **self.account)
        while self.ready not in log.read_text():
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def url(self, name):
        return f"{self.scheme}://bot:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    async def new_database(self):
        name = f"t{uuid.uuid4().hex}"
        await self.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Postgres(Server):
    scheme = "postgres"
    ready = "ready to accept connections"
    stop_signal = signal.SIGINT

    def install(self):
        (self.folder / "password").write_text(PASSWORD)
        options = "-D data -U bot --pwfile=password --auth=password --no-sync --no-locale -E UTF8"
        return [find_program("initdb"), *options.split()]

    def serve(self):
        return [find_program("postgres"), *f"-D data -h 127.0.0.1 -p {self.port} -F -k".split(), ""]

    async def execute(self, statement):
        import asyncpg

        connection = await asyncpg.connect(self.url("postgres"))
        try:
            return await connection.fetch(statement)
        finally:
            await connection.close()

    async def drop_connections(self):
        dropped = await self.execute(
            "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE datname LIKE 't%'"
        )
        return len(dropped)


class MariaDB(Server):
    scheme = "mariadb"
    ready = "ready for connections"
    stop_signal = signal.SIGTERM

    def options(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=32M", "--debug-no-sync"]

    def install(self):
        grant = f"GRANT ALL ON *.* TO bot@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n"
        (self.folder / "init.sql").write_text(grant)
        return [find_program("mariadb-install-db"), *self.options(), "--skip-test-db", "--skip-name-resolve"]

    def serve(self):
        return [
            find_program("mariadbd"),
            *self.options(),
            *f"--bind-address=127.0.0.1 --port={self.port} --skip-name-resolve".split(),
            f"--socket={self.folder}/socket",
            f"--init-file={self.folder}/init.sql",
            "--innodb-flush-log-at-trx-commit=2",
            "--innodb-file-per-table=0",
            # A search can miss the newest words in the moment when this cache is written out, at a tenth of its size.
            "--innodb-ft-cache-size=80000000",
        ]

    async def execute(self, statement):
        import asyncmy

        async with (
            asyncmy.connect(host="127.0.0.1", port=self.port, user="bot", password=PASSWORD) as connection,
            connection.cursor() as cursor,
        ):
            await cursor.execute(statement)
            return await cursor.fetchall()

    async def drop_connections(self):
        found = await self.execute("SELECT id FROM information_schema.processlist WHERE db LIKE 't%'")
        for (id,) in found:
            await self.execute(f"KILL {id}")
        return len(found)


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("asyncpg")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    pytest.importorskip("asyncmy")
    with MariaDB() as server:
        yield server
