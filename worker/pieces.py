"""The samples that shards work on: how many go in one, and reading them."""

from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from typing import Any

from gmat.inputs import InputSpec, Samples
from gmat_app.store import batches, embeddings, samples, scorings
from gmat_app.store.shards import Piece
from gmat_app.store.tables import BatchRow
from gmat_worker.lease import Lease

# A shard is a few seconds' work at most, which is what a killed worker loses and a cancelled job waits for.
ROWS, BYTES = 32_768, 16 * 2**20
TEXTS, TEXT_BYTES = 1024, 64 * 2**10


def of_batches(lease: Lease, stored: Collection[BatchRow], spec: InputSpec) -> tuple[list[Piece], int]:
    """Their chunks in order, and the rows for a shard."""
    return _sized(lease.read(partial(batches.chunks, ids=[batch.id for batch in stored])), spec)


def of_file(lease: Lease, spec: InputSpec) -> tuple[list[Piece], int]:
    """The same for the file that the job scores."""
    return _sized(lease.read(partial(scorings.chunks, job_id=lease.job.id)), spec)


def _sized(chunks: Sequence[Any], spec: InputSpec) -> tuple[list[Piece], int]:
    pieces = [Piece(batch_id, start, start, start + rows) for batch_id, start, rows, _ in chunks]
    rows, size = sum(piece.rows for piece in pieces), max(1, sum(size for *_, size in chunks))
    if not spec.backbone:
        return pieces, max(1, min(ROWS, BYTES * rows // size))
    fewest = embeddings.SPAN_ROWS[str(spec.kind)]
    return pieces, max(fewest, min(TEXTS, TEXT_BYTES * rows // size))


class Reader:
    """Reads a chunk once for the pieces of it that follow each other."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._chunk = lru_cache(maxsize=1)(self._read)

    def samples(self, piece: Piece) -> Samples | None:
        """None once erased."""
        chunk = self._chunk(piece.batch_id, piece.chunk)
        return chunk if chunk is None or len(chunk) == piece.rows else chunk.take(piece.in_chunk)

    def _read(self, batch_id: str | None, start: int) -> Samples | None:
        if batch_id is None:
            return self._lease.read(partial(scorings.read_chunk, job_id=self._lease.job.id, start=start))
        return self._lease.read(partial(samples.read_chunk, batch_id=batch_id, start=start))
