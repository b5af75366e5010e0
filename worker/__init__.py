"""Runs jobs: the runner, the Celery app and the loop that polls the table."""
