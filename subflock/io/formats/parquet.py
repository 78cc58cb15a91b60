"""Parquet, cut at row groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from subflock.io.formats.base import (
    CHUNK_BYTES,
    Chunk,
    Reader,
    Span,
    Task,
    Wanted,
    spans_between,
)
from subflock.io.formats.files import is_local, open_raw

# Row groups up to this size are decoded whole, side by side; larger ones a batch at a time.
_WHOLE_GROUP_BYTES = 8 * CHUNK_BYTES
_READING = {"buffer_size": 1 << 18, "pre_buffer": False, "page_checksum_verification": True}


class ParquetReader(Reader):
    name = "Parquet"

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._metadata = None
        with self._open() as file:
            self._metadata, self._names = file.metadata, file.schema_arrow.names
        self._groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        self._first_rows = np.cumsum([0, *(group.num_rows for group in self._groups)])

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        # Arrow's own local files are read without the GIL.
        with pa.OSFile(self.path) if is_local(self.path) else open_raw(self.path) as file:
            yield pq.ParquetFile(file, metadata=self._metadata, **_READING)

    def estimate_rows(self, size: int) -> int:
        return int(self._first_rows[-1])

    def cut(self, pieces: int) -> list[Span]:
        return spans_between(range(len(self._groups)), self._first_rows.tolist(), pieces)

    def tasks(self, span: Span, wanted: Wanted | None) -> Iterator[Task]:
        columns = wanted.among(self._names) if wanted else None
        for index in range(len(self._groups))[span.start : span.stop]:
            group, first_row = self._groups[index], int(self._first_rows[index])
            if not group.num_rows:
                continue
            values = sum(group.column(column).num_values for column in range(group.num_columns))
            size = max(4 * values, group.total_byte_size)
            if wanted and size <= _WHOLE_GROUP_BYTES:
                yield partial(self._read_group, index, columns, first_row)
                continue
            batch_rows = max(1, group.num_rows * CHUNK_BYTES // size)
            with self._open() as file:
                for batch in file.iter_batches(batch_rows, [index], columns):
                    yield partial(Chunk.whole, pa.Table.from_batches([batch]), first_row)
                    first_row += len(batch)

    def _read_group(self, index: int, columns: list[str] | None, first_row: int) -> Chunk:
        with self._open() as file:
            return Chunk.whole(file.read_row_group(index, columns, use_threads=False), first_row)
