"""From a user's bytes or objects to checked samples.

`read` and `as_samples` parse, `infer_spec` fixes a model's input from its first samples, and `conform` holds
every later sample to it. Nothing here imports torch; PyArrow, openpyxl and Pillow load on first use.
"""

from gmat.inputs.conforming import conform, infer_spec
from gmat.inputs.formats import CONTENT_TYPES, content_type_of
from gmat.inputs.labels import to_label
from gmat.inputs.options import ReadOptions
from gmat.inputs.readers import as_samples, read, read_path
from gmat.inputs.samples import Samples, Table
from gmat.inputs.spec import Column, InputSpec, Kind

__all__ = [
    "CONTENT_TYPES",
    "Column",
    "InputSpec",
    "Kind",
    "ReadOptions",
    "Samples",
    "Table",
    "as_samples",
    "conform",
    "content_type_of",
    "infer_spec",
    "read",
    "read_path",
    "to_label",
]
