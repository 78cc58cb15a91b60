"""Functions of single rows: their lengths, their range checks and their hashes."""

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.sparse import Matrix, with_values
from subflock.models.kernels.threads import in_parallel


@kernel
def _square_rows(start: int, stop: int, rows: np.ndarray, gaps: bool, out: np.ndarray) -> None:
    for row in range(start, stop):
        total = 0.0
        for column in range(rows.shape[1]):
            value = np.float64(rows[row, column])
            total += 0.0 if gaps and value != value else value**2
        out[row] = total


def squared_lengths(rows: Matrix, *, gaps: bool = False) -> np.ndarray:
    """Summed in float64, so NaN and Inf in the result come from the row. `gaps` skips NaN."""
    if not isinstance(rows, np.ndarray):
        squares = squared_lengths(rows.data[:, None], gaps=gaps)
        return with_values(rows, squares).sum(axis=1)
    out = np.empty(len(rows))
    in_parallel(_square_rows, len(rows), 16 * rows.shape[1], frozen(rows), gaps, out)
    return out


@kernel
def _find_out_of_range(
    start: int, stop: int, values: np.ndarray, limit: float, gaps: bool, out: np.ndarray
) -> None:
    some, found = values[start:stop], False
    for at in range(len(some)):
        found |= (abs(some[at]) >= limit) | ((some[at] != some[at]) & (not gaps))
    if found:
        out[0] = True


def has_out_of_range_values(rows: Matrix, limit: float, *, gaps: bool) -> bool:
    """Whether any value is as large as the limit or, unless there may be gaps, is NaN."""
    rows, out = rows if isinstance(rows, np.ndarray) else rows.data, np.zeros(1, np.bool_)
    within = rows.dtype.type(min(limit, float(np.finfo(rows.dtype).max)))
    in_parallel(_find_out_of_range, rows.size, 8, frozen(rows).reshape(-1), within, gaps, out)
    return bool(out[0])


@kernel
def _normalize_rows(
    start: int, stop: int, rows: np.ndarray, lengths: np.ndarray, out: np.ndarray
) -> None:
    for row in range(start, stop):
        factor = 1 / np.sqrt(lengths[row]) if lengths[row] else 0.0
        for column in range(rows.shape[1]):
            out[row, column] = rows[row, column] * factor


def unit_rows(rows: Matrix) -> Matrix:
    """The rows at length one. A zero row stays zero."""
    if not isinstance(rows, np.ndarray):
        lengths = np.repeat(np.sqrt(squared_lengths(rows)), np.diff(rows.indptr))
        return with_values(rows, (rows.data / np.where(lengths, lengths, 1)).astype(rows.dtype))
    out = np.empty(rows.shape, rows.dtype)
    arguments = (frozen(rows), squared_lengths(rows), out)
    in_parallel(_normalize_rows, len(rows), 16 * rows.shape[1], *arguments)
    return out


@kernel
def scramble(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finalizer: each input bit flips each output bit half the time."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _fingerprint_rows(
    start: int, stop: int, rows: np.ndarray, seed: np.uint64, out: np.ndarray
) -> None:
    salt = scramble(seed + np.uint64(1)) | np.uint64(1)
    for row in range(start, stop):
        total = np.uint64(0)
        for column in range(rows.shape[1]):
            value = np.float64(rows[row, column])
            bits = np.float64(value).view(np.uint64) if abs(value) > 0 else np.uint64(value != 0)
            total += scramble(bits + salt * np.uint64(column + 1))
        out[row] = scramble(total)


def fingerprints(rows: Matrix, seed: int) -> np.ndarray:
    """A 64-bit hash of each row's values, alike for either precision, zero's sign and any NaN."""
    if not isinstance(rows, np.ndarray):
        hashes = fingerprints(np.column_stack([rows.data, rows.indices]), seed) * (rows.data != 0)
        return with_values(rows, hashes).sum(axis=1)
    out = np.empty(len(rows), np.uint64)
    arguments = (frozen(rows), np.uint64(seed), out)
    in_parallel(_fingerprint_rows, len(rows), 64 * rows.shape[1], *arguments)
    return out
