"""Gets k-means out of a local optimum by merging close clusters and splitting loose ones."""

import numpy as np

from subflock.models.kernels.compiling import kernel
from subflock.models.kernels.distances import halved_norms
from subflock.models.kernels.groups import group_by
from subflock.models.kernels.threads import in_parallel, serial_blas

_SPLIT_STEPS = 3  # Of 2-means. A split is only a proposal, which Lloyd's iteration then refines.
# Halves have a gap between them if their squared distance is this many squared radii. Less would
# also split clusters that are merely long.
_GAP_SQUARED_RADII = 2.5
_CENTERS_AT_ONCE = 128  # Bounds the memory of the matrix of merge costs.


class Repair:
    """What splitting each cluster would gain, and what merging it with a neighbour would lose."""

    def __init__(
        self,
        points: np.ndarray,
        weights: np.ndarray,
        labels: np.ndarray,
        centers: np.ndarray,
        sizes: np.ndarray | None = None,
    ) -> None:
        self.centers = centers
        self.sizes = np.bincount(labels, weights, len(centers)) if sizes is None else sizes
        self.gains = np.zeros(len(centers))
        self.halves = np.zeros((len(centers), 2, points.shape[1]))
        inputs = (points, weights, *group_by(labels, len(centers)), centers)
        work = 200 * points.size // len(centers)
        in_parallel(_split_clusters, len(centers), work, *inputs, self.gains, self.halves)
        self.partners, self.losses = cheapest_merges(centers, self.sizes)

    def keep_to_gaps(self, squared_radius: float) -> None:
        """Allows only splits into halves that are far apart, and merges of clusters that overlap."""
        between_halves = 2 * halved_norms(self.halves[:, 0] - self.halves[:, 1])
        to_partners = 2 * halved_norms(self.centers - self.centers[self.partners])
        self.gains[between_halves < _GAP_SQUARED_RADII * squared_radius] = 0
        self.losses[to_partners > squared_radius] = np.inf

    def trade(self, count: int, gain_factor: float) -> np.ndarray | None:
        """New centres, up to `count`; or None if no split, times `gain_factor`, is worth a merge."""
        pairs = ([one, self.partners[one]] for one in np.argsort(self.losses, kind="stable"))
        touched = np.zeros(len(self.centers), np.bool_)
        new: list[np.ndarray] = []
        for loose in np.argsort(-self.gains, kind="stable")[: np.count_nonzero(self.gains)]:
            if touched[loose]:
                continue
            touched[loose] = True
            if len(new) + 2 + np.count_nonzero(~touched) > count:
                pair = next((pair for pair in pairs if not touched[pair].any()), None)
                if pair is None or self.losses[pair[0]] >= gain_factor * self.gains[loose]:
                    touched[loose] = False
                    break
                touched[pair] = True
                new.append(np.average(self.centers[pair], axis=0, weights=self.sizes[pair]))
            new.extend(self.halves[loose])
        return np.vstack([self.centers[~touched], *new]) if new else None


def cheapest_merges(centers: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cluster, the partner of least Ward cost, and that cost."""
    partners, losses = np.empty(len(centers), np.int64), np.empty(len(centers))
    half_norms = halved_norms(centers)
    with serial_blas():
        for some in np.array_split(np.arange(len(centers)), 1 + len(centers) // _CENTERS_AT_ONCE):
            costs = half_norms[some, None] + half_norms - centers[some] @ centers.T
            costs *= 2 / (1 / sizes[some, None] + 1 / sizes)
            costs[np.arange(len(some)), some] = np.inf
            partners[some], losses[some] = costs.argmin(axis=1), costs.min(axis=1)
    return partners, losses


@kernel
def _split_clusters(
    start: int,
    stop: int,
    points: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    centers: np.ndarray,
    gains: np.ndarray,
    halves: np.ndarray,
) -> None:
    """2-means inside each cluster, from a cut across the line to its most costly point."""
    width = points.shape[1]
    normal, moment = np.empty(width, np.float32), np.empty(width, np.float32)
    for cluster in range(start, stop):
        members = order[starts[cluster] : starts[cluster + 1]]
        if len(members) < 2:
            continue
        offsets = np.empty((len(members), width), np.float32)
        total, worst, worst_cost, reach = 0.0, 0, 0.0, 0.0
        for row, member in enumerate(members):
            length = 0.0
            for column in range(width):
                offsets[row, column] = points[member, column] - centers[cluster, column]
                length += offsets[row, column] ** 2
            total += weights[member]
            if weights[member] * length > worst_cost:
                worst, worst_cost, reach = row, weights[member] * length, length
        # A cut through the centre finds two equal halves; one half way out finds a small part.
        for cut in (0.0, reach / 2):
            for column in range(width):
                normal[column] = offsets[worst, column]
            level = cut
            for _ in range(_SPLIT_STEPS):
                moment[:] = 0
                share, beyond = 0.0, 0
                for row, member in enumerate(members):
                    height = np.float32(0)
                    for column in range(width):
                        height += offsets[row, column] * normal[column]
                    if height > level:
                        weight = np.float32(weights[member] / total)
                        share, beyond = share + float(weight), beyond + 1
                        for column in range(width):
                            moment[column] += weight * offsets[row, column]
                if not (0 < beyond < len(members) and 0 < share < 1):
                    break
                strength = 0.0
                for column in range(width):
                    normal[column] = moment[column]
                    strength += np.float64(moment[column]) ** 2
                level = strength * (1 / share - 1 / (1 - share)) / 2
                if total * strength / (share * (1 - share)) > gains[cluster]:
                    gains[cluster] = total * strength / (share * (1 - share))
                    for column in range(width):
                        center = centers[cluster, column]
                        halves[cluster, 0, column] = center + moment[column] / share
                        halves[cluster, 1, column] = center - moment[column] / (1 - share)
