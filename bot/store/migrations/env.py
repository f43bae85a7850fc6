"""Alembic runs this file, on the connection that `bot.store.schema` has locked."""

from alembic import context

from bot.store.schema import VERSION

context.configure(connection=context.config.attributes["connection"], version_table=VERSION.name)
context.run_migrations()
