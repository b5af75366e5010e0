"""The pretrained part of a space's features, for a store that keeps it."""

from gmat import constants
from gmat.features import Space, fit_space
from gmat.features.backbones import BackboneSpace
from gmat.inputs import InputSpec, Samples, infer_spec
from gmat.records import Array


class Embedder:
    """It takes conformed samples. A `Samples.lookup` that is asked for its `key` may give what it gave."""

    def __init__(self, space: Space) -> None:
        self._fixed = space.fixed
        pretrained = self._fixed.sentences or self._fixed
        assert isinstance(pretrained, BackboneSpace)
        self._pretrained, self.key = pretrained, pretrained.key

    @classmethod
    def for_training(cls, spec: InputSpec | None, samples: Samples) -> "Embedder":
        """The one that a model will have once it is trained here, on samples like these."""
        first = samples.take([0])
        return cls(fit_space(infer_spec(first, spec), constants.DEFAULTS, first))

    def load(self) -> None:
        """Load the pretrained model now, rather than for the first sample."""
        self._pretrained.embed([])

    def __call__(self, samples: Samples) -> Array:
        return self._pretrained.embed(self._fixed.texts(samples) or samples.data)
