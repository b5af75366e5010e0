"""What a worker computes on."""

import logging
import os
import re
import subprocess
import sys

import joblib
import threadpoolctl
import torch

from gmat.errors import GmatError

log = logging.getLogger(__name__)

TRIAL = "import sys, torch; ones = torch.ones(8, 8, device=sys.argv[1]); (ones @ ones).sum().item()"
TRIAL_SECONDS = 120


def resolve(device: str) -> str:
    """`auto` made the first GPU that works, or else the CPU. A GPU that is named and doesn't is refused."""
    if device == "cpu":
        return device
    # Asked through NVML, as starting CUDA here would break it in the processes that Celery forks.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "auto":
        for gpu in (f"cuda:{index}" if index else "cuda" for index in range(count)):
            if (fault := _try(gpu)) is None:
                return gpu
            log.warning("Can't use %s: %s", gpu, fault)
        if count:
            log.warning("No GPU works with torch %s, so this worker uses the CPU.", torch.__version__)
        return "cpu"
    is_missing = int(device.partition(":")[2] or 0) >= count
    if fault := f"torch {torch.__version__} sees {count} GPUs" if is_missing else _try(device):
        raise GmatError(f"Can't use {device}: {fault}. Try --device auto.")
    return device


def _try(device: str) -> str | None:
    """Why an operation fails there, if it does. NVML also counts GPUs that this torch has no kernels for."""
    command = [sys.executable, "-P", "-c", TRIAL, device]  # in another process, again because of the fork
    try:
        trial = subprocess.run(command, capture_output=True, text=True, timeout=TRIAL_SECONDS)
    except subprocess.TimeoutExpired:
        return f"a small operation took over {TRIAL_SECONDS} s"
    if trial.returncode == 0:
        return None
    errors = re.findall(r"^[\w.]+Error: (.+?)\.?$", trial.stderr, re.MULTILINE)
    return errors[-1] if errors else f"a small operation ended its process with status {trial.returncode}"


def default_threads(*, processes: int, beside_api: bool) -> int:
    if (chosen := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(1, int(chosen))
    cores: int = joblib.cpu_count()  # which, unlike the standard library, honours a container's quota
    if beside_api and cores > 2:  # with fewer, the low priority alone makes room
        cores -= 1
    return max(1, cores // processes)


def cap_threads(threads: int) -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)  # for later imports
    threadpoolctl.threadpool_limits(threads)
    torch.set_num_threads(threads)
