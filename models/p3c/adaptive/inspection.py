"""Attribute inspection: finds the columns in which each component's rows are concentrated."""

import numpy as np
from scipy.special import xlogy

from subflock.models.p3c.adaptive.binning import BINS, central_bins
from subflock.models.p3c.settings import EFFECT_SIZE

# The nats that a gain needs beyond the log of the number of tests. More would admit fewer chance
# intervals, and miss more faint ones.
SIGNIFICANCE = 4
# The interval that is tested leaves out this share at each end, so that stray rows do not widen it.
_TESTED_TAIL = 0.1
# Fewer rows than this, or than this share of the clustered ones, show nothing of the background.
_FEW_ROWS, _FEW_SHARE = 10, 0.01
# Differing from one other cluster is weaker evidence, so it needs a larger ratio of hit rates.
_RATIO_TO_ONE_CLUSTER = 3.0
# A cluster fills a column if, less this tail at each end, it spans this share of the range.
_EXTENT_TAIL, _FULL_RANGE = 0.001, 0.97
# Two distributions differ if their Kolmogorov-Smirnov distance is above an effect size plus a
# critical value over the root of the rows.
_KS_EFFECT, _KS_CRITICAL = 0.05, 2.5


def relevant_columns(
    histograms: np.ndarray, relevant: np.ndarray, widths: np.ndarray, linked: np.ndarray
) -> np.ndarray:
    """Retests each (component, column). Component 0 is the noise, and has no columns.

    The interval that holds 80% of the component must pass the paper's significance and effect-size
    tests against the components that do not use the column, and be narrow in the column's own units.
    """
    low, high = central_bins(histograms, _TESTED_TAIL)
    inside = (np.arange(BINS) >= low[..., None]) & (np.arange(BINS) <= high[..., None])

    def hits_and_sizes(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = np.broadcast_to(counts, inside.shape)
        return np.einsum("kjb,kjb->kj", counts, inside), counts.sum(axis=-1)

    hits, sizes = hits_and_sizes(histograms)
    background = histograms * ~relevant[..., None]
    pool = hits_and_sizes(background.sum(axis=0) - background)
    against_noise = contrast(hits, sizes, *hits_and_sizes(histograms[0]))
    strength = np.maximum(contrast(hits, sizes, *pool), against_noise)
    # Where all other rows are in clusters of this column, it is enough to stand apart from one.
    for component, column in np.argwhere(pool[1] < np.maximum(_FEW_ROWS, _FEW_SHARE * sizes)):
        cell, others = (component, column), histograms[:, column]
        theirs = (others @ inside[cell], others.sum(axis=1))
        apart = contrast(hits[cell], sizes[cell], *theirs, ratio=_RATIO_TO_ONE_CLUSTER)
        strength[cell] = max(strength[cell], apart.max())
    narrow = hits >= (1 + EFFECT_SIZE) * hits_and_sizes(widths)[0] * sizes
    passing = narrow & (strength > np.log(histograms.shape[1]) + SIGNIFICANCE)
    passing |= _shared_by_all(histograms, widths)
    passing[0] = False
    for component in np.flatnonzero((passing & linked.any(axis=0)).sum(axis=1) > 1):
        # Correlated columns say the same thing twice, which is no evidence of a cluster.
        for column in np.argsort(-strength[component], kind="stable"):
            if passing[component, column]:
                passing[component] &= ~linked[column]
    return passing


def _shared_by_all(histograms: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Columns of a noiseless table that every cluster uses, so that no row shows the background.

    If the other columns are flat, these are the ones that no cluster fills and no two fill alike.
    """
    clusters = histograms[1:]
    if len(clusters) < 2 or histograms[0].sum() > _FEW_SHARE * clusters.sum():
        return np.zeros(len(widths), np.bool_)
    low, high = central_bins(clusters, _EXTENT_TAIL)
    ends, columns = np.cumsum(widths, axis=1), np.arange(len(widths))
    covered = ends[columns, high] - (ends - widths)[columns, low]
    shares = np.cumsum(clusters, axis=2) / np.maximum(clusters.sum(axis=2, keepdims=True), 1e-9)
    chance = _KS_EFFECT + _KS_CRITICAL / np.sqrt(np.maximum(1, clusters.sum(axis=2).min(axis=0)))
    flat = np.abs(shares - ends).max(axis=2) < chance
    differing = [
        np.abs(shares[:index] - shares[index]).max(axis=2).min(axis=0) > chance
        for index in range(1, len(shares))
    ]
    return np.all(differing, axis=0) & (covered < _FULL_RANGE).all(axis=0) & (flat.mean() > 0.5)


def contrast(
    hits: np.ndarray,
    size: np.ndarray,
    other_hits: np.ndarray,
    other_size: np.ndarray,
    ratio: float = 1 + EFFECT_SIZE,
) -> np.ndarray:
    """The log-likelihood ratio for two hit rates against one, if the effect is large enough.

    The first rate must be `ratio` times the other or, as when one cluster holds most of the rows,
    must miss far less often.
    """

    def log_likelihood(hits: np.ndarray, size: np.ndarray) -> np.ndarray:
        size = np.maximum(size, 1e-9)
        rate = np.clip(hits / size, 0, 1)
        return size * (xlogy(rate, rate) + xlogy(1 - rate, 1 - rate))

    pooled = log_likelihood(hits + other_hits, size + other_size)
    gain = log_likelihood(hits, size) + log_likelihood(other_hits, other_size) - pooled
    hits_more = hits * other_size >= ratio * other_hits * size
    misses_less = 2 * ratio * (size - hits) * other_size < (other_size - other_hits) * size
    return np.where(hits_more | misses_less, gain, 0.0)
