"""The paper's tests: chi-square for uniformity, Poisson for support, and effect size."""

import math

import numpy as np
from scipy.special import chdtri, pdtrc

from subflock.models.p3c.settings import (
    ALPHA_CHI_SQUARE,
    ALPHA_POISSON,
    ALPHA_POISSON_ORIGINAL,
    EFFECT_SIZE,
)


def bin_count(rows: int, *, sturges: bool) -> int:
    """Sturges' rule, or Freedman and Diaconis's with the quartiles of a uniform column (4.1.1)."""
    return math.ceil(1 + math.log2(rows) if sturges else rows ** (1 / 3) - 1e-9)


def marked_runs(counts: np.ndarray) -> list[tuple[int, int]]:
    """Marks the fullest bin until the rest are uniform (3.2.2). Gives runs of bins, end excluded."""
    order = np.argsort(counts, kind="stable")
    bins = np.arange(1, len(counts) + 1)
    rising = counts[order].astype(np.float64)
    sums, squares = np.cumsum(rising), np.cumsum(rising**2)
    statistics = bins * squares / np.maximum(sums, 1) - sums  # Of the emptiest 1, 2, ... bins.
    uniform = statistics <= chdtri(np.maximum(bins - 1, 1), ALPHA_CHI_SQUARE)
    marked = np.zeros(len(counts) + 2, np.int8)
    marked[1 + order[np.flatnonzero(uniform)[-1] + 1 :]] = 1
    ends = np.flatnonzero(np.diff(marked)).tolist()
    return list(zip(ends[::2], ends[1::2], strict=True))


def exceeds(support: np.ndarray, expected: np.ndarray, *, effect_size: bool) -> np.ndarray:
    """Eq. 1 by the Poisson test and, in P3C+, Cohen's d of Eq. 4."""
    chance = np.where(support > 0, pdtrc(np.maximum(support - 1, 0), expected), 1.0)
    if not effect_size:
        return chance < ALPHA_POISSON_ORIGINAL
    return (chance < ALPHA_POISSON) & (support >= (1 + EFFECT_SIZE) * expected)
