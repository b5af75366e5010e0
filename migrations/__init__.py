"""Alembic migrations. `app.store.schema.migrate` runs them."""
