"""Rows as the search for clusters and the test of change see them."""

from typing import NamedTuple

import numpy as np

from subflock.models.kernels.normalization import Normalization
from subflock.models.rphash.projection import Projection

# The projection's output and folded input. More keep finer differences, and cost more.
_DIMENSIONS, _FOLD = 128, 1024
_ROWS_WORTH_PROJECTING = 1024  # Fewer are compared sooner than a projection is fitted.
# A column is discrete if so many rows show at most so many levels. Its jitter is capped at so many
# standard deviations, so that a rare level stays apart.
_ROWS_FOR_LEVELS, _MOST_LEVELS, _MOST_JITTER = 256, 64, 4


class View(NamedTuple):
    """Jittered rows as projected `points` for finding neighbours, and in `full` for measuring widths;
    and the `plain` rows."""

    points: np.ndarray
    full: np.ndarray
    plain: np.ndarray

    @classmethod
    def of(cls, plain: np.ndarray, rng: np.random.Generator) -> "View":
        full, normalization = jittered(plain, rng), Normalization.identity(plain.shape[1])
        if full.shape[1] <= _DIMENSIONS or len(full) < _ROWS_WORTH_PROJECTING:
            return cls(full, full, plain)
        return cls(Projection.fit(full, normalization, _DIMENSIONS, _FOLD, rng)(full), full, plain)


def jittered(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adds uniform noise to discrete columns, so that the steps between levels are not valleys."""
    some = points[:: 1 + len(points) // _ROWS_FOR_LEVELS]
    steps = np.diff(np.sort(some, axis=0), axis=0)
    levels = 1 + (steps > 0).sum(axis=0)
    stepped = np.flatnonzero((levels > 1) & (levels <= min(_MOST_LEVELS, len(some) // 2)))
    if not len(stepped):
        return points
    widths = np.where(steps > 0, steps, np.inf)[:, stepped].min(axis=0, initial=np.inf)
    widths = np.minimum(widths, _MOST_JITTER * some[:, stepped].std(axis=0))
    points = points.copy()
    points[:, stepped] += (rng.random((len(points), len(stepped)), np.float32) - 0.5) * widths
    return points
