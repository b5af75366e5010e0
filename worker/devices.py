"""What a worker computes on."""

import os

import joblib
import threadpoolctl
import torch

from gmat.errors import GmatError


def resolve(device: str) -> str:
    """`auto` made definite, and a GPU that isn't there refused."""
    if device == "cpu":
        return device
    # Asked through NVML, as starting CUDA here would break it in the processes that Celery forks.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "auto":
        return "cuda" if count else "cpu"
    if int(device.partition(":")[2] or 0) >= count:
        raise GmatError(
            f"Can't use {device}: torch {torch.__version__} sees {count} GPUs. Try --device auto."
        )
    return device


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
