"""From a user's bytes or objects to checked samples.

`read` and `as_samples` parse, `infer_spec` fixes a model's input from its first samples, and `conform` holds
every later sample to it. Nothing here imports torch; PyArrow, openpyxl and Pillow load on first use.

Only `__all__` is public. The names imported `as` themselves are for the rest of gmat and the service.
"""

from gmat.inputs.arrays import stack as stack
from gmat.inputs.columns import Column
from gmat.inputs.columns import column_key as column_key
from gmat.inputs.conforming import conform as conform
from gmat.inputs.conforming import infer_spec as infer_spec
from gmat.inputs.formats import CONTENT_TYPES as CONTENT_TYPES
from gmat.inputs.formats import content_type_of as content_type_of
from gmat.inputs.labels import to_label as to_label
from gmat.inputs.options import ReadOptions
from gmat.inputs.options import check_zone as check_zone
from gmat.inputs.readers import as_samples, read_path
from gmat.inputs.readers import read as read
from gmat.inputs.samples import Lookup as Lookup
from gmat.inputs.samples import Samples
from gmat.inputs.samples import Table as Table
from gmat.inputs.series import instant_and_clock as instant_and_clock
from gmat.inputs.sifted import Rows as Rows
from gmat.inputs.sifting import Sieve as Sieve
from gmat.inputs.spec import InputSpec, Series
from gmat.inputs.spec import TimeAndMeta as TimeAndMeta
from gmat.inputs.spellings import slips as slips
from gmat.inputs.time_and_meta import hints as time_hints  # noqa: F401
from gmat.inputs.timeline import Timeline as Timeline
from gmat.inputs.timeline import entities as entities
from gmat.inputs.times import parse as parse_time  # noqa: F401
from gmat.inputs.values import parse_json as parse_json

__all__ = ["Column", "InputSpec", "ReadOptions", "Samples", "Series", "as_samples", "read_path"]
