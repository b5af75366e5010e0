"""Alembic migrations. `gmat_app.store.schema.migrate` runs them."""
