"""Rows as a `scipy.sparse.csr_array`, and the arithmetic that visits only their stored values.

scipy.sparse is slow to load, so it is imported only once there are sparse rows.
"""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.threads import in_parallel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "np.ndarray | csr_array"

_ROWS_LOOKED_AT = 31  # An origin need only be roughly right, so a few rows will do.
# An offset of this many times the rows' spread leaves a squared distance six of its digits.
_LARGE_OFFSET = 1e5


def is_sparse(rows: Any) -> bool:
    """Whether this is any of scipy's sparse arrays or matrices."""
    if isinstance(rows, np.ndarray) or "scipy.sparse" not in sys.modules:
        return False
    from scipy.sparse import issparse

    return issparse(rows)


def csr(*arguments: Any, **options: Any) -> "csr_array":
    """Calls `scipy.sparse.csr_array`."""
    from scipy.sparse import csr_array

    return csr_array(*arguments, **options)


def arrays_of(rows: "csr_array") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stored values, their columns, and where each row's values start."""
    return frozen(rows.data), frozen(rows.indices), frozen(rows.indptr)


def with_values(rows: "csr_array", values: np.ndarray) -> "csr_array":
    """Other values in the same places."""
    return csr((values, rows.indices, rows.indptr), shape=rows.shape)


def bytes_of(rows: Matrix) -> int:
    """The memory that dense or sparse rows take."""
    return rows.nbytes if isinstance(rows, np.ndarray) else sum(a.nbytes for a in arrays_of(rows))


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """The parts' rows in order, which are sparse if any part's are."""
    if not any(map(is_sparse, parts)):
        return np.concatenate(parts)
    from scipy.sparse import vstack

    return vstack([csr(part) for part in parts], format="csr")


def centered(rows: "csr_array", scale: np.ndarray | float = 1.0) -> tuple["csr_array", np.ndarray]:
    """The rows less an origin, and that origin: the median where it is a large offset, else zero.

    Products of such values would drown the differences between rows. Only a column that most rows
    have can have a median, so few zeros are filled in.
    """
    origin, some = np.zeros(rows.shape[1]), rows[:: 1 + rows.shape[0] // _ROWS_LOOKED_AT]
    columns, counts = np.unique(some.indices, return_counts=True)
    if not len(common := columns[2 * counts > some.shape[0]]):
        return rows, origin
    scale, values = np.broadcast_to(scale, origin.shape), some[:, common].toarray()
    medians = np.sort(values, axis=0)[len(values) // 2].astype(np.float64)
    others = with_values(some, some.data * scale[some.indices] * ~np.isin(some.indices, common))
    squares = np.square((values - medians) * scale[common]).sum(axis=1) + (others**2).sum(axis=1)
    is_large = np.abs(medians * scale[common]) > _LARGE_OFFSET * np.sqrt(np.median(squares))
    if not is_large.any():
        return rows, origin
    origin[common] = medians * is_large
    return rows - csr(np.ones((rows.shape[0], 1))) @ csr(origin[None]), origin


def in_used_columns(rows: "csr_array", scale: np.ndarray) -> tuple["csr_array", np.ndarray]:
    """The rows times each column's scale, without the columns that none has; and those left."""
    is_used = np.zeros(rows.shape[1], np.bool_)
    is_used[rows.indices] = True
    used = np.flatnonzero(is_used)
    places = np.empty(rows.shape[1], rows.indices.dtype)
    places[used] = np.arange(len(used))
    arrays = (rows.data * scale[rows.indices], places[rows.indices], rows.indptr)
    return csr(arrays, shape=(rows.shape[0], len(used))), used


def group_sums(
    rows: "csr_array", weights: np.ndarray, labels: np.ndarray, count: int
) -> "csr_array":
    """Each group's weighted sum of rows."""
    members = csr((weights, (labels, np.arange(len(labels)))), shape=(count, len(labels)))
    return members @ rows


def column_moments(rows: "csr_array", weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted mean and sum of squared offsets, which is zero if it is constant."""

    def summed(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(rows.indices, values, rows.shape[1])

    shares, total = np.repeat(weights, np.diff(rows.indptr)), weights.sum()
    of_zeros = np.where(summed(None) < len(weights), np.maximum(total - summed(shares), 0), 0)
    member = rows[:1].toarray()[0].astype(np.float64)  # Offsets from it keep their digits.
    offsets = rows.data - member[rows.indices]
    means = member + (summed(shares * offsets) - of_zeros * member) / total
    return means, summed(shares * (rows.data - means[rows.indices]) ** 2) + of_zeros * means**2


@kernel
def multiply_row(
    values: np.ndarray, columns: np.ndarray, table: np.ndarray, out: np.ndarray
) -> float:
    """Writes one row's product with each column of the table. Returns its squared length."""
    out[:] = 0
    length = 0.0
    for at in range(len(values)):
        value, line = values[at], table[columns[at]]
        length += value**2
        for center in range(len(out)):
            out[center] += value * line[center]
    return length


@kernel
def _measure_rows(
    start: int,
    stop: int,
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    norms: np.ndarray,
    choose: bool,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    products = np.empty(len(norms))
    for row in range(start, stop):
        own = slice(starts[row], starts[row + 1])
        length, place = multiply_row(values[own], columns[own], table, products), places[row]
        for center in range(len(norms) if choose else 0):
            if norms[center] - 2 * products[center] < norms[place] - 2 * products[place]:
                place = center
        places[row], out[row] = place, max(0.0, length + norms[place] - 2 * products[place])


def measured(
    rows: "csr_array", centers: np.ndarray, scale: np.ndarray, places: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's centre, which by default is the nearest, and its squared distance from it."""
    rows, origin = centered(rows, scale)
    centers = centers - origin if origin.any() else centers
    rows, used = in_used_columns(rows, scale)
    # A column's values in all the centres lie together, so each stored value costs one look-up.
    table = np.ascontiguousarray(centers.T[used])
    table *= scale[used, None]
    norms = np.array([np.square(center * scale).sum() for center in centers])
    out = np.empty(rows.shape[0])
    found = np.zeros(len(out), np.int64) if places is None else places.astype(np.int64)
    work = 16 * len(centers) * (1 + rows.nnz // max(1, len(out)))
    inputs = (*arrays_of(rows), table, norms, places is None)
    in_parallel(_measure_rows, len(out), work, *inputs, found, out)
    return found, out
