"""Runs a pretrained network in the fastest way that gives its answers: on a GPU, or in bfloat16 on a CPU."""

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
    `rewritten` is the same network in fewer steps. `exact` rules out bfloat16.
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


def has_bfloat16() -> bool:
    """Whether the processor multiplies it natively. Emulated, it is slower than float32."""
    able = torch.cpu.get_capabilities()
    return bool(able.get("avx512_bf16") or able.get("amx_bf16"))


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
    if may_round and device.type == "cpu" and has_bfloat16():
        yield from ((form, torch.bfloat16) for form in forms)
    yield from ((form, torch.float32) for form in forms)


def _prepared(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Forward:
    if device.type != "cpu":
        moved = copy.deepcopy(network).to(device)
        return lambda x: moved(x.to(device)).cpu()
    shared: dict[int, object] = {id(weight): weight for weight in network.parameters()}
    if torch.cpu.get_capabilities()["architecture"] == "x86_64" and torch.backends.mkldnn.is_available():
        shared |= {id(each): _Packed(each, dtype) for each in network.modules() if type(each) is nn.Linear}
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
