"""`gmat serve`: migrates, starts the embedded worker, and runs the API until it is told to stop."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING

import httpx
import uvicorn
from uvicorn.supervisors import Multiprocess

from gmat.errors import GmatError
from gmat_app import logs
from gmat_app.settings import ServiceSettings
from gmat_app.startup import importing, keep_freed_memory
from gmat_app.store.schema import migrate
from gmat_app.supervisor import Supervisor

if TYPE_CHECKING:
    from fastapi import FastAPI

log = logging.getLogger(__name__)

DRAIN_SECONDS = 10
KEPT_BYTES = 64 * 2**20  # of freed memory


def serve(
    settings: ServiceSettings,
    *,
    host: str,
    port: int,
    workers: int = 1,
    on_ready: Callable[[str, str], None] | None = None,
) -> None:
    """`on_ready` gets the service's address and admin key, in a thread, once requests are answered."""
    logs.configure(settings.log_level)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        try:
            migrate(settings)
            settings.ensure_admin_key()
        except OSError as error:
            raise GmatError(f"Can't use the data directory {settings.data_dir}: {error.strerror}.") from error
        os.environ.update(settings.environment())  # for `build`, which may run in other processes
        # Uvicorn raises the signal again once it has stopped, and the worker must be stopped after that.
        stack.enter_context(suppress(KeyboardInterrupt))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if settings.embedded_worker and not settings.broker_url:
            stack.enter_context(Supervisor(settings))
        threading.Thread(target=_announce, args=(_address(listener), settings, on_ready), daemon=True).start()

        config = uvicorn.Config(
            "gmat_app.server:build",
            factory=True,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=settings.keep_alive_seconds,
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_worker_healthcheck=60,
        )
        if workers > 1:
            from gmat_app import metrics

            metrics.prepare(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gmat-metrics-"))))
            Multiprocess(config, sockets=[listener]).run()
        else:
            server = uvicorn.Server(config)
            server.run(sockets=[listener])
            if not server.started:
                raise GmatError("The service could not start. The log above has the cause.")


def build() -> "FastAPI":
    """The app of one API process."""
    with importing():
        from gmat_app.main import create_app

    settings = ServiceSettings()
    logs.configure(settings.log_level)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=(parent,), daemon=True).start()
    keep_freed_memory(KEPT_BYTES)
    return create_app(settings)


def _stop_after(parent: BaseProcess) -> None:
    """Without this, killing the parent would leave its API processes holding the port."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise GmatError(
            f"Can't listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(url: str, settings: ServiceSettings, on_ready: Callable[[str, str], None] | None) -> None:
    while True:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/readyz", trust_env=False).is_success:
                break
        time.sleep(0.2)
    source = "GMAT_ADMIN_KEY" if settings.admin_key else settings.admin_key_file
    log.info("Serving at %s. The admin key is in %s.", url, source)
    if on_ready:
        on_ready(url, settings.ensure_admin_key())
