"""Formats that are a bare matrix: numpy's .npy and TEXMEX's .fvecs."""

import math
import os
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib import format as npy

from subflock.io.formats.base import (
    CHUNK_BYTES,
    SAMPLE_ROWS,
    Chunk,
    Reader,
    Span,
    Task,
    Wanted,
    spans_between,
    vectors_table,
)
from subflock.io.formats.files import open_raw
from subflock.models.block import as_matrix, check_width
from subflock.models.errors import InputError


class _MatrixReader(Reader):
    _rows: int
    _width: int

    def estimate_rows(self, size: int) -> int:
        return self._rows

    def cut(self, pieces: int) -> list[Span]:
        return spans_between(range(self._rows), range(self._rows), pieces)

    def tasks(self, span: Span, wanted: Wanted | None) -> Iterator[Task]:
        step = max(1, CHUNK_BYTES // (4 * self._width))
        step = step if wanted else min(step, SAMPLE_ROWS)
        stop = self._rows if span.stop is None else span.stop
        for first in range(span.start, stop, step):
            yield partial(self._chunk, first, min(step, stop - first))

    def _chunk(self, first: int, count: int) -> Chunk:
        return Chunk.whole(vectors_table(as_matrix(self._matrix(first, count))), first)

    def _matrix(self, first: int, count: int) -> np.ndarray:
        raise NotImplementedError

    def _read(self, offsets: list[int], dtype: np.dtype, count: int) -> np.ndarray:
        """`count` values from each offset."""
        runs = np.empty((len(offsets), count), dtype)
        with open_raw(self.path) as file:
            for offset, run in zip(offsets, runs, strict=True):
                file.seek(offset)
                if file.readinto(run.view(np.uint8).data) != run.nbytes:  # type: ignore[attr-defined]
                    raise InputError("the file is cut short")
        return runs


class NpyReader(_MatrixReader):
    name = "npy"

    def __init__(self, path: str) -> None:
        super().__init__(path)
        with open_raw(path) as file:
            is_version_1 = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            shape, self._by_column, self._dtype = read_header(file)
            self._offset, size = file.tell(), file.seek(0, os.SEEK_END)
        if self._dtype.kind not in "biuf":
            raise InputError(
                f"the array holds {self._dtype}, not numbers; pickled objects are never loaded"
            )
        if len(shape) != 2 or not shape[1]:
            raise InputError(f"the array's shape is {shape}; reshape it to (rows, columns)")
        self._rows, self._width = shape
        check_width(self._width)
        if (extra := size - self._offset - math.prod(shape) * self._dtype.itemsize) != 0:
            raise InputError(
                "the file is cut short" if extra < 0 else "the file holds more than one array"
            )

    def _matrix(self, first: int, count: int) -> np.ndarray:
        item = self._dtype.itemsize
        if self._by_column:
            starts = [
                self._offset + (column * self._rows + first) * item for column in range(self._width)
            ]
            return self._read(starts, self._dtype, count).T
        start = self._offset + first * self._width * item
        return self._read([start], self._dtype, count * self._width).reshape(count, -1)


class FvecsReader(_MatrixReader):
    """Each vector is its length as an int32, then that many float32 values."""

    name = "fvecs"

    def __init__(self, path: str) -> None:
        super().__init__(path)
        with open_raw(path) as file:
            self._width, size = int.from_bytes(file.read(4), "little"), file.seek(0, os.SEEK_END)
        check_width(self._width)
        self._rows, extra = divmod(size, 4 + 4 * self._width)
        if extra or not self._width:
            raise InputError("the file is cut short, or its vectors differ in length")

    def _matrix(self, first: int, count: int) -> np.ndarray:
        stride = 1 + self._width
        records = self._read([4 * stride * first], np.dtype("<f4"), count * stride).reshape(
            count, -1
        )
        if (records[:, 0].view("<i4") != self._width).any():
            raise InputError("its vectors differ in length")
        return records[:, 1:]
