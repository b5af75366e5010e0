"""Runs a pretrained network in the fastest way that gives its answers: on a GPU, or with 16 bits on a CPU."""

import copy
import logging
import os
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from gmat.errors import BackboneError

DEVICE, PRECISION = "GMAT_BACKBONE_DEVICE", "GMAT_BACKBONE_PRECISION"
LEAST_COSINE = 0.9997  # on the probes, which leaves other inputs room to keep 0.999
_USUAL_ROWS = 256  # that oneDNN lays the weights out for. Any number works

Forward = Callable[[Tensor], Tensor]

log = logging.getLogger(__name__)


def fastest(
    network: nn.Module, probes: Sequence[Tensor], *, rewritten: nn.Module | None = None, exact: bool = False
) -> Forward:
    """A function that answers as `network` does, from and to the CPU. It may be called from many threads.

    Each faster form is tried on the `probes`, which are batches of inputs, and dropped if it strays or fails.
    `rewritten` is the same network in fewer steps. `exact` rules out 16 bits.
    """
    with torch.inference_mode():
        expected = [network(probe).flatten(1) for probe in probes]
    forms = [each for each in (rewritten, network) if each is not None]
    device, may_round = _settings()
    for form, dtype in _candidates(forms, device, may_round and not exact):
        name = f"{type(form).__name__} in {dtype} on {device}"
        try:
            forward = _prepared(form, device, dtype)
            with torch.inference_mode():
                pairs = zip(probes, expected, strict=True)
                cosine = torch.cat(
                    [torch.cosine_similarity(forward(x).flatten(1), y) for x, y in pairs]
                ).min()
        except Exception as error:  # each architecture fails in its own way
            log.warning("A pretrained network can't run as %s: %s", name, error)
            continue
        if cosine >= LEAST_COSINE:
            log.info("A pretrained network runs as %s, at a cosine of %.5f.", name, cosine)
            return forward
        log.info("A pretrained network strays as %s, to a cosine of %.5f.", name, cosine)
    return network


def short_type() -> torch.dtype | None:
    """The 16-bit type that is quicker than float32 on this processor. Emulated, bfloat16 is slower."""
    able = torch.cpu.get_capabilities()
    if able.get("avx512_bf16") or able.get("amx_bf16"):
        return torch.bfloat16
    return torch.float16 if "fbgemm" in torch.backends.quantized.supported_engines else None


def _settings() -> tuple[torch.device, bool]:
    device, precision = os.environ.get(DEVICE) or "cpu", os.environ.get(PRECISION) or "auto"
    if precision not in ("auto", "float32"):
        raise BackboneError(f"{PRECISION} must be auto or float32, not {precision!r}.")
    gpus = [] if device == "cpu" else [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if device not in (known := ["cpu", *(["cuda"] if gpus else []), *gpus]):
        raise BackboneError(f"{DEVICE} is {device!r}, but torch sees only {', '.join(known)}.")
    return torch.device(device), precision == "auto"


def _candidates(
    forms: list[nn.Module], device: torch.device, may_round: bool
) -> Iterator[tuple[nn.Module, torch.dtype]]:
    if may_round and device.type == "cpu" and (dtype := short_type()):
        yield from ((form, dtype) for form in forms)
    yield from ((form, torch.float32) for form in forms)


def _prepared(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Forward:
    if device.type != "cpu":
        moved = copy.deepcopy(network).to(device)
        return lambda x: moved(x.to(device)).cpu()
    shared: dict[int, object] = {id(weight): weight for weight in network.parameters()}
    if torch.cpu.get_capabilities()["architecture"] == "x86_64" and torch.backends.mkldnn.is_available():
        shared |= {
            id(each): _Halved(each) if dtype == torch.float16 else _Packed(each, dtype)
            for each in network.modules()
            if type(each) is nn.Linear
        }
    packed = copy.deepcopy(network, shared)

    def forward(x: Tensor) -> Tensor:
        # Only products are rounded. Norms and the sums from layer to layer stay in float32.
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            output: Tensor = packed(x)
        return output.float()

    return forward


class _Packed(nn.Module):
    """`nn.Linear`, with its weights laid out for oneDNN once, and not at every call."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        # These are the two operators that torch.compile emits for a frozen layer.
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), _USUAL_ROWS)
        self.bias = None if linear.bias is None else linear.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return output


class _Halved(nn.Module):
    """`nn.Linear` in float32, on weights kept in float16. A short text's time goes into reading them."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.detach()
        weight = linear.weight.detach().clone()  # packing clips it to the range of float16, in place
        self.packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    def forward(self, x: Tensor) -> Tensor:
        # Calling the operator itself would first search its arguments for fakes, in Python.
        output: Tensor = torch.ops.quantized.linear_dynamic_fp16.op(x, self.packed)
        return output
