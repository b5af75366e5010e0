"""Fixing a model's input from its first samples, and holding later samples to it."""

from dataclasses import replace

from gmat.errors import InputError
from gmat.inputs import images
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec


def infer_spec(samples: Samples, given: InputSpec | None = None) -> InputSpec:
    given = given or InputSpec()
    if (given.kind or samples.kind) == "vector":
        return InputSpec(kind="vector", shape=given.shape or samples.data.shape[1:2])
    h, w, c = samples.data.shape[1:]
    black, white = (
        (given.offset, given.scale) if given.scale else samples.levels or images.infer_levels(samples.data)
    )
    return InputSpec(kind="image", shape=(*(given.shape or (h, w)), min(c, 3))[:3], scale=white, offset=black)


def conform(samples: Samples, spec: InputSpec) -> Samples:
    if samples.kind != spec.kind:
        raise InputError(f"This model takes {spec.kind} samples, got {samples.kind}.", code="wrong_kind")
    if spec.kind == "vector":
        if samples.data.shape[1:] != spec.shape:
            raise InputError(
                f"Row {samples.start} has {samples.data.shape[1]} values, expected {spec.shape[0]}.",
                code="wrong_shape",
            )
        return samples
    pixels = (
        samples.data
        if samples.levels
        else images.rescale(samples.data, spec.offset, spec.scale, samples.start)
    )
    pixels = images.resize(images.recolour(pixels, spec.shape[2]), *spec.shape[:2])
    return replace(samples, data=pixels, levels=(spec.offset, spec.scale))
