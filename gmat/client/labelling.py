"""The client's calls on questions, answers and doubts that start no job."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from gmat.client import replies
from gmat.client.connection import Connection, Json, given, model_path
from gmat.inputs import to_label

log = logging.getLogger("gmat.client")

_LABELS_PER_REQUEST = 5000


class Labelling(Connection):
    def open_queries(self, name: str, *, labeller: str | None = None) -> list[replies.Query]:
        """Those handed out, to anyone or to this `labeller`, and not yet answered."""
        items = self._api.pages(f"{model_path(name)}/queries", labeller=labeller)
        return [replies.Query(**item) for item in items]

    def release_queries(self, name: str, *, labeller: str | None = None) -> None:
        """Hand back a labeller's open queries, by default those asked under this key's name."""
        self._api.send("DELETE", f"{model_path(name)}/queries", params={"labeller": labeller})

    def label(
        self,
        name: str,
        labels: Mapping[Any, Any] | None = None,
        *,
        skip: Iterable[Any] = (),
        irrelevant: Iterable[Any] = (),
        keep: Iterable[Any] = (),
        prototypes: Mapping[int, Any] | None = None,
        expected: Mapping[Any, Any] | None = None,
        labeller: str | None = None,
    ) -> list[str]:
        """Store answers for the next update, by sample id or for whole `prototypes`. None withdraws.

        `keep` settles doubts. `expected` has the label that you last saw on a sample: if it has another by
        now, the request is refused. Returns the warnings, which also go to the logger `gmat.client`.
        """
        seen = {str(sample): {"expected": to_label(value)} for sample, value in dict(expected or {}).items()}

        def answer(value: Any) -> Json:
            return {"action": "withdraw"} if (label := to_label(value)) is None else {"label": label}

        def about(sample: Any) -> Json:
            return {"sample_id": str(sample), **seen.get(str(sample), {})}

        actions = {"skip": skip, "irrelevant": irrelevant, "keep": keep}
        # Prototypes first, so that the samples named in the same call are the exceptions.
        items = [
            *({"prototype": number, **answer(value)} for number, value in (prototypes or {}).items()),
            *({**about(sample), **answer(value)} for sample, value in dict(labels or {}).items()),
            *({**about(sample), "action": action} for action, named in actions.items() for sample in named),
        ]
        warnings = []
        for start in range(0, len(items), _LABELS_PER_REQUEST):
            body = given(labels=items[start : start + _LABELS_PER_REQUEST], labeller=labeller)
            warnings += self._api.json("POST", f"{model_path(name)}/labels", body).get("warnings", [])
        for warning in warnings:
            log.warning("%s", warning)
        return warnings

    def labels(self, name: str) -> list[replies.Label]:
        """Every label that is learned or pending."""
        return [replies.Label(**item) for item in self._api.pages(f"{model_path(name)}/labels")]

    def open_doubts(self, name: str) -> list[replies.Doubt]:
        """What the last `doubts` found, less the labels that were changed or kept since."""
        return [replies.Doubt(**item) for item in self._api.pages(f"{model_path(name)}/doubts")]

    def losses(
        self,
        name: str,
        action: Literal["merge", "grow", "train", "erase"],
        *,
        prototypes: Iterable[int] = (),
        batches: Iterable[str] = (),
    ) -> replies.Losses:
        """A dry run: the names and labels that this would take."""
        params = {"action": action, "prototype": list(prototypes), "batch": list(batches)}
        return replies.Losses(**self._api.json("GET", f"{model_path(name)}/losses", params=params))
