"""Tells Celery workers which jobs to try. A lost message costs only time, as the sweep sends another."""

import logging
import os
import re
from datetime import datetime, timedelta
from urllib.parse import parse_qsl, urlencode, urlsplit

import redis
from celery import Celery
from kombu import Connection
from kombu.exceptions import KombuError
from sqlalchemy import update

from gmat.errors import GmatError
from gmat_app.store import jobs
from gmat_app.store.database import Database
from gmat_app.store.tables import JobRow, now

log = logging.getLogger(__name__)

TASK = "gmat.run_job"
TIMEOUTS = {"socket_timeout": 1, "socket_connect_timeout": 1}
IN_TRANSIT = timedelta(seconds=3)  # from a worker taking a message to its claim
OVERDUE = timedelta(minutes=5)
# Meant for another Celery program on the same host. Celery would prefer them to its arguments.
FOREIGN_VARIABLES = [
    f"CELERY_{name}"
    for name in (
        "BROKER_URL",
        "BROKER_READ_URL",
        "BROKER_WRITE_URL",
        "RESULT_BACKEND",
        "CONFIG_MODULE",
        "LOADER",
    )
]
TLS_OPTIONS = {
    "ssl_cert_reqs": "required|optional|none|CERT_(REQUIRED|OPTIONAL|NONE)",
    "ssl_check_hostname": "(?i)true|false",
    **dict.fromkeys(
        ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile", "ssl_password", "ssl_ciphers"), ".+"
    ),
}


def make_celery(url: str) -> Celery:
    for name in FOREIGN_VARIABLES:
        os.environ.pop(name, None)
    celery = Celery("gmat", broker=_verifying(url), set_as_current=False)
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

    def dispatch(self, db: Database) -> None:
        """Send a message for each job whose turn it is, unless one is likely to be on its way."""
        with db.read() as session:
            due = [job for job in session.scalars(jobs.runnable()) if _silent_for(job, IN_TRANSIT)]
        if not due:
            return
        try:
            # A new connection each time: after a failover, a kept one would lead to a read-only replica.
            with self._celery.connection_for_write() as connection:
                client = connection.default_channel.client
                waiting = {queue: client.llen(queue_name(queue)) for queue in {job.queue for job in due}}
                for job in due:
                    # In a queue that isn't empty the message is probably just waiting for a free worker.
                    if not waiting[job.queue] or _silent_for(job, OVERDUE):
                        self._send(db, connection, job)
        except (redis.RedisError, KombuError) as error:
            log.warning("Redis is not answering (%s). Jobs stay queued until it is back.", error)

    def close(self) -> None:
        self._celery.close()

    def _send(self, db: Database, connection: Connection, job: JobRow) -> None:
        """Noted first, since the worker that takes the message may clear the note at once."""
        _note(db, job, now())
        try:
            self._celery.send_task(TASK, [job.id], queue=queue_name(job.queue), connection=connection)
        except Exception:
            _note(db, job, None)
            raise


def _note(db: Database, job: JobRow, published_at: datetime | None) -> None:
    with db.write() as session:
        session.execute(update(JobRow).filter_by(id=job.id).values(published_at=published_at))


def _silent_for(job: JobRow, time: timedelta) -> bool:
    return job.published_at is None or now() - job.published_at > time


def _verifying(url: str) -> str:
    """kombu verifies a certificate only when told to, and takes a value that it doesn't know as "don't"."""
    try:
        parts = urlsplit(url)
        readable = parts.port != 0 and re.fullmatch(r"/?\d*", parts.path)
    except ValueError:
        readable = False
    if not readable:
        message = "GMAT_BROKER_URL must be like redis://:PASSWORD@HOST:PORT/0, with the password URL-encoded."
        raise GmatError(message, code="bad_setting")
    options = dict(parse_qsl(parts.query))
    for name, value in options.items():
        if name.startswith("ssl") and not (
            parts.scheme == "rediss" and name in TLS_OPTIONS and re.fullmatch(TLS_OPTIONS[name], value)
        ):
            raise GmatError(
                f"GMAT_BROKER_URL has a bad {name}. Only rediss:// takes {', '.join(TLS_OPTIONS)}; "
                "the first is required or none, and the second true or false.",
                code="bad_setting",
            )
    if parts.scheme != "rediss":
        return url
    verifies = not options.setdefault("ssl_cert_reqs", "required").lower().endswith("none")
    options.setdefault("ssl_check_hostname", str(verifies))
    return parts._replace(query=urlencode(options)).geturl()
