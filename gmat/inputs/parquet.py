"""Parquet files."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gmat.errors import InputError
from gmat.inputs import arrow, tables, transcript
from gmat.inputs.options import CHUNK_BYTES, CHUNK_CELLS, CHUNK_ROWS, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.spec import InputSpec
from gmat.records import Array


def read_parquet(file: IO[bytes], options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
    try:
        metadata = pq.read_metadata(file)
        options.check_rows(metadata.num_rows)
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        count = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
        options.check_expanded(max(4 * count, sum(group.total_byte_size for group in groups)), "The file")
        # As dictionaries, a long string that every row repeats is held once.
        strings = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        source = pq.ParquetFile(file, read_dictionary=strings, pre_buffer=False, buffer_size=2**16)
        tables.check_names(source.schema_arrow.names)
        transcript.record(options, dict.fromkeys(source.schema_arrow.names, ()))
        step = max(200, min(CHUNK_ROWS, CHUNK_CELLS * metadata.num_rows // max(count, 1)))
        start = expanded = 0
        for batch in source.iter_batches(step, use_threads=False):
            batch.validate(full=True)
            sizes = sum(map(_string_sizes, batch.columns), np.ones(batch.num_rows, np.int64)).cumsum()
            expanded += int(sizes.max(initial=0))
            options.check_expanded(expanded, "The file")
            for rows in np.split(np.arange(len(batch)), np.diff(sizes // CHUNK_BYTES).nonzero()[0] + 1):
                if len(rows):
                    yield arrow.to_samples(batch.slice(rows[0], len(rows)), options, spec, start)
                    start += len(rows)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError("The file is damaged, or isn't Parquet. Save it again.", code="bad_file") from error


def _string_sizes(column: Any) -> Array:
    """The bytes that each row's string takes once it is written out."""
    if not pa.types.is_dictionary(column.type):
        return np.zeros(len(column), np.int64)
    return pc.binary_length(column.dictionary).take(column.indices).fill_null(0).to_numpy()
