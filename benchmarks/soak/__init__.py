"""Random kills of every part of a cluster at work. See `python -m benchmarks.soak --help`."""
