"""The HTTP routes apart from scoring, a module per feature."""
