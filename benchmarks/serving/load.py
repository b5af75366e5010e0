"""Requests in each wire format, and wrk to send them."""

import base64
import io
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import orjson

from gmat.records import Array

SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Call:
    path: str
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: JSON)

    def send(self, client: httpx.Client) -> httpx.Response:
        reply = client.post(self.path, content=self.body, headers=self.headers)
        if reply.is_error:
            raise RuntimeError(f"{self.path} answered {reply.status_code}: {reply.text[:500]}")
        return reply


@dataclass(frozen=True)
class Timing:
    requests: int
    seconds: float
    errors: int
    p50_ms: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def _dumps(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def as_json(path: str, rows: Array) -> Call:
    return Call(path, _dumps({"samples": rows}))


def as_npy(path: str, rows: Array) -> Call:
    np.save(file := io.BytesIO(), rows)
    return Call(path, file.getvalue(), {"Content-Type": "application/x-npy"})


def as_json_tensor(path: str, rows: Array) -> Call:
    tensor = {"name": "samples", "shape": rows.shape, "datatype": "FP32", "data": rows.ravel()}
    return Call(path, _dumps({"inputs": [tensor]}))


def as_base64_tensor(path: str, rows: Array) -> Call:
    tensor = {
        "name": "samples",
        "shape": [1],
        "datatype": "BYTES",
        "data": [base64.b64encode(rows.data).decode()],
    }
    return Call(path, _dumps({"inputs": [tensor]}))


def as_binary_tensor(path: str, rows: Array) -> Call:
    """As tritonclient.http sends it, asking for every field of `assign`."""
    size = {"binary_data_size": rows.nbytes}
    tensor = {"name": "samples", "shape": rows.shape, "datatype": "FP32", "parameters": size}
    fields = ("prototype", "name", "weight", "label", "confidence", "novelty_score", "is_novel")
    outputs = [{"name": name} for name in fields]
    head = _dumps({"inputs": [tensor], "outputs": outputs, "parameters": {"binary_data_output": True}})
    return Call(path, head + rows.tobytes(), {"Inference-Header-Content-Length": str(len(head))})


def wrk(
    client: httpx.Client, calls: Sequence[Call], seconds: int, *, connections: int = 8, pause_ms: int = 0
) -> Timing:
    """Send `calls` in turn to the client's server, with its key. Each is first sent once as a warm-up."""
    shared = {"Host": client.base_url.netloc.decode()}
    if key := client.headers.get("Authorization"):
        shared["Authorization"] = key
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(calls))]
        for file, call in zip(files, calls, strict=True):
            call.send(client)
            headers = {**shared, **call.headers, "Content-Length": len(call.body)}
            lines = [f"POST {call.path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
            file.write_bytes("\r\n".join(lines).encode() + call.body)
        command = ["taskset", "-c", str(CLIENT_CORE), "wrk", "-t1", f"-c{connections}", f"-d{seconds}s"]
        command += ["--timeout", "10s", "-s", str(Path(__file__).with_name("requests.lua"))]
        command += [str(client.base_url), "--", str(pause_ms), *map(str, files)]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return Timing(**json.loads(output.splitlines()[-1]))
