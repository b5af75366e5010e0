"""Small models for the tests of scoring and metrics, fitted once in the library and imported over HTTP."""

from functools import cache

from prometheus_client.parser import text_string_to_metric_families

from gmat import GMAT
from tests.harness.api import Api, blobs


@cache
def fitted(*kinds: int) -> GMAT:
    """On labelled blobs. Shared, so never change it."""
    model = GMAT()
    model.next_id = 100 * len(kinds)  # a second import may not reuse the ids of the first
    return model.fit(*blobs(*kinds, rows=150))


def publish(api: Api, model: GMAT, name: str = "m") -> int:
    """Import it as the active version, whose number this returns."""
    return api.call("POST", f"/v1/admin/models/{name}/import", content=model.to_bytes())["number"]


def metric(api: Api, name: str, **labels: str) -> float | None:
    """The sum of the series with these labels in a fresh scrape; None if there is none."""
    values = [
        sample.value
        for family in text_string_to_metric_families(api.http.get("/metrics").text)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None
