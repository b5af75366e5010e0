"""The client's calls that score a large file, or the stored batches, as a job."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Literal, Unpack
from uuid import uuid4

from gmat.client.connection import Connection, Json, model_path
from gmat.client.files import File
from gmat.client.parts import encode
from gmat.client.replies import Job
from gmat.client.sources import FileOptions, Source, sources
from gmat.client.transport import Body, segment
from gmat.client.waiting import follow
from gmat.errors import InputError
from gmat.inputs import ReadOptions, Samples, content_type_of

Format = Literal["csv", "parquet"]
Output = str | os.PathLike[str] | IO[bytes]


class Scoring(Job):
    source: Literal["file", "stored"]
    filename: str | None
    expires_at: datetime | None  # of its result


class Bulk(Connection):
    def score(
        self,
        name: str,
        data: Any = None,
        *,
        output: Output | None = None,
        ids: Any = None,
        batches: Sequence[str] | None = None,
        version: int | None = None,
        false_alarm_rate: float | None = None,
        keep: Sequence[str] | None = None,
        keep_all: bool = False,
        wait: bool = True,
        **options: Unpack[FileOptions],
    ) -> Job:
        """Have the workers score one file or array or, with no `data`, the stored `batches` (by default all).

        The result has a row for each sample, with the columns that `keep` names. It stays on the service for
        `save_scoring`, which `output` calls.
        """
        if output is not None and not wait:
            raise InputError("There is no result to save without waiting. Call `save_scoring` later.")
        if batches is not None and not batches:
            raise InputError("`batches` is empty. Leave it out to score all of them.")
        query = {"version": version, "false_alarm_rate": false_alarm_rate, "keep_all": keep_all or None}
        with self._body(name, data, ids, options) as (body, reading):
            params = query | {"batch": batches, "keep": keep, **reading}
            path = f"{model_path(name)}/scorings"
            job = Job(**self._api.json("POST", path, body, params=params, idempotency_key=uuid4().hex))
        if wait:
            job = follow(job, self.job, timeout=None, progress=self._progress)
        if output is not None:
            self.save_scoring(name, job.id, output)
        return job

    def save_scoring(self, name: str, job_id: str, output: Output, *, format: Format | None = None) -> None:
        """As CSV, or Parquet if the file's name or `format` says so. It is written once all has come."""
        file = Path(output) if isinstance(output, str | os.PathLike) else None
        format = format or ("parquet" if file and file.suffix.lower() == ".parquet" else "csv")
        with tempfile.TemporaryFile(dir=file.parent if file and not file.exists() else None) as whole:
            path = f"{model_path(name)}/scorings/{segment(job_id)}/result"
            self._api.send("GET", path, params={"format": format}, into=whole)
            whole.seek(0)
            if isinstance(output, str | os.PathLike):
                with open(output, "wb") as out:
                    shutil.copyfileobj(whole, out)
            else:
                shutil.copyfileobj(whole, output)

    def scorings(self, name: str) -> list[Scoring]:
        """Those that are unfinished or have a result, newest first."""
        return [Scoring(**item) for item in self._api.pages(f"{model_path(name)}/scorings")]

    def delete_scoring(self, name: str, job_id: str) -> None:
        """Cancel it if it is unfinished, and erase its file and its result."""
        self._api.send("DELETE", f"{model_path(name)}/scorings/{segment(job_id)}")

    @contextmanager
    def _body(
        self, name: str, data: Any, ids: Any, options: FileOptions
    ) -> Iterator[tuple[Body | None, Json]]:
        """With the query that says how to read it."""
        if data is None:
            yield None, options
            return
        source, *others = sources(data, None, ids, **options)
        if others:
            raise InputError("A scoring job takes one file. Start one for each.")
        reading = {**options, "filename": source.short_name}
        if source.file is None or ids is not None:
            yield self._encoded(name, source), {"filename": source.short_name}
        elif whole := source.file.whole:
            yield Body(whole, content_type_of(whole)), reading
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield Body(_zipped(source.file, Path(folder) / "images.zip"), "application/zip"), reading

    def _encoded(self, name: str, source: Source) -> Body:
        if not (chunks := list(source.chunks(self.model(name).input_spec))):
            raise InputError("There are no samples to score.", code="empty")
        return encode(Samples.concat(chunks))


def _zipped(images: File, archive: Path) -> Path:
    from gmat.inputs.folders import files_in

    folder = None if images.is_loose_images else images.paths[0]
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as out:
        for path in filter(Path.is_file, files_in(folder, ReadOptions()) if folder else images.paths):
            out.write(path, path.relative_to(folder) if folder else path)
    return archive
