"""Rows in transit: a matrix that knows where it came from, and the record of a row left out."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from subflock.models.errors import InputError
from subflock.models.kernels.rows import has_out_of_range_values, squared_lengths
from subflock.models.kernels.sparse import Matrix, bytes_of, csr, is_sparse

MAX_WIDTH = 100_000
MAX_SPARSE_WIDTH = 1 << 22
# What needs dense rows fills in the zeros of sparse ones up to this width, and refuses wider ones.
MAX_DENSIFIED_WIDTH = 1024
# Squares of longer rows, summed over many of them, would overflow float64.
_MAX_SQUARED_LENGTH = 1e200
_MAX_VALUE = 1e97
EXCERPT_LENGTH = 300  # In characters: all that is kept of a row's text.
# The weight of a row that a baseline found usual. A sample takes it only if no outlier needs the room.
USUAL_WEIGHT = 2.0**-200
_PER_ROW = ("values", "weights", "rows", "ids", "times", "keys", "texts", "extras", "beyond_limits")


class Reject(NamedTuple):
    """A row that was left out.

    Attributes:
        reason: Why, in a sentence.
        file: The file or the partition that it came from.
        row: Its number there, from 0.
        id: The value of its id field.
        record: Its content, where no file and row lead back to it.
        row_count: Set if this record stands for several rows that had already been summarized.
    """

    reason: str
    file: str | None = None
    row: int | None = None
    id: Any = None
    record: Any = None
    row_count: int | None = None


class LateRow(Reject):
    """A row that came after all its windows had closed."""


class SkippedRows(Reject):
    """`row_count` rows that were passed over on purpose: tombstones, or a baseline's usual rows."""


@dataclass(frozen=True)
class Block:
    """Rows as a matrix, with what is known of each. Every field but `values` is optional.

    Attributes:
        values: float32 or float64, of shape (rows, columns): an array, or a
            `scipy.sparse.csr_array`, in which NaN is never a gap.
        columns: The columns' names.
        weights: Each row's weight.
        file: The file or the partition that the rows came from.
        rows: Each row's number there.
        ids: An Arrow array, which keeps the ids' own type.
        times: Each row's event time, in microseconds since 1970.
        keys: Each row's key, as text or None.
        extras: An Arrow table of the input's other columns that go on to the output.
        typical: Set if NaN is a gap to be worked around: a usual value for each column.
        beyond_limits: Whether each row is far outside a column of a baseline.
        texts: Each row's text, of which clusters keep examples and keywords.

    Example:
        >>> Block(np.zeros((100, 2)), columns=("age", "income"))
    """

    values: Matrix
    columns: tuple[str, ...] | None = None
    weights: np.ndarray | None = None
    file: str | None = None
    rows: np.ndarray | None = None
    ids: Any = None
    times: np.ndarray | None = None
    keys: np.ndarray | None = None
    extras: Any = None
    typical: np.ndarray | None = None
    beyond_limits: np.ndarray | None = None
    texts: np.ndarray | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_sparse(self) -> bool:
        """Whether `values` is a sparse array."""
        return not isinstance(self.values, np.ndarray)

    @property
    def nbytes(self) -> int:
        """The memory that `values` takes."""
        return bytes_of(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns or default_names(self.width)

    def id_array(self) -> np.ndarray | None:
        if self.ids is None:
            return None
        plain = None if self.ids.null_count else self.ids.to_numpy(zero_copy_only=False)
        is_exact = plain is not None and plain.dtype in (np.int64, object)
        return plain if is_exact else np.fromiter(self.ids.to_pylist(), object)

    def take(self, which: np.ndarray | slice) -> "Block":
        """The rows at these positions."""
        fields = {name: getattr(self, name) for name in _PER_ROW}
        taken = {
            name: field[which]
            if isinstance(field, np.ndarray) or isinstance(which, slice) or name == "values"
            else field.take(which)
            for name, field in fields.items()
            if field is not None
        }
        return replace(self, **taken)

    def without(
        self, bad: np.ndarray, reason: Callable[[int], str]
    ) -> tuple["Block", list[Reject]]:
        """Splits off the rows marked bad; `reason` explains one, given its position."""
        if not bad.any():
            return self, []
        rejects = [self.reject(row, reason(row)) for row in np.flatnonzero(bad).tolist()]
        return self.take(np.flatnonzero(~bad)), rejects

    def reject(self, position: int, reason: str) -> Reject:
        return Reject(
            reason,
            self.file,
            None if self.rows is None else int(self.rows[position]),
            None if self.ids is None else self.ids[position].as_py(),
            None if self.file else self.record(position),
        )

    def record(self, position: int) -> list[float] | dict[str, Any]:
        """A row as plain data: its values or, if sparse, its `size`, `indices` and `values`."""
        if isinstance(self.values, np.ndarray):
            return self.values[position].tolist()
        own = slice(*self.values.indptr[position : position + 2])
        indices, values = self.values.indices[own].tolist(), self.values.data[own].tolist()
        return {"size": self.width, "indices": indices, "values": values}

    def within(self, max_bytes: int) -> list["Block"]:
        """The rows in order, in blocks of up to this size. Sparse rows count as their average."""
        rows = max(1, max_bytes * len(self) // max(1, self.nbytes))
        return [self.take(slice(first, first + rows)) for first in range(0, len(self), rows)]

    def by_key(self) -> list[tuple[Any, "Block"]]:
        """The rows of each key, in the order in which the keys first come."""
        if self.keys is None:
            return [(None, self)] if len(self) else []
        places = defaultdict(list)
        for place, key in enumerate(self.keys.tolist()):
            places[key].append(place)
        return [(key, self.take(np.array(own))) for key, own in places.items()]

    def allowing_gaps(self) -> "Block":
        """Makes NaN in an array a gap. For files the reader's policy has decided."""
        is_open = self.typical is None and self.file is None and not self.is_sparse
        return replace(self, typical=np.zeros(self.width)) if is_open else self

    def screened(self, *, directional: bool, sparse: bool = False) -> tuple["Block", list[Reject]]:
        """Splits off the rows that no arithmetic can use. Directional metrics cannot use zeros.

        Sparse rows stay so only with `sparse`. Otherwise they become dense, or rejects if too wide.
        """
        if not self.is_sparse:
            return self._screened(directional)
        block = replace(self, values=as_matrix(self.values), typical=None)
        if not sparse and self.width > MAX_DENSIFIED_WIDTH:
            return block.without(np.ones(len(self), np.bool_), lambda _: _too_wide(self.width))
        block, rejects = block._screened(directional)
        return block if sparse else replace(block, values=as_dense(block.values)), rejects

    def _screened(self, directional: bool) -> tuple["Block", list[Reject]]:
        gaps = self.typical is not None
        if not (
            directional
            or self.weights is not None
            or has_out_of_range_values(self.values, _MAX_VALUE, gaps=gaps)
        ):
            return self, []  # One sweep of the whole matrix is far quicker than one of each row.
        lengths = squared_lengths(self.values, gaps=gaps)
        bad = ~(lengths < _MAX_SQUARED_LENGTH)
        if directional:
            bad |= lengths == 0
        if self.weights is not None:
            bad |= ~((self.weights >= 0) & (self.weights < np.inf))
        return self.without(bad, lambda row: self._fault(row, lengths[row]))

    def checked(self, *, directional: bool = False) -> "Block":
        """Raises where `screened` would reject."""
        rejects = self._screened(directional)[1]
        if rejects:
            raise InputError(f"a row cannot be used: {rejects[0].reason}")
        return self

    def _fault(self, position: int, length: float) -> str:
        if not length < _MAX_SQUARED_LENGTH:
            values = self.values[position : position + 1]
            values = (values if isinstance(values, np.ndarray) else values.toarray())[0]
            values = values if self.typical is None else np.where(np.isnan(values), 0, values)
            column = int(np.abs(values).argmax())  # NaN counts as the largest.
            value = values[column]
            fault = (
                "missing or NaN"
                if np.isnan(value)
                else "infinity"
                if np.isinf(value)
                else "over 1e97"
            )
            return f"{self.names[column]} is {fault}"
        if self.weights is not None and not 0 <= self.weights[position] < np.inf:
            return f"the weight is {self.weights[position]}, not a finite number from zero up"
        return "a zero vector has no direction for the cosine metric"


@lru_cache(maxsize=4)  # Sparse rows can have a million columns.
def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(width))


def as_matrix(rows: Any) -> Matrix:
    """Numbers as a contiguous matrix: float32 if that loses nothing, else float64.

    Sparse rows of any format become a `csr_array` in which no place has two values.
    """
    sparse = is_sparse(rows)
    try:
        array = rows if sparse else np.asarray(rows)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"found {array.dtype}")
        precision = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        matrix = _canonical(array, precision) if sparse else np.ascontiguousarray(array, precision)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"expected rows of numbers, all of one length: {error}") from None
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"expected rows of numbers, but the shape is {matrix.shape}")
    check_width(matrix.shape[1], sparse=sparse)
    return matrix


def _canonical(rows: Any, precision: type) -> Matrix:
    matrix = csr(rows, dtype=precision)
    matrix.check_format()  # Kernels trust the indices.
    if not matrix.has_canonical_format:
        matrix = matrix.copy()  # It may share the caller's arrays.
        matrix.sum_duplicates()
    return matrix


def as_dense(rows: Matrix) -> np.ndarray:
    """The rows with their zeros filled in. Raises if they are sparse and too wide for that."""
    if isinstance(rows, np.ndarray):
        return rows
    if rows.shape[1] > MAX_DENSIFIED_WIDTH:
        raise InputError(_too_wide(rows.shape[1]))
    return rows.toarray()


def _too_wide(width: int) -> str:
    return (
        f"sparse rows of {width:,} columns are too wide for P3C+, streams, noise, automatic k and "
        f"the paper variant, which take up to {MAX_DENSIFIED_WIDTH:,}; fit RPHash with a number of "
        "clusters, or reduce the columns first, as TruncatedSVD does"
    )


def check_width(width: int, *, sparse: bool = False) -> None:
    if width > (limit := MAX_SPARSE_WIDTH if sparse else MAX_WIDTH):
        raise InputError(f"a row has {width:,} values; the limit is {limit:,}")


def wrong_width(found: int, expected: int) -> str:
    return f"the row has {found} values where {expected} are expected"
