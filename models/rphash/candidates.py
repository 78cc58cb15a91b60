"""Weighted points that stand in for many rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from subflock.models.block import EXCERPT_LENGTH
from subflock.models.kernels.rows import fingerprints
from subflock.models.kernels.sparse import Matrix, column_moments, stacked


@dataclass(frozen=True)
class Candidates:
    """Point i stands for `counts[i]` rows that weigh `weights[i]` together."""

    points: Matrix
    weights: np.ndarray
    counts: np.ndarray
    ids: np.ndarray | None = None  # Of the rows that the points come from.
    # The squared distance by which each point was moved from its row; NaN if it is only a mean.
    moved: np.ndarray | None = None
    # Each point's bucket, if the points of each have its exact mean. Slices and joins have none.
    homes: np.ndarray | None = None
    texts: np.ndarray | None = None  # Of the rows, like the ids.

    @classmethod
    def of_rows(
        cls, rows: Matrix, weights: np.ndarray | None = None, ids: np.ndarray | None = None
    ) -> "Candidates":
        ones = np.ones(rows.shape[0])
        return cls(rows, ones if weights is None else weights, ones, ids)

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        def joined(name: str, blank: float | None) -> np.ndarray | None:
            arrays = [getattr(part, name) for part in parts]
            if all(array is None for array in arrays):
                return None
            pairs = zip(parts, arrays, strict=True)
            return np.concatenate([np.full(len(p), blank) if a is None else a for p, a in pairs])

        return cls(
            stacked([part.points for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.counts for part in parts]),
            joined("ids", None),
            joined("moved", 0.0),
            texts=joined("texts", None),
        )

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: slice | np.ndarray) -> "Candidates":
        return Candidates(
            self.points[which],
            self.weights[which],
            self.counts[which],
            None if self.ids is None else self.ids[which],
            None if self.moved is None else self.moved[which],
            texts=None if self.texts is None else self.texts[which],
        )

    @property
    def row_bytes(self) -> int:
        """Of a dense point, with room for its text."""
        text = 0 if self.texts is None else EXCERPT_LENGTH
        return int(self.points.itemsize * self.points.shape[1] + text)

    def distinct(self) -> "Candidates":
        """Equal points as one, in an order that does not depend on the order they came in."""
        _, first, twin = np.unique(
            fingerprints(self.points, 0), return_index=True, return_inverse=True
        )
        weights, counts = np.bincount(twin, self.weights), np.bincount(twin, self.counts)
        return replace(self[first], weights=weights, counts=counts)

    def spread(self) -> np.ndarray:
        """Each column's standard deviation, from a few points; zero only where all agree."""
        if not isinstance(self.points, np.ndarray):
            scatter = column_moments(self.points, self.weights / self.weights.sum())[1]
            # A sample of sparse rows misses rare columns, so it shows none to be constant.
            return np.maximum(np.sqrt(scatter), np.finfo(np.float64).tiny)
        some = self.points[:: 1 + len(self) // 256]
        spread = (some - some[0]).std(axis=0, dtype=np.float64)
        flat = spread == 0
        spread[flat] = (self.points[:, flat] - some[0, flat]).std(axis=0, dtype=np.float64)
        return spread
