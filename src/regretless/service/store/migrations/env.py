"""Alembic's entry point. `Database.upgrade` supplies the connection, inside its transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="regretless_version"
)
context.run_migrations()
