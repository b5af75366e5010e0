"""The client, with its calls on models, jobs, labels, prototypes and versions."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Unpack
from uuid import uuid4

from gmat.client import replies
from gmat.client.activity import Activity
from gmat.client.administration import Administration
from gmat.client.bulk import Bulk
from gmat.client.connection import Json, admin_path, given, model_path
from gmat.client.errors import ApiError
from gmat.client.events import Events
from gmat.client.labelling import Labelling
from gmat.client.replies import Job, Model, Query
from gmat.client.signals import Signals
from gmat.client.sources import SampleOptions
from gmat.client.storing import Storing
from gmat.client.transport import Body, segment
from gmat.client.waiting import follow
from gmat.errors import GmatError, InputError
from gmat.inputs.sifted import SetAside
from gmat.records import Doubt

log = logging.getLogger("gmat.client")


class Client(Storing, Bulk, Labelling, Activity, Signals, Events, Administration):
    """A connection to a gmat service, which threads may share.

    `url` defaults to GMAT_URL, then to http://127.0.0.1:8000. `key` defaults to GMAT_KEY, then to
    GMAT_ADMIN_KEY, then, for a service on this machine, to the admin key in `data_dir`.

    `data` is an array, a DataFrame, a list of samples, the path of a file or a folder, or `Files`.
    Large inputs go in parts. A request that got no answer, or a busy one, is sent up to `retries` more times,
    and never takes effect twice. Progress shows in a terminal or a notebook, unless `progress` says.

    One bad row refuses its whole input, unless `set_aside` is given. That is called with each `BadRow`.
    """

    # Models

    def create(self, name: str, *, input: Json | None = None, settings: Json | None = None) -> Model:
        body = given(name=name, input=input, settings=settings)
        return Model(**self._api.json("POST", "/v1/models", body, repeatable=False))

    def models(self) -> list[Model]:
        return [Model(**item) for item in self._api.pages("/v1/models")]

    def configure(self, name: str, *, input: Json | None = None, settings: Json | None = None) -> Model:
        """Change the settings given, and leave the rest."""
        return Model(**self._api.json("PATCH", model_path(name), given(input=input, settings=settings)))

    def delete(self, name: str) -> None:
        """Erase a model, with its samples and its versions."""
        self._api.send("DELETE", model_path(name))

    # Learning. With `wait`, a job that fails raises JobError. A held version does not: see `job.activated`.

    @contextmanager
    def ensured(self, name: str) -> Iterator[None]:
        """Create the model if there is none, and remove it if the block fails and leaves it empty."""
        try:
            created = bool(self.create(name))
        except ApiError as error:
            if error.status not in (403, 409):  # a key that may not create a model may still use one
                raise
            created = False
        try:
            yield
        except GmatError:
            with suppress(GmatError):
                if created and not self.versions(name) and not self.model(name).stored_rows:
                    self.delete(name)
            raise

    def learn(
        self,
        name: str,
        data: Any,
        labels: Any = None,
        *,
        ids: Any = None,
        settings: Json | None = None,
        input: Json | None = None,
        skip_stored_ids: bool = False,
        set_aside: SetAside | None = None,
        **options: Unpack[SampleOptions],
    ) -> Job:
        """Create the model if there is none, `configure` it, `upload`, and wait for the update.

        Samples that were sent before draw a warning from the logger `gmat.client`.
        """
        with self.ensured(name):
            if settings or input:
                self.configure(name, settings=settings, input=input)
            stored = self.upload(
                name, data, labels, ids=ids, skip_stored_ids=skip_stored_ids, set_aside=set_aside, **options
            )
        for warning in stored.warnings:
            log.warning("%s", warning)
        return self.update(name)

    def train(self, name: str, *, replace: bool = False, wait: bool = True) -> Job:
        """Learn from nothing, on every stored batch."""
        return self._submit(f"{admin_path(name)}/train", wait, replace=replace)

    def update(self, name: str, *, batches: Sequence[str] | None = None, wait: bool = True) -> Job:
        """Learn the pending batches and labels, without the old data."""
        return self._submit(f"{admin_path(name)}/update", wait, batches=batches)

    def grow(
        self, name: str, *, prototype: int | None = None, max_splits: int | None = None, wait: bool = True
    ) -> Job:
        return self._submit(f"{admin_path(name)}/grow", wait, prototype=prototype, max_splits=max_splits)

    def merge(self, name: str, prototypes: Iterable[int], *, wait: bool = True) -> Job:
        return self._submit(f"{admin_path(name)}/merge", wait, prototypes=list(prototypes))

    def jobs(self, name: str | None = None, *, status: str | None = None, limit: int = 100) -> list[Job]:
        """Newest first."""
        return [Job(**item) for item in islice(self._api.pages("/v1/jobs", model=name, status=status), limit)]

    def wait(self, job: Job | str, *, timeout: float | None = None) -> Job:
        known = self.job(job) if isinstance(job, str) else job
        return follow(known, self.job, timeout=timeout, progress=self._progress)

    def cancel(self, job_id: str) -> Job:
        return Job(**self._api.json("POST", f"/v1/admin/jobs/{segment(job_id)}/cancel"))

    # Labels

    def query(
        self, name: str, budget: int, *, strategy: str = "auto", labeller: str | None = None
    ) -> list[Query]:
        """The stored, unlabelled samples most worth labelling. Nobody else is given the same."""
        job = self._submit(
            f"{model_path(name)}/queries", True, budget=budget, strategy=strategy, labeller=labeller
        )
        return [Query(**item) for item in (job.result or {})["queries"]]

    def teach(
        self,
        name: str,
        labels: Mapping[Any, Any],
        *,
        skip: Iterable[Any] = (),
        irrelevant: Iterable[Any] = (),
    ) -> Job:
        """`label`, then wait for the update that learns the answers."""
        self.label(name, labels, skip=skip, irrelevant=irrelevant)
        return self.update(name)

    def doubts(self, name: str) -> list[Doubt]:
        """The labels that the other samples contradict."""
        return [
            Doubt(**item)
            for item in (self._submit(f"{model_path(name)}/doubts", True).result or {})["doubts"]
        ]

    # Prototypes

    def prototypes(
        self, name: str, *, version: int | None = None, profiles: bool = False
    ) -> list[replies.Prototype]:
        items = self._api.pages(f"{model_path(name)}/prototypes", version=version, profiles=profiles)
        return [replies.Prototype(**item) for item in items]

    def prototype(self, name: str, prototype: int, *, version: int | None = None) -> replies.Prototype:
        path = f"{model_path(name)}/prototypes/{prototype}"
        return replies.Prototype(**self._api.json("GET", path, params={"version": version}))

    def tree(self, name: str, *, version: int | None = None) -> list[replies.Prototype]:
        """Every node of the tree of splits, retired ones included."""
        reply = self._api.json("GET", f"{model_path(name)}/tree", params={"version": version})
        return [replies.Prototype(**item) for item in reply["items"]]

    def map(self, name: str, *, version: int | None = None) -> replies.Map:
        """The prototypes in two dimensions, and for a `write` key some stored samples among them."""
        return replies.Map(**self._api.json("GET", f"{model_path(name)}/map", params={"version": version}))

    def image(self, name: str, prototype: int, *, version: int | None = None) -> bytes:
        """A prototype's mean as a PNG file, if the model learns images as pixels."""
        path = f"{model_path(name)}/prototypes/{prototype}/image"
        return self._api.send("GET", path, params={"version": version}).content

    def generate(
        self, name: str, prototype: int, n: int = 8, *, seed: int = 0, version: int | None = None
    ) -> list[Any]:
        """Samples drawn from a prototype, and not from stored data."""
        path = f"{model_path(name)}/prototypes/{prototype}/samples"
        return self._api.json("GET", path, params={"n": n, "seed": seed, "version": version})["samples"]

    def rename(
        self, name: str, prototype: int, new_name: str | None, *, expected: Any = ...
    ) -> replies.Prototype:
        """Name a prototype, in every version. None takes its name away.

        Given the name that you last saw, or None, it refuses to replace another.
        """
        path = f"{model_path(name)}/prototypes/{prototype}"
        body = {"name": new_name} | ({} if expected is ... else {"expected": expected})
        return replies.Prototype(**self._api.send("PATCH", path, Body.json(body)).json())

    # Versions

    def versions(self, name: str) -> list[replies.Version]:
        return [replies.Version(**item) for item in self._api.pages(f"{model_path(name)}/versions")]

    def version(self, name: str, number: int | None = None) -> replies.Version:
        """A version with its report; by default the active one."""
        number = self._active(name) if number is None else number
        return replies.Version(**self._api.json("GET", f"{model_path(name)}/versions/{number}"))

    def activate(self, name: str, number: int) -> replies.Activated:
        return replies.Activated(**self._api.json("POST", f"{admin_path(name)}/versions/{number}/activate"))

    def activations(self, name: str, *, limit: int | None = 100) -> list[replies.Activation]:
        """Who activated what, newest first."""
        items = self._api.pages(f"{model_path(name)}/activations")
        return [replies.Activation(**item) for item in islice(items, limit)]

    def rollback(self, name: str) -> replies.Activated:
        """Activate the version that the active one first took over from, stepping back past pruned ones."""
        history = self.activations(name, limit=None)
        took_over_from = {entry.version: entry.previous for entry in history}  # the oldest entry stays
        usable = {version.number for version in self.versions(name) if version.status == "inactive"}
        number = active = self._active(name)
        while (earlier := took_over_from[number]) is not None:
            if (number := earlier) in usable:
                return self.activate(name, number)
        raise InputError(f"No version before {active} is left to roll back to.", code="no_version")

    def prune(self, name: str, number: int) -> None:
        """Erase a version's weights and keep its record. This also turns a held version down."""
        self._api.send("DELETE", f"{admin_path(name)}/versions/{number}")

    def prune_older(self, name: str, *, keep: int) -> list[int]:
        """Prune the inactive versions but the `keep` that served last, and return their numbers."""
        return self._api.json("POST", f"{admin_path(name)}/prune", given(keep=keep))["pruned"]

    def export_version(
        self, name: str, path: str | os.PathLike[str], *, version: int | None = None, memory: bool = False
    ) -> None:
        """Save a version as one file, which `import_version` and `GMAT.load` open.

        With `memory` the file holds the remembered samples, for `GMAT.load` to learn on with.
        """
        number = self._active(name) if version is None else version
        reply = self._api.send(
            "GET", f"{admin_path(name)}/versions/{number}/export", params={"memory": memory}
        )
        Path(path).write_bytes(reply.content)

    def import_version(
        self, name: str, path: str | os.PathLike[str], *, activate: bool = True
    ) -> replies.Imported:
        body, query = Body(Path(path), "application/octet-stream"), {"activate": activate}
        reply = self._api.json("POST", f"{admin_path(name)}/import", body, params=query, repeatable=False)
        return replies.Imported(**reply)

    def _submit(self, path: str, wait: bool, **fields: Any) -> Job:
        job = Job(**self._api.json("POST", path, given(**fields), idempotency_key=uuid4().hex))
        return self.wait(job) if wait else job
