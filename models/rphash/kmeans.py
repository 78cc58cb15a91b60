"""Step four: weighted k-means on the candidates."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subflock.models.kernels.distances import nearest
from subflock.models.kernels.groups import group_means
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.rows import unit_rows
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.projection import Projection
from subflock.models.rphash.repair import Repair
from subflock.models.rphash.seeding import seed_centers

# Lloyd's steps from new seeds, and from centres that are nearly right: time against cost.
_SEARCH_STEPS, _SETTLING_STEPS = 6, 3
_REPAIRS = 8  # Bounds the rounds of splits and merges, each of which runs Lloyd's iteration.
_TOLERANCE = 1e-3  # A step that lowers the cost by a smaller share is the last.
# With fewer sampled rows for each cluster, k-means would overfit the sample.
_ROWS_PER_CLUSTER = 40
# The projection's dimensions and folded width. More clusters need more directions to stay apart.
_FEW_CLUSTERS, _NARROW, _WIDE = 16, (32, 256), (64, 1024)
# The search is run this many times for up to so many clusters. Beyond that it costs too much.
_RESTARTS, _MOST_TO_RESTART = 3, 30
# Factors on a split's gain. Ward's cost overstates a merge, so an optimistic trade often pays, and
# a split at a clear gap is favoured strongly.
_OPTIMISTIC, _AT_A_GAP = 1.5, 8.0


class Clustering(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    cost: float  # The weighted sum of squared distances, before the centres last moved.


def kmeans(
    candidates: Candidates,
    count: int,
    rng: np.random.Generator,
    units: np.ndarray | None = None,
    *,
    spherical: bool = False,
) -> np.ndarray:
    """Each candidate's label. Searches in a few dimensions, then settles in all of them.

    The search is among the buckets' means, which are fewer than the sampled rows and free of their
    noise. The sample then moves the borders that run through buckets.
    """
    points, weights, homes = candidates.points, candidates.weights, candidates.homes
    normalization = Normalization.around(points, units)
    dimensions, fold = _NARROW if count <= _FEW_CLUSTERS else _WIDE
    projected = Projection.fit(points, normalization, dimensions, fold, rng)(points)
    reduced = _Space(projected, weights, Normalization.identity(projected.shape[1]))
    full = _Space(points, weights, normalization, spherical)
    coarse = reduced if homes is None else reduced.pooled(homes)
    restarts = _RESTARTS if count <= _MOST_TO_RESTART else 1
    best = min((_search(coarse, count, rng) for _ in range(restarts)), key=lambda run: run.cost)
    if homes is not None:
        if len(points) < _ROWS_PER_CLUSTER * count and len(best.centers) == count:
            return full.labels(full.means(best.labels[homes]))[0]
        best = _repaired(reduced, reduced.lloyd(best.centers, _SETTLING_STEPS), count, 1.0)
    centers = full.means(_respect_gaps(reduced, best, count).labels)
    return full.labels(full.lloyd(centers, 1).centers if homes is None else centers)[0]


def _search(space: "_Space", count: int, rng: np.random.Generator) -> Clustering:
    best = space.lloyd(seed_centers(space.points, space.weights, count, rng), _SEARCH_STEPS)
    return _repaired(space, _repaired(space, best, count, _OPTIMISTIC), count, 1.0)


def _repaired(space: "_Space", best: Clustering, count: int, gain_factor: float) -> Clustering:
    for _ in range(_REPAIRS):
        repair = Repair(space.points, space.weights, best.labels, best.centers)
        if (centers := repair.trade(count, gain_factor)) is None:
            break
        before, attempt = best, space.lloyd(centers, _SETTLING_STEPS)
        best = min(best, attempt, key=lambda clustering: clustering.cost)
        stalled = best.cost >= (1 - 2 * _TOLERANCE) * before.cost
        if stalled and len(best.centers) <= len(before.centers):
            break
    return best


def _respect_gaps(space: "_Space", best: Clustering, count: int) -> Clustering:
    """Does not halve a large cluster while two small ones with a gap between them share a centre.

    On the candidates that can look cheaper, since a sample's noise overstates every split's gain.
    """
    for _ in range(_REPAIRS):
        repair = Repair(space.points, space.weights, best.labels, best.centers)
        repair.keep_to_gaps(best.cost / space.weights.sum())
        if (centers := repair.trade(count, _AT_A_GAP)) is None:
            break
        best = space.lloyd(centers, _SEARCH_STEPS)
    return best


@dataclass(frozen=True)
class _Space:
    """Weighted points and how distances between them are measured."""

    points: np.ndarray
    weights: np.ndarray
    normalization: Normalization
    spherical: bool = False

    def means(self, labels: np.ndarray) -> np.ndarray:
        means = group_means(self.points, self.weights, labels, labels.max() + 1)[0]
        return unit_rows(means) if self.spherical else means

    def pooled(self, groups: np.ndarray) -> "_Space":
        means, weights = group_means(self.points, self.weights, groups, groups.max() + 1)
        return replace(self, points=means.astype(self.points.dtype, copy=False), weights=weights)

    def labels(self, centers: np.ndarray) -> tuple[np.ndarray, float]:
        """Each point's nearest centre, counting only those that have a point, and the cost."""
        labels, distances = nearest(self.points, centers, self.normalization)
        used = np.cumsum(np.bincount(labels) > 0) - 1
        return used[labels], float((self.weights * distances).sum())

    def lloyd(self, centers: np.ndarray, steps: int) -> Clustering:
        """Lloyd's iteration. A cluster that empties is dropped."""
        earlier = np.inf
        for _ in range(steps):
            labels, cost = self.labels(centers)
            before, centers = centers, self.means(labels)
            if cost >= (1 - _TOLERANCE) * earlier or np.array_equal(before, centers):
                break
            earlier = cost
        return Clustering(centers, labels, cost)
