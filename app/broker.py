"""Tells Celery workers which jobs to try. A lost message costs only time, as the sweep sends another."""

import logging
from datetime import timedelta

import redis
from celery import Celery
from kombu.exceptions import KombuError
from sqlalchemy import update

from gmat_app.store import jobs
from gmat_app.store.database import Database
from gmat_app.store.tables import JobRow, now

log = logging.getLogger(__name__)

TASK = "gmat.run_job"
TIMEOUTS = {"socket_timeout": 1, "socket_connect_timeout": 1}
IN_TRANSIT = timedelta(seconds=3)  # from a worker taking a message to its claim
OVERDUE = timedelta(minutes=5)


def make_celery(url: str) -> Celery:
    celery = Celery("gmat", broker=url, set_as_current=False)
    celery.conf.update(
        task_ignore_result=True,
        task_publish_retry=False,
        task_default_queue=queue_name("default"),
        broker_transport_options={**TIMEOUTS, "max_retries": 0},
    )
    return celery


def queue_name(queue: str) -> str:
    return f"gmat.{queue}"


class Broker:
    def __init__(self, url: str) -> None:
        self._celery = make_celery(url)
        self._redis = redis.Redis.from_url(url, **TIMEOUTS)

    def dispatch(self, db: Database) -> None:
        """Send a message for each job whose turn it is, unless one is likely to be on its way."""
        with db.read() as session:
            runnable = session.scalars(jobs.runnable()).all()
        try:
            empty = {
                queue: not self._redis.llen(queue_name(queue)) for queue in {job.queue for job in runnable}
            }
            for job in runnable:
                # Behind a queue that isn't empty the message is probably just waiting for a free worker.
                if job.published_at is None or now() - job.published_at > (
                    IN_TRANSIT if empty[job.queue] else OVERDUE
                ):
                    self._celery.send_task(TASK, args=[job.id], queue=queue_name(job.queue))
                    with db.write() as session:
                        session.execute(update(JobRow).filter_by(id=job.id).values(published_at=now()))
        except (redis.RedisError, KombuError) as error:
            log.warning(
                "Redis is not answering (%s). Jobs stay queued until it is back.", type(error).__name__
            )

    def close(self) -> None:
        self._redis.close()
        self._celery.close()
