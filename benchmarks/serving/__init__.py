"""Scoring speed beside MLServer and bare FastAPI. Run `python -m benchmarks.serving --help`."""
