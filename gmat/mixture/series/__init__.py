"""What a model knows of a series beside its leaves: how modes last, and how readings behave over time."""
