"""Alembic runs this file, on the connection that `threadhand.store.database.schema` has locked."""

from alembic import context

from threadhand.store.database.schema import VERSION

context.configure(connection=context.config.attributes["connection"], version_table=VERSION.name)
context.run_migrations()
