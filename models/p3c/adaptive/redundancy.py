"""Finds clusters that are redundant: pieces of another, or explained nearly as well by another."""

import numpy as np

from subflock.models.kernels.threads import serial_blas
from subflock.models.p3c.adaptive.binning import coarsened
from subflock.models.p3c.adaptive.mixture import Mixture

# The halves of a flat cluster stand 1.7 summed deviations apart, and those of a normal one 1.3.
_LEAST_SEPARATION = 2.4
_ROWS_COMPARED = 1000  # Of each cluster: time against the precision of its mean and deviation.
# Two subspaces count as the same if they share this many columns for each in which they differ.
_SHARED_PER_DIFFERING = 6
_MOST_STRETCH = 2  # Caps the discount for correlation, so that a clear gap still separates.
# Noise below this share of a cluster is cheap to merge with, but does not explain the cluster.
_LEAST_NOISE_SHARE = 0.2


def duplicate_of(mixture: Mixture, component: int) -> int | None:
    """A cluster in the same columns, with no valley between: the two are pieces of one."""
    own = mixture.relevant[component]
    shared, differing = (mixture.relevant & own).sum(axis=1), (mixture.relevant ^ own).sum(axis=1)
    alike = (shared > 0) & (_SHARED_PER_DIFFERING * differing <= shared)
    for other in np.flatnonzero(alike).tolist():
        columns = np.flatnonzero(own & mixture.relevant[other])
        sides = [np.flatnonzero(mixture.labels == k)[:_ROWS_COMPARED] for k in (component, other)]
        if other == component or min(map(len, sides)) < 2:
            continue
        first, second = (mixture.sample.positions(rows, columns) for rows in sides)
        if _separation(first, second) < _LEAST_SEPARATION:
            return other
    return None


def _separation(first: np.ndarray, second: np.ndarray) -> float:
    """The distance between the means, in summed deviations along the line that joins them."""
    sides = [np.ma.masked_invalid(side) for side in (first, second)]
    means = [side.mean(axis=0).filled(0.5) for side in sides]
    offsets = [(side - mean).filled(0) for side, mean in zip(sides, means, strict=True)]
    pooled = np.concatenate(offsets)
    units = pooled.std(axis=0) + 1e-9
    line = (means[0] - means[1]) / units
    deviations = sum((offset / units * line).sum(axis=1).std() for offset in offsets) + 1e-12
    # Correlated columns stretch both pieces along one line, which overstates their separation.
    # The stretch is the top singular value over what chance alone would give.
    with serial_blas():
        stretch = np.linalg.norm(pooled / units, 2) / (np.sqrt(len(pooled)) + np.sqrt(len(units)))
    return float((line**2).sum() / deviations / np.clip(stretch, 1, _MOST_STRETCH) ** 2)


def cheapest_merge(mixture: Mixture, component: int) -> tuple[int, float]:
    """The component that is most like this one, and roughly the likelihood that merging loses."""

    def fit(counts: np.ndarray) -> np.ndarray:
        """The log-likelihood of counts under their own shares."""
        totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)
        return (counts * np.log(np.maximum(counts, 1e-9) / totals)).sum(axis=-1)

    counts = coarsened(mixture.histograms)
    differences = fit(counts) + fit(counts[component]) - fit(counts + counts[component])
    shares = np.column_stack([mixture.sizes, np.full(len(mixture), mixture.sizes[component])])
    columns = mixture.relevant | mixture.relevant[component]
    losses = (differences * columns).sum(axis=1) + fit(shares)
    losses[component] = np.inf
    if mixture.sizes[0] < _LEAST_NOISE_SHARE * mixture.sizes[component]:
        losses[0] = np.inf
    return int(losses.argmin()), float(losses.min())
