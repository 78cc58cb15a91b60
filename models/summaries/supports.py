"""How many rows lie in each of many boxes.

This gives exactly what the paper's Rapid Signature Support Counter (5.3) gives, with the bitmaps
turned sideways: a bit for each row, not for each signature. One AND then serves 64 rows, and
signatures that start alike share their work.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from subflock.models.errors import InputError
from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.threads import in_parallel

_ROWS_AT_ONCE = 1 << 14  # Their bitmaps stay in cache.


class Interval(NamedTuple):
    """Both ends are included."""

    column: int
    low: float
    high: float


class Supports:
    """Counts the rows in each of many boxes. A box, or signature, is a set of intervals.

    Args:
        intervals: The intervals that the signatures are made of.
        signatures: For each box, the indexes of its intervals. Sorted signatures count fastest.

    Attributes:
        counts: The rows that lie in all of each signature's intervals, of shape (signatures,).

    Example:
        >>> supports = Supports([Interval(0, 0, 1), Interval(1, 5, 9)], [[0], [0, 1]])
        >>> supports.add(np.array([[0.5, 7.0], [0.5, 2.0], [3.0, 7.0]]))
        >>> supports.counts.tolist()
        [2, 1]
    """

    def __init__(self, intervals: Sequence[Interval], signatures: Sequence[Sequence[int]]) -> None:
        self._intervals = np.array(intervals, np.float64).reshape(-1, 3)
        depth = max(map(len, signatures), default=0)
        padded = [[*signature, *[-1] * (depth + 1 - len(signature))] for signature in signatures]
        self._signatures = np.array(padded, np.int32).reshape(-1, depth + 1)
        self.counts = np.zeros(len(signatures), np.int64)

    def add(self, rows: np.ndarray) -> None:
        """Counts these rows. NaN lies in no interval.

        Args:
            rows: Values of shape (n, columns).

        Raises:
            InputError: If an interval is on a column that the rows lack.
        """
        columns = self._intervals[:, 0]
        if not ((columns >= 0) & (columns < rows.shape[1])).all():
            raise InputError(f"an interval is on a column that rows of {rows.shape[1]} values lack")
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = frozen(rows[start : start + _ROWS_AT_ONCE])
            bitmaps = np.zeros((len(self._intervals) + 1, -(-len(some) // 64)), np.uint64)
            words = bitmaps.shape[1]
            in_parallel(_mark_rows, words, 1024 * len(bitmaps), some, self._intervals, bitmaps)
            arguments = (bitmaps, self._signatures, self.counts)
            in_parallel(_count_signatures, len(self.counts), 16 * words, *arguments)

    def merge(self, other: Self) -> None:
        """Adds another's counts to these.

        Args:
            other: Supports of the same intervals and signatures, which are left unchanged.

        Raises:
            InputError: If the intervals or the signatures differ.
        """
        same_intervals = np.array_equal(self._intervals, other._intervals)
        if not (same_intervals and np.array_equal(self._signatures, other._signatures)):
            raise InputError("supports merge only for the same signatures")
        self.counts += other.counts


@kernel
def _mark_rows(
    start: int, stop: int, rows: np.ndarray, intervals: np.ndarray, bitmaps: np.ndarray
) -> None:
    """The last bitmap marks every row."""
    for word in range(start, stop):
        some = rows[64 * word : 64 * word + 64]
        bitmaps[-1, word] = ~np.uint64(0) >> np.uint64(64 - len(some))
        for index in range(len(intervals)):
            column = np.uint64(intervals[index, 0])
            low, high = intervals[index, 1], intervals[index, 2]
            bits = np.uint64(0)
            for row in range(len(some)):
                inside = (some[row, column] >= low) & (some[row, column] <= high)
                bits |= np.uint64(inside) << np.uint64(row)
            bitmaps[index, word] = bits


@kernel
def _count_signatures(
    start: int, stop: int, bitmaps: np.ndarray, signatures: np.ndarray, counts: np.ndarray
) -> None:
    # prefixes[n] marks the rows in the first n intervals of the signature before.
    prefixes = np.empty((signatures.shape[1], bitmaps.shape[1]), np.uint64)
    for word in range(bitmaps.shape[1]):
        prefixes[0, word] = bitmaps[-1, word]
    for index in range(start, stop):
        depth = 0
        while index > start and signatures[index, depth] == signatures[index - 1, depth] >= 0:
            depth += 1
        while signatures[index, depth] >= 0:
            bitmap = bitmaps[signatures[index, depth]]
            for word in range(len(bitmap)):
                prefixes[depth + 1, word] = prefixes[depth, word] & bitmap[word]
            depth += 1
        support = np.uint64(0)
        for word in range(bitmaps.shape[1]):
            support += _ones(prefixes[depth, word])
        counts[index] += np.int64(support)


@kernel
def _ones(bits: np.uint64) -> np.uint64:
    """Counts the set bits. LLVM recognizes this idiom, and compiles it to one instruction."""
    bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)
