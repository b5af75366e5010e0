"""The Celery worker. A message is only a hint to try a job; the job's row decides."""

import os
import stat
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress

from celery import signals
from celery.exceptions import CPendingDeprecationWarning

from gmat_app import logs
from gmat_app.broker import TASK, Broker, make_celery, queue_name
from gmat_app.housekeeping import carrying_on
from gmat_app.settings import ServiceSettings
from gmat_app.store import workers
from gmat_app.store.database import Database
from gmat_worker.placing import Placing
from gmat_worker.presence import Presence, sign_off
from gmat_worker.pulse import Pulse
from gmat_worker.runner import run_job

OVERTIME_SECONDS = 60  # past a job's own deadline, after which its process is killed
REDIS_SECONDS = 5  # of silence, after which a connection is given up


def work(settings: ServiceSettings, queues: Sequence[str], device: str, concurrency: int) -> None:
    url = settings.broker_url
    assert url is not None
    celery = make_celery(url)
    celery.conf.update(
        # Acknowledged late, so that a busy worker reserves nothing that an idle one could run.
        # A redelivery finds the job taken, and after a crash it is the sweep that retries, up to its cap.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        task_reject_on_worker_lost=False,
        task_time_limit=settings.job_timeout_seconds + OVERTIME_SECONDS,
        broker_transport_options={
            # With it, acknowledging needs Redis, and an acknowledgement that fails never frees its slot.
            "ack_emulation": False,
            "socket_timeout": REDIS_SECONDS,
            "socket_connect_timeout": REDIS_SECONDS,
            "health_check_interval": REDIS_SECONDS,
            "socket_keepalive": True,
        },
        broker_channel_error_retry=True,  # as when a failover has turned this Redis into a replica
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_proc_alive_timeout=60,
        worker_redirect_stdouts=False,
    )

    pulse = Pulse()
    celery.steps["consumer"].add(pulse.listener())

    @celery.task(name=TASK)
    @pulse.busy()
    def run(job_id: str) -> None:
        with carrying_on("Running a job"), closing(Database(settings)) as db, closing(Broker(url)) as broker:
            if run_job(db, settings, job_id, device, lambda: broker.dispatch(db)):
                broker.dispatch(db)

    name = workers.name_of(os.getpid())

    # In the children, since a thread in the parent could be holding a lock at the moment of a fork.
    @signals.worker_process_init.connect(weak=False)
    def start_child(**_: object) -> None:
        _drop_inherited_sockets()
        db = Database(settings)
        Presence(db, name, queues, device, pulse.takes_jobs).start()
        Placing(db, settings).start()

    @signals.setup_logging.connect(weak=False)
    def log_as_json(**_: object) -> None:
        logs.configure(settings.log_level)
        # At every reconnection, about a default that is overridden above.
        warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)

    worker = celery.Worker(
        hostname=f"gmat-{os.getpid()}@%h",
        queues=[queue_name(queue) for queue in queues],
        pool_cls="prefork",
        concurrency=concurrency,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        with closing(Database(settings)) as db:
            sign_off(db, name)
    sys.exit(worker.exitcode)


def _drop_inherited_sockets() -> None:
    """A child's copy of the broker's socket stays in the parent's epoll, which spins if Redis closes it."""
    with open(os.devnull) as nothing:
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if descriptor > 2 and stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                    os.dup2(
                        nothing.fileno(), descriptor
                    )  # not closed, as Python objects still own the number
