"""What one process counts. With several processes, prometheus-client sums their files at each scrape."""

import collections
import threading
from collections.abc import Sequence
from functools import cache
from http import HTTPMethod

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.types import Scope

from gmat.records import Assignments, Prototype

MAX_PROTOTYPE_SERIES = 100  # per model: those with the most support; the rest count as "other"
METHODS = frozenset(HTTPMethod)
LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Instruments:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, registry=registry)

        requests = counter("gmat_http_requests", "Requests answered.", "method", "route", "status")
        latency = Histogram(
            "gmat_http_request_duration_seconds",
            "Time from a request's headers to the end of its reply.",
            ["method", "route"],
            buckets=LATENCY_BUCKETS,
            registry=registry,
        )
        self._series = cache(
            lambda method, route, status: (
                requests.labels(method, route, status),
                latency.labels(method, route),
            )
        )
        rows = counter("gmat_scored_rows", "Samples scored, by any route and version.", "model")
        self.rows_of = cache(rows.labels)
        self.assignments = counter(
            "gmat_assignments", "Samples that the active version assigned.", "model", "prototype"
        )
        self.assigned = counter(
            "gmat_assigned_rows", "Samples judged for novelty at the model's own rate.", "model"
        )
        self.novel = counter(
            "gmat_novel_rows", "Those of gmat_assigned_rows_total that were flagged.", "model"
        )
        self.captured = counter("gmat_captured_rows", "Samples stored by capture.", "model", "sort")
        self.load_failures = counter(
            "gmat_model_load_failures", "Versions that could not be loaded.", "model"
        )
        self.webhook_attempts = counter("gmat_webhook_attempts", "Tries to deliver a message.", "outcome")
        for outcome in ("delivered", "failed"):
            self.webhook_attempts.labels(outcome)
        # Each process sees a fair share of the traffic, so the latest figure speaks for them all.
        self.drift = Gauge(
            "gmat_drift",
            "Total variation distance, from 0 to 1, between recent assignments and the prototypes' support.",
            ["model"],
            multiprocess_mode="mostrecent",
            registry=registry,
        )
        self.loaded_bytes = Gauge(
            "gmat_loaded_bytes",
            "Memory held by loaded versions in one process.",
            multiprocess_mode="mostrecent",
            registry=registry,
        )
        self.tallies: dict[str, Tally] = {}  # by model name

    def count_request(self, scope: Scope, status: int, seconds: float) -> None:
        """Labels hold route templates and known methods only, so no request can add series at will."""
        method = scope["method"] if scope["method"] in METHODS else "other"
        requests, latency = self._series(method, getattr(scope.get("route"), "path", "other"), status)
        requests.inc()
        latency.observe(seconds)

    def start_tally(self, model: str, prototypes: Sequence[Prototype]) -> "Tally":
        self.load_failures.labels(model)  # from 0, so that a first failure shows as a rise
        self.tallies[model] = Tally(self, model, prototypes)
        return self.tallies[model]


class Tally:
    """Counts what one active version answers."""

    def __init__(self, instruments: Instruments, model: str, prototypes: Sequence[Prototype]) -> None:
        self._columns = {prototype.id: column for column, prototype in enumerate(prototypes)}
        support = np.array([prototype.support for prototype in prototypes], float)
        self._expected = support / max(support.sum(), 1)
        shown = set(np.argsort(-support, kind="stable")[:MAX_PROTOTYPE_SERIES].tolist())
        self.series = [str(p.id) if column in shown else "other" for column, p in enumerate(prototypes)]
        self._counters = [instruments.assignments.labels(model, series) for series in self.series]
        self._assigned = instruments.assigned.labels(model)
        self._novel = instruments.novel.labels(model)
        self._drift = instruments.drift.labels(model)
        self._drift.set(0)
        # Chance alone gives a distance of about 0.4 sqrt(prototypes / rows): 0.08 with this window.
        self._window = max(200, 25 * len(prototypes))
        self._recent, self._rows = [0] * len(prototypes), 0
        self._lock = threading.Lock()

    def add(self, found: Assignments, *, own_rate: bool) -> None:
        """`own_rate` is false where the request chose its false-alarm rate, which would skew the novelty."""
        rows, counts = len(found.prototype), collections.Counter(found.prototype.tolist())
        if own_rate:
            self._assigned.inc(rows)
            self._novel.inc(int(np.count_nonzero(found.is_novel)))
        with self._lock:
            for prototype, count in counts.items():
                column = self._columns[prototype]
                self._counters[column].inc(count)
                self._recent[column] += count
            self._rows += rows
            if self._rows >= self._window:
                self._drift.set(np.abs(np.array(self._recent) / self._rows - self._expected).sum() / 2)
                self._recent, self._rows = [0] * len(self._recent), 0
