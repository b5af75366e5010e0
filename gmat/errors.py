"""Everything the library raises on purpose. Each message names the cause and says what to do."""


class GmatError(Exception):
    """The root of the hierarchy. `code` is stable, for programs; the message is for people."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class HeldWarning(UserWarning):
    """An update was applied that the service would have held for a person's decision."""


class InputError(GmatError, ValueError):
    """Samples, labels or arguments whose content is wrong."""

    code = "bad_input"


class LimitError(InputError):
    """A size past its stated limit."""

    code = "too_large"


class UnknownFormatError(InputError):
    """A body or a file in a format that no reader takes."""

    code = "unknown_format"


class NotTrainedError(GmatError):
    """A question put to a model that has learned nothing."""

    code = "not_trained"


class UnknownPrototypeError(GmatError, LookupError):
    """An id that is not one of the model's current prototypes."""

    code = "unknown_prototype"


class ModelFileError(GmatError):
    """A model file that is damaged, or comes from a newer release."""

    code = "bad_model_file"


class BackboneError(GmatError):
    """A pretrained model that is not installed, can't be loaded, or is not the one a version used."""

    code = "backbone_unavailable"
