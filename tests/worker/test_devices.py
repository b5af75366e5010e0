"""A GPU that NVML counts and that this torch can't drive."""

import pytest
import torch

from gmat import GmatError
from gmat_worker import devices


@pytest.fixture
def counted(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # for the trial, on a machine that does have one
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return lambda count: monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


def test_auto_falls_back_to_the_cpu_and_says_why(counted, caplog):
    counted(1)
    assert devices.resolve("auto") == "cpu"
    cause, remedy = caplog.messages
    assert cause.startswith("Can't use cuda: ") and "CUDA" in cause
    assert remedy.endswith("this worker uses the CPU.")


def test_auto_passes_over_a_gpu_that_fails_and_naming_it_is_an_error(counted, monkeypatch):
    counted(2)
    monkeypatch.setattr(devices, "TRIAL", "import sys; assert sys.argv[1] == 'cuda:1', 'no kernel image'")
    assert devices.resolve("auto") == devices.resolve("cuda:1") == "cuda:1"
    with pytest.raises(GmatError, match=r"Can't use cuda:0: no kernel image\. Try --device auto"):
        devices.resolve("cuda:0")
