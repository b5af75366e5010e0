"""One method per thing that the service does."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack
from uuid import uuid4

from gmat.client import replies
from gmat.client.errors import ApiError
from gmat.client.parts import PART_BYTES, FileOptions, Source
from gmat.client.replies import Batch, Job, Model, Scored
from gmat.client.transport import Body, Transport, escaped, segment
from gmat.client.waiting import follow
from gmat.errors import GmatError, InputError
from gmat.inputs import to_label
from gmat.records import Doubt, Explanation, Query

T = TypeVar("T")
Json = Mapping[str, Any]

_UPLOAD = {"file_bytes": 2**30, "rows": 1_000_000}
_SCORING = {"file_bytes": PART_BYTES, "rows": 10_000}
_LABELS_PER_REQUEST = 5000


def _model(name: str) -> str:
    return f"/v1/models/{segment(name)}"


def _admin(name: str) -> str:
    return f"/v1/admin/models/{segment(name)}"


def _given(**fields: Any) -> Body:
    return Body.json({name: value for name, value in fields.items() if value is not None})


class Client:
    """A connection to a gmat service, which threads may share.

    `url` defaults to GMAT_URL, then to http://127.0.0.1:8000. `key` defaults to GMAT_KEY, then to
    GMAT_ADMIN_KEY, then, for a service on this machine, to the admin key in `data_dir`.

    `data` is an array, a DataFrame, a list of samples, or the path of a file or of a folder of images.
    Large inputs go in parts. A request that got no answer, or a busy one, is sent up to `retries` more times,
    and never takes effect twice. Waiting shows a bar in a terminal or a notebook, unless `progress` says.
    """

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

    # Models

    def create(self, name: str, *, input: Json | None = None, settings: Json | None = None) -> Model:
        body = _given(name=name, input=input, settings=settings)
        return Model(**self._api.json("POST", "/v1/models", body, repeatable=False))

    def models(self) -> list[Model]:
        return [Model(**item) for item in self._api.pages("/v1/models")]

    def model(self, name: str) -> Model:
        return Model(**self._api.json("GET", _model(name)))

    def configure(self, name: str, *, input: Json | None = None, settings: Json | None = None) -> Model:
        """Change the settings given, and leave the rest."""
        return Model(**self._api.json("PATCH", _model(name), _given(input=input, settings=settings)))

    def delete(self, name: str) -> None:
        """Erase a model, with its samples and its versions."""
        self._api.send("DELETE", _model(name))

    # Samples

    def upload(
        self,
        name: str,
        data: Any,
        labels: Any = None,
        *,
        ids: Any = None,
        idempotency_key: str | None = None,
        **options: Unpack[FileOptions],
    ) -> list[Batch]:
        """Store samples for the next update: as one batch or, if there are very many, as several.

        If a part fails, the earlier ones are erased again. With an `idempotency_key` they stay instead,
        and the same call stores only what is missing.
        """
        key = idempotency_key or uuid4().hex

        def post(body: Body, query: Json, part: str) -> Batch:
            path = f"{_model(name)}/batches"
            return Batch(**self._api.json("POST", path, body, params=query, idempotency_key=f"{key}:{part}"))

        batches: list[Batch] = []
        try:
            for batch in Source(data, labels, ids, **options).send(
                post, lambda: self.model(name).input_spec, **_UPLOAD
            ):
                batches.append(batch)
        except BaseException as error:
            with suppress(GmatError):
                while batches and not idempotency_key:
                    self.erase(name, batches[-1].id)
                    batches.pop()
            if batches:
                error.add_note(f"The parts before it stay stored: {', '.join(b.id for b in batches)}.")
            raise
        return batches

    def batches(self, name: str) -> list[Batch]:
        return [Batch(**item) for item in self._api.pages(f"{_model(name)}/batches")]

    def exclude(self, name: str, batch: str, excluded: bool = True) -> Batch:
        """Keep later jobs from learning a batch."""
        path = f"{_model(name)}/batches/{segment(batch)}"
        return Batch(**self._api.json("PATCH", path, _given(excluded=excluded)))

    def erase(self, name: str, batch: str) -> int:
        """Erase a batch's samples, and return how many of them had not been learned."""
        reply = self._api.send("DELETE", f"{_model(name)}/batches/{segment(batch)}")
        return int(reply.headers.get("Gmat-Unlearned-Rows", 0))

    def sample(self, name: str, sample_id: str) -> replies.StoredSample:
        return replies.StoredSample(**self._api.json("GET", f"{_model(name)}/samples/{escaped(sample_id)}"))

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
        self, name: str, data: Any, labels: Any = None, *, ids: Any = None, **options: Unpack[FileOptions]
    ) -> Job:
        """Create the model if there is none, upload the samples, and wait for the update that learns them."""
        with self.ensured(name):
            self.upload(name, data, labels, ids=ids, **options)
        return self.update(name)

    def train(self, name: str, *, replace: bool = False, wait: bool = True) -> Job:
        """Learn from nothing, on every stored batch."""
        return self._submit(f"{_admin(name)}/train", wait, replace=replace)

    def update(self, name: str, *, batches: Sequence[str] | None = None, wait: bool = True) -> Job:
        """Learn the pending batches and labels, without the old data."""
        return self._submit(f"{_admin(name)}/update", wait, batches=batches)

    def grow(
        self, name: str, *, prototype: int | None = None, max_splits: int | None = None, wait: bool = True
    ) -> Job:
        return self._submit(f"{_admin(name)}/grow", wait, prototype=prototype, max_splits=max_splits)

    def merge(self, name: str, prototypes: Iterable[int], *, wait: bool = True) -> Job:
        return self._submit(f"{_admin(name)}/merge", wait, prototypes=list(prototypes))

    def job(self, job_id: str) -> Job:
        return Job(**self._api.json("GET", f"/v1/jobs/{segment(job_id)}"))

    def jobs(self, name: str | None = None, *, status: str | None = None, limit: int = 100) -> list[Job]:
        """Newest first."""
        return [Job(**item) for item in islice(self._api.pages("/v1/jobs", model=name, status=status), limit)]

    def wait(self, job: Job | str, *, timeout: float | None = None) -> Job:
        known = self.job(job) if isinstance(job, str) else job
        return follow(known, self.job, timeout=timeout, progress=self._progress)

    def cancel(self, job_id: str) -> Job:
        return Job(**self._api.json("POST", f"/v1/admin/jobs/{segment(job_id)}/cancel"))

    # Labels

    def query(self, name: str, budget: int, *, strategy: str = "auto") -> list[Query]:
        """The stored, unlabelled samples most worth labelling."""
        job = self._submit(f"{_model(name)}/queries", True, budget=budget, strategy=strategy)
        return [Query(**item) for item in (job.result or {})["queries"]]

    def open_queries(self, name: str) -> list[Query]:
        """Those handed out and not yet answered."""
        return [Query(**item) for item in self._api.pages(f"{_model(name)}/queries")]

    def label(
        self,
        name: str,
        labels: Mapping[Any, Any] | None = None,
        *,
        skip: Iterable[Any] = (),
        irrelevant: Iterable[Any] = (),
        prototypes: Mapping[int, Any] | None = None,
    ) -> None:
        """Store answers for the next update, by sample id or for whole `prototypes`. None withdraws."""

        def answer(value: Any) -> Json:
            return {"action": "withdraw"} if (label := to_label(value)) is None else {"label": label}

        items = [
            *({"sample_id": str(sample), **answer(value)} for sample, value in dict(labels or {}).items()),
            *({"sample_id": str(sample), "action": "skip"} for sample in skip),
            *({"sample_id": str(sample), "action": "irrelevant"} for sample in irrelevant),
            *({"prototype": number, **answer(value)} for number, value in (prototypes or {}).items()),
        ]
        for start in range(0, len(items), _LABELS_PER_REQUEST):
            part = items[start : start + _LABELS_PER_REQUEST]
            self._api.send("POST", f"{_model(name)}/labels", _given(labels=part))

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
            Doubt(**item) for item in (self._submit(f"{_model(name)}/doubts", True).result or {})["doubts"]
        ]

    # Scoring

    def assign(
        self,
        name: str,
        data: Any,
        *,
        ids: Any = None,
        version: int | None = None,
        false_alarm_rate: float | None = None,
        **options: Unpack[FileOptions],
    ) -> Scored[replies.Assignment]:
        query = {"version": version, "false_alarm_rate": false_alarm_rate}
        return self._score(
            Scored[replies.Assignment], name, "assign", Source(data, None, ids, **options), query
        )

    def explain(
        self,
        name: str,
        data: Any,
        *,
        version: int | None = None,
        top: int | None = None,
        **options: Unpack[FileOptions],
    ) -> Scored[Explanation]:
        query = {"version": version, "top": top}
        return self._score(Scored[Explanation], name, "explain", Source(data, **options), query)

    def reconstruct(
        self, name: str, data: Any, *, version: int | None = None, **options: Unpack[FileOptions]
    ) -> Scored[replies.Reconstruction]:
        source = Source(data, **options)
        return self._score(Scored[replies.Reconstruction], name, "reconstruct", source, {"version": version})

    def embed(
        self, name: str, data: Any, *, version: int | None = None, **options: Unpack[FileOptions]
    ) -> Scored[replies.Embedding]:
        source = Source(data, **options)
        return self._score(Scored[replies.Embedding], name, "embed", source, {"version": version})

    # Prototypes

    def prototypes(
        self, name: str, *, version: int | None = None, profiles: bool = False
    ) -> list[replies.Prototype]:
        items = self._api.pages(f"{_model(name)}/prototypes", version=version, profiles=profiles)
        return [replies.Prototype(**item) for item in items]

    def prototype(self, name: str, prototype: int, *, version: int | None = None) -> replies.Prototype:
        path = f"{_model(name)}/prototypes/{prototype}"
        return replies.Prototype(**self._api.json("GET", path, params={"version": version}))

    def rename(self, name: str, prototype: int, new_name: str | None) -> replies.Prototype:
        """Name a prototype, in every version. None takes its name away."""
        path = f"{_model(name)}/prototypes/{prototype}"
        return replies.Prototype(**self._api.send("PATCH", path, Body.json({"name": new_name})).json())

    # Versions

    def versions(self, name: str) -> list[replies.Version]:
        return [replies.Version(**item) for item in self._api.pages(f"{_model(name)}/versions")]

    def version(self, name: str, number: int | None = None) -> replies.Version:
        """A version with its report; by default the active one."""
        number = self._active(name) if number is None else number
        return replies.Version(**self._api.json("GET", f"{_model(name)}/versions/{number}"))

    def activate(self, name: str, number: int) -> replies.Activated:
        return replies.Activated(**self._api.json("POST", f"{_admin(name)}/versions/{number}/activate"))

    def rollback(self, name: str) -> replies.Activated:
        """Activate the version that the active one first took over from, stepping back past pruned ones."""
        history = self._api.pages(f"{_model(name)}/activations", order="desc")
        took_over_from = {entry["version"]: entry["previous"] for entry in history}  # the oldest entry stays
        usable = {version.number for version in self.versions(name) if version.status == "inactive"}
        number = active = self._active(name)
        while (number := took_over_from[number]) is not None:
            if number in usable:
                return self.activate(name, number)
        raise InputError(f"No version before {active} is left to roll back to.", code="no_version")

    def prune(self, name: str, number: int) -> None:
        """Erase a version's weights and keep its record. This also turns a held version down."""
        self._api.send("DELETE", f"{_admin(name)}/versions/{number}")

    def export_version(
        self, name: str, path: str | os.PathLike[str], *, version: int | None = None, memory: bool = False
    ) -> None:
        """Save a version as one file, which `import_version` and `GMAT.load` open.

        With `memory` the file holds the remembered samples, for `GMAT.load` to learn on with.
        """
        number = self._active(name) if version is None else version
        reply = self._api.send("GET", f"{_admin(name)}/versions/{number}/export", params={"memory": memory})
        Path(path).write_bytes(reply.content)

    def import_version(
        self, name: str, path: str | os.PathLike[str], *, activate: bool = True
    ) -> replies.Imported:
        body, query = Body(Path(path), "application/octet-stream"), {"activate": activate}
        reply = self._api.json("POST", f"{_admin(name)}/import", body, params=query, repeatable=False)
        return replies.Imported(**reply)

    # Keys

    def create_key(self, name: str, scope: replies.Scope) -> replies.NewKey:
        body = _given(name=name, scope=scope)
        return replies.NewKey(**self._api.json("POST", "/v1/admin/keys", body, repeatable=False))

    def list_keys(self) -> list[replies.Key]:
        return [replies.Key(**item) for item in self._api.pages("/v1/admin/keys")]

    def revoke_key(self, key_id: str) -> None:
        self._api.send("DELETE", f"/v1/admin/keys/{segment(key_id)}")

    def _active(self, name: str) -> int:
        if (number := self.model(name).active_version) is None:
            raise InputError(f"The model {name!r} has no version yet. Train it first.", code="not_trained")
        return number

    def _submit(self, path: str, wait: bool, **fields: Any) -> Job:
        job = Job(**self._api.json("POST", path, _given(**fields), idempotency_key=uuid4().hex))
        return self.wait(job) if wait else job

    def _score(self, reply: type[Scored[T]], name: str, route: str, source: Source, query: Json) -> Scored[T]:
        query, results = dict(query), []

        def post(body: Body, options: Json, part: str) -> Any:
            return self._api.json("POST", f"{_model(name)}/{route}", body, params={**query, **options})

        for answer in source.send(post, lambda: self.model(name).input_spec, **_SCORING):
            query["version"] = answer["version"]  # an activation between two parts must not mix versions
            results += answer["results"]
        return reply(version=query["version"], results=results)
