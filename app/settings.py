"""What an operator may choose. Each field is read from the environment as `GMAT_` and its name."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from gmat.errors import GmatError
from gmat_app.webhooks.hosts import Hosts

MB = 1024 * 1024
SHORTEST_ADMIN_KEY = 8


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GMAT_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Path("gmat-data")
    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    admin_key: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = True

    max_upload_bytes: int = Field(default=1024 * MB, gt=0)
    max_upload_rows: int = Field(default=10_000_000, gt=0)
    max_body_bytes: int = Field(default=64 * MB, gt=0)
    max_score_rows: int = Field(default=100_000, gt=0)
    max_queued_jobs: int = Field(default=100, gt=0)
    max_uploads: int = Field(default=32, gt=0)
    max_in_flight: int = Field(default=256, gt=0)
    model_memory_bytes: int = Field(default=2048 * MB, gt=0)

    # Longer than a load balancer's idle time, or that would reuse a closed connection. Google's is 600.
    keep_alive_seconds: int = Field(default=620, gt=0, le=86_400)
    key_grace_seconds: float = Field(default=600, ge=0)
    lease_seconds: float = Field(default=30, ge=1)
    max_attempts: int = Field(default=3, gt=0)
    job_timeout_seconds: float = Field(default=6 * 3600, gt=0)
    query_hold_seconds: float = Field(default=24 * 3600, gt=0)
    job_history_days: float = Field(default=90, ge=1, le=36_500)
    audit_history_days: float = Field(default=730, ge=1, le=36_500)
    event_history_days: float = Field(default=365, ge=1, le=36_500)
    scoring_result_days: float = Field(default=7, gt=0, le=36_500)
    sweep_seconds: float = Field(default=2, gt=0)

    webhook_hosts: str = ""  # names, addresses and networks, parted by commas
    webhook_timeout_seconds: float = Field(default=15, gt=0, le=120)
    metrics_need_key: bool = False

    embedded_worker: bool = True
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    worker_niceness: int = Field(default=10, ge=0, le=19)
    worker_threads: int | None = Field(default=None, gt=0)

    @field_validator("admin_key")
    @classmethod
    def _is_usable(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value() if key else None
        if text is not None and (
            len(text) < SHORTEST_ADMIN_KEY or not text.isascii() or text != text.strip()
        ):
            raise ValueError(f"use {SHORTEST_ADMIN_KEY} or more ASCII characters, with no space at the ends")
        return key

    @classmethod
    def load(cls, **given: Any) -> Self:
        """From the environment and what is `given` (None is passed over), or an error of one line."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            faults = (f"GMAT_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
            raise GmatError("; ".join(faults) + ".", code="bad_setting") from None

    @field_validator("webhook_hosts")
    @classmethod
    def _lists_hosts(cls, hosts: str) -> str:
        Hosts(hosts)
        return hosts

    @field_validator("broker_url")
    @classmethod
    def _is_redis(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("redis://", "rediss://")):
            raise ValueError("use redis://HOST:PORT/NUMBER, or rediss:// for TLS")
        return url

    @property
    def admin_key_file(self) -> Path:
        return self.data_dir / "admin.key"

    @property
    def spool_dir(self) -> Path | None:
        """Where uploads wait. Beside SQLite, since the usual place may be memory; otherwise `TMPDIR`."""
        return None if self.database_url else self.data_dir

    def make_data_dir(self) -> Path:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir

    def ensure_admin_key(self) -> str:
        """The configured admin key, or else the data directory's, which the first call generates."""
        if self.admin_key:
            return self.admin_key.get_secret_value()
        if not self.admin_key_file.exists():
            # Linked into place, so that a process starting at the same moment never reads half a key.
            with tempfile.NamedTemporaryFile("w", dir=self.make_data_dir()) as draft:
                draft.write(new_key() + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, self.admin_key_file)
        key = self.admin_key_file.read_text().strip()
        if len(key) < SHORTEST_ADMIN_KEY:
            raise GmatError(f"{self.admin_key_file} holds no usable key. Delete it to have a new one made.")
        return key

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        values = self.model_dump(exclude_none=True) | {"data_dir": self.data_dir.resolve()}
        if self.admin_key:
            values["admin_key"] = self.admin_key.get_secret_value()
        return {f"GMAT_{name.upper()}": str(value) for name, value in values.items()}


def new_key() -> str:
    return "gmat_" + secrets.token_urlsafe(32)
