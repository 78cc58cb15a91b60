"""The count-min sketch (Cormode and Muthukrishnan, 2005)."""

import hashlib
import math
from typing import Self

import numpy as np

from subflock.models.errors import InputError
from subflock.models.kernels.compiling import frozen, kernel

Key = int | str | bytes
_MAX_CELLS = 1 << 26  # 512 MiB of counters. A larger table is more likely a mistaken epsilon.


class CountMinSketch:
    """Counts keys in fixed space, and never too low.

    With probability `1 - delta`, an estimate is at most `epsilon * total` too high.

    Args:
        epsilon: The error, as a share of the total weight. The width grows as `1 / epsilon`.
        delta: The chance of a larger error. The depth grows as `log(1 / delta)`.
        seed: Chooses the hash functions. Only sketches with the same seed merge.

    Attributes:
        table: The counters, of shape (depth, width).

    Raises:
        InputError: If `epsilon` or `delta` is not between 0 and 1, or they need too many counters.

    Example:
        >>> sketch = CountMinSketch()
        >>> sketch.add("apple", 2)
        >>> sketch.add(np.array([7, 7, 8]))
        >>> sketch.estimate("apple"), sketch.estimate(7), sketch.total
        (2.0, 2.0, 5.0)
    """

    def __init__(self, epsilon: float = 1e-3, delta: float = 1e-2, seed: int = 0) -> None:
        if not (0 < epsilon < 1 and 0 < delta < 1):
            raise InputError("epsilon and delta must be between 0 and 1")
        depth = math.ceil(math.log(1 / delta))
        self._bits = math.ceil(math.log2(math.e / epsilon))
        if depth << self._bits > _MAX_CELLS:
            raise InputError(f"this epsilon and delta need over {_MAX_CELLS:,} counters")
        self.table = np.zeros((depth, 1 << self._bits))
        rng = np.random.default_rng(seed)
        self._factors = rng.integers(2**64, size=(depth, 3), dtype=np.uint64)

    @property
    def total(self) -> float:
        """The sum of all the weights added."""
        return float(self.table[0].sum())

    def add(self, keys: Key | np.ndarray, weights: float | np.ndarray = 1.0) -> None:
        """Counts one key, or each of an array of integers.

        Args:
            keys: An integer, a string or bytes; or an integer array of shape (n,).
            weights: What to add to each key's count: one number, or an array of shape (n,).

        Raises:
            InputError: If a weight is negative or NaN, or a key is of another type.
        """
        if not np.all(np.asarray(weights) >= 0):
            raise InputError("a count-min sketch cannot take a negative weight")
        words = _words(keys)
        weights = frozen(np.broadcast_to(np.asarray(weights, np.float64), words.shape))
        _count_words(words, weights, self._factors, self._bits, self.table)

    def estimates(self, keys: Key | np.ndarray) -> np.ndarray:
        """Estimates the counts of many keys at once.

        Args:
            keys: An integer array of shape (n,), or one key.

        Returns:
            The estimates, of shape (n,), or (1,) for one key. None is below the true count.
        """
        return _least_counts(_words(keys), self._factors, self._bits, self.table)

    def estimate(self, key: Key) -> float:
        """Estimates the count of one key.

        Args:
            key: An integer, a string or bytes.

        Returns:
            The estimate, which is never below the true count.
        """
        return float(self.estimates(key)[0])

    def merge(self, other: Self) -> None:
        """Adds another sketch's counts to this one's.

        Args:
            other: A sketch with the same epsilon, delta and seed, which is left unchanged.

        Raises:
            InputError: If the sketches differ in shape or seed.
        """
        same_hashes = np.array_equal(self._factors, other._factors)
        if self.table.shape != other.table.shape or not same_hashes:
            raise InputError("count-min sketches merge only with the same epsilon, delta and seed")
        self.table += other.table


@kernel
def _cell(word: np.uint64, factors: np.ndarray, level: int, bits: int) -> np.uint64:
    """Thorup's pair-multiply-shift, which is the pairwise independent hash that the bound needs."""
    high, low = word >> np.uint64(32), word & np.uint64(2**32 - 1)
    mixed = (factors[level, 0] + high) * (factors[level, 1] + low) + factors[level, 2]
    return mixed >> np.uint64(64 - bits)


@kernel
def _count_words(
    words: np.ndarray, weights: np.ndarray, factors: np.ndarray, bits: int, table: np.ndarray
) -> None:
    for level in range(len(table)):
        for index, word in enumerate(words):
            table[level, _cell(word, factors, level, bits)] += weights[index]


@kernel
def _least_counts(
    words: np.ndarray, factors: np.ndarray, bits: int, table: np.ndarray
) -> np.ndarray:
    least = np.full(len(words), np.inf)
    for level in range(len(table)):
        for index, word in enumerate(words):
            least[index] = min(least[index], table[level, _cell(word, factors, level, bits)])
    return least


def _words(keys: Key | np.ndarray) -> np.ndarray:
    if isinstance(keys, np.ndarray) and keys.dtype.kind in "iu":
        return keys.astype(np.uint64).ravel()
    if isinstance(keys, int | np.integer) and -(2**63) <= keys < 2**64:
        return np.array([int(keys) % 2**64], np.uint64)
    if not isinstance(keys, Key):
        raise InputError(f"a key is an integer, a string or bytes, not {type(keys).__name__}")
    text = keys if isinstance(keys, bytes) else str(keys).encode()
    return np.frombuffer(hashlib.blake2b(text, digest_size=8).digest(), "<u8").astype(np.uint64)
