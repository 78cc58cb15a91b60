"""With automatic k: clusters that drift apart split, and those that come together merge.

The thresholds are higher than those that found the clusters, so that a close call does not go back
and forth.
"""

import numpy as np

from subflock.models.kernels.distances import nearest
from subflock.models.kernels.groups import group_means
from subflock.models.model import NOISE
from subflock.models.rphash.discovery.communities import FEWEST_ROWS
from subflock.models.rphash.discovery.groups import Group, are_apart
from subflock.models.rphash.repair import Repair
from subflock.models.tracking.regrouping import Regrouping

_DEPTH_TO_SPLIT = 0.8
_FEWEST_ROWS_TO_SPLIT = 30  # With fewer, no valley is significant.
_FEWEST_ROWS_TO_MERGE = 8  # In each. The mean of fewer comes near another's by chance.
_RADII_TO_SPLIT = 2.0  # Parts that are closer than this still overlap, and stay one cluster.
# Clusters may merge only within this share of their widest distance, so that neighbours that were
# always close stay apart.
_APPROACH = 0.6


def merge_close_clusters(groups: Regrouping, points: np.ndarray) -> None:
    """Merges clusters that have come far nearer than they were, with no valley left between them."""
    tracks = groups.tracks
    if len(tracks) < 2:
        return
    touched: set[int] = set()
    neighbours, distances = groups.metric.neighbours(groups.centers()[: len(tracks)])
    limits = _APPROACH * np.minimum(
        tracks.neighbour_distances, tracks.neighbour_distances[neighbours]
    )
    for one in np.flatnonzero(distances < limits).tolist():
        pair = {one, int(neighbours[one])}
        members = [groups.members(group) for group in pair]
        if pair & touched or min(map(len, members)) < _FEWEST_ROWS_TO_MERGE:
            continue
        if not are_apart(points, Group.of(points, members[0]), Group.of(points, members[1])):
            groups.merge(*pair)
            touched |= pair


def split_clusters(groups: Regrouping, points: np.ndarray) -> None:
    """Splits each cluster whose halves lie far apart, with a deep valley between them."""
    owned = np.flatnonzero(groups.labels[: groups.latest] != NOISE)
    if not len(groups.tracks) or not len(owned):
        return
    own, weights, labels = points[owned], np.ones(len(owned)), groups.labels[owned]
    centers, sizes = group_means(own, weights, labels, groups.size)
    halves = Repair(own, weights, labels, centers.astype(np.float32), 1 + sizes).halves
    for group in np.flatnonzero(sizes[: len(groups.tracks)] >= _FEWEST_ROWS_TO_SPLIT).tolist():
        members = groups.members(group)
        beyond = nearest(points[members], halves[group])[0] == 1
        sides = (members[beyond], members[~beyond])
        if min(np.count_nonzero(side < groups.current) for side in sides) < FEWEST_ROWS:
            continue
        one, other = (Group.of(points, side) for side in sides)
        gap = np.linalg.norm(one.center - other.center)
        is_wide = gap > _RADII_TO_SPLIT * max(one.radius, other.radius)
        if is_wide and are_apart(points, one, other, _DEPTH_TO_SPLIT):
            groups.split(group, beyond)
