"""What every group of the client's calls stands on."""

import os
from collections.abc import Mapping
from typing import Any, Self

from gmat.client.replies import Job, Model
from gmat.client.transport import Body, Transport, segment
from gmat.errors import InputError

Json = Mapping[str, Any]


def model_path(name: str) -> str:
    return f"/v1/models/{segment(name)}"


def admin_path(name: str) -> str:
    return f"/v1/admin/models/{segment(name)}"


def given(**fields: Any) -> Body:
    return Body.json({name: value for name, value in fields.items() if value is not None})


class Connection:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        timeout: float = 600,
        retries: int = 5,
        progress: bool | None = None,
    ) -> None:
        self._api = Transport(url, key, data_dir, timeout=timeout, retries=retries)
        self._progress = progress
        self.url = self._api.url

    def close(self) -> None:
        self._api.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def model(self, name: str) -> Model:
        return Model(**self._api.json("GET", model_path(name)))

    def job(self, job_id: str) -> Job:
        return Job(**self._api.json("GET", f"/v1/jobs/{segment(job_id)}"))

    def _active(self, name: str) -> int:
        if (number := self.model(name).active_version) is None:
            raise InputError(f"The model {name!r} has no version yet. Train it first.", code="not_trained")
        return number
