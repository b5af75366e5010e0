"""Results, printed and saved as they come, and the table that compares them with the targets."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks.serving.load import Timing

OURS = "gmat"
MIXTURE = "MLServer, mixture"
LIBRARY = "MLServer, our model"
CUSTOM = "MLServer, mixture, custom runtime"
BARE = "bare FastAPI, mixture"


class Report:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.runs: list[dict[str, Any]] = []
        self.facts: dict[str, Any] = {}
        print("| Work | Server | Form | Requests/s | Rows/s | p50 ms | p99 ms | Errors |")
        print("|---|---|---|--:|--:|--:|--:|--:|", flush=True)

    def add(self, work: str, server: str, form: str, rows: float, timing: Timing) -> None:
        speed = rows * timing.rate
        self.runs.append(
            {"work": work, "server": server, "form": form, "rows_per_s": speed, **asdict(timing)}
        )
        print(
            f"| {work} | {server} | {form} | {timing.rate:,.0f} | {speed:,.0f} "
            f"| {timing.p50_ms:.2f} | {timing.p99_ms:.2f} | {timing.errors} |",
            flush=True,
        )
        self.note()

    def note(self, **facts: Any) -> None:
        self.facts.update(facts)
        if self.path:
            self.path.write_text(json.dumps({"runs": self.runs, **self.facts}, indent=1))

    def _run(self, work: str, server: str = OURS, form: str | None = None) -> dict[str, Any]:
        """The server's fastest form of the work, or the one named."""
        runs = [r for r in self.runs if (r["work"], r["server"]) == (work, server)]
        return max((r for r in runs if form in (None, r["form"])), key=lambda r: r["rows_per_s"])

    def _speedup(self, work: str, peer: str, peer_work: str | None = None, form: str | None = None) -> str:
        ratio = self._run(work, OURS, form)["rows_per_s"] / self._run(peer_work or work, peer)["rows_per_s"]
        return f"{ratio:.2f} times ({peer})"

    def _comparisons(self) -> list[tuple[str, str]]:
        done = {(run["work"], run["server"]) for run in self.runs}
        rows = []
        if ("single", MIXTURE) in done:
            ours = self._run("single")
            for run in self.runs:
                if run["work"] == "single" and run["server"] in (MIXTURE, LIBRARY):
                    speed = f"{ours['rows_per_s'] / run['rows_per_s']:.2f} times"
                    p99 = f"p99 {ours['p99_ms']:.1f} ms against {run['p99_ms']:.1f} ms"
                    rows.append((f"One row, against {run['server']} ({run['form']})", f"{speed}; {p99}"))
        if ("json", MIXTURE) in done:
            rows.append(("256 rows, JSON", "; ".join(self._speedup("json", p) for p in (MIXTURE, LIBRARY))))
        if ("binary", CUSTOM) in done:
            peers = ((MIXTURE, "json"), (CUSTOM, "binary"))
            speed = "; ".join(self._speedup("binary", *peer, form="binary tensors") for peer in peers)
            rows.append(("256 rows, binary", speed))
        if ("training", OURS) in done:
            idle, busy = (self._run("training", form=form)["p99_ms"] for form in ("idle", "while training"))
            rows.append(("p99 while the worker trains", f"{busy / idle:.2f} times the idle p99"))
        if ("scaling", OURS) in done:
            few, base, many = (run for run in self.runs if run["work"] == "scaling")
            for before, after in ((few, base), (base, many)):
                ratio = after["p50_ms"] / before["p50_ms"]
                rows.append((f"From {before['form']} to {after['form']}", f"{ratio:.2f} times the time"))
        if soak := self.facts.get("soak"):
            run, memory = self._run("soak"), soak["memory_mb"]
            fifth = max(1, len(memory) // 5)
            peaks = ", ".join(f"{max(memory[i * fifth : (i + 1) * fifth] or memory):.0f}" for i in range(5))
            rows.append(
                (
                    f"{run['seconds']:.0f} s of mixed load, {soak['swaps']} version swaps",
                    f"{run['errors']} errors in {run['requests']:,} requests; peak MB by fifths: {peaks}",
                )
            )
        return rows

    def finish(self) -> None:
        print("\n| Work | Result |\n|---|---|")
        for work, result in self._comparisons():
            print(f"| {work} | {result} |")
        if "accuracy" in self.facts:
            print(f"\nThe served model's accuracy on the test split: {self.facts['accuracy']:.1%}")
