import logging

from sqlalchemy import text


async def test_a_statement_is_one_trip_to_the_thread_and_its_rows_one_more(connect, caplog):
    database = (await connect()).database
    await database.write(lambda connection: connection.execute(text("CREATE TABLE numbers (n)")))

    def work(connection):
        added = connection.execute(text("INSERT INTO numbers VALUES (:n)"), [{"n": 1}, {"n": 2}, {"n": 3}])
        found = connection.execute(text("SELECT n FROM numbers ORDER BY n"))
        return added.rowcount, found.fetchone(), found.fetchmany(1), found.fetchall()

    with caplog.at_level(logging.DEBUG, "aiosqlite"):
        assert await database.write(work) == (3, (1,), [(2,)], [(3,)])
    trips = [record.args[0].func.__name__ for record in caplog.records if record.msg.startswith("executing")]
    assert trips == ["executemany", "execute", "fetchall", "commit"]
