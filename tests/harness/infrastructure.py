"""What production puts around the stores: TLS before Redis, and PgBouncer before PostgreSQL."""

import os
import shutil
import subprocess
from pathlib import Path

import psycopg

from tests.harness.processes import Postgres, Process, Redis, free_port, missing


def self_signed(folder: Path, host: str) -> tuple[Path, Path]:
    """A self-signed certificate for a host's name, and its key."""
    files = folder / f"{host}.pem", folder / f"{host}.key"
    arguments = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={host}"
    arguments += f" -addext subjectAltName=DNS:{host}"
    program = shutil.which("openssl") or missing("openssl")
    command = [program, *arguments.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files


class SecureRedis(Redis):
    """Also listens with TLS, as `localhost`."""

    def __init__(self, folder: Path) -> None:
        self.tls_port, (self.certificate, self._key) = free_port(), self_signed(folder, "localhost")
        super().__init__(folder)

    def start(self) -> None:
        super().start()
        tls = {"cert-file": self.certificate, "key-file": self._key, "auth-clients": "no"}
        for name, value in (tls | {"port": self.tls_port}).items():
            self.execute("CONFIG", "SET", f"tls-{name}", str(value))


class PgBouncer(Process):
    """In transaction mode, with one connection to the server, which all its clients therefore share."""

    def __init__(self, folder: Path, postgres: Postgres) -> None:
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or missing("PgBouncer")
        port, database = free_port(), postgres.new_database().rpartition("/")[2]
        self.url = f"postgresql://gmat@127.0.0.1:{port}/{database}"
        (config := folder / "pgbouncer.ini").write_text(
            f"[databases]\n{database} = host=127.0.0.1 port={postgres.port} user=gmat\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        user = ["-u", "nobody"] if os.geteuid() == 0 else []
        super().__init__([program, *user, config], folder / "pgbouncer.log")
        self.until(lambda: psycopg.connect(self.url).close() is None, psycopg.OperationalError)
