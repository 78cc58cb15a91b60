"""With automatic k: clusters split, merge, and appear inside others.

The thresholds are higher than those that found the first clusters, so that a close call does not
go back and forth.
"""

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.rphash.discovery.cuts import FEWEST_ROWS_TO_CUT, CutFinder, ValleyThreshold
from subflock.models.rphash.discovery.groups import Group, are_apart
from subflock.models.rphash.discovery.valleys import g_test_z
from subflock.models.rphash.metric import totals
from subflock.models.tracking.regrouping import Regrouping

_TO_SPLIT = ValleyThreshold(significance=5.0, depth=0.8)
# A part is new if its growth has this significance, and its odds were this many times lower before.
# Lower values find new clusters sooner, and more false ones.
_TO_BE_NEW, _RARER_BEFORE = 5.5, 3.0
_RADII_TO_SPLIT = 2.0  # Parts that are closer than this still overlap, and stay one cluster.
# A cluster that only grows wider has new rows too, but all around it.
_RADII_TO_BE_NEW = 0.5
# Clusters may merge only within this share of their widest distance, so that neighbours that were
# always close stay apart.
_APPROACH = 0.6
# Cells for the search for a cut: more find smaller parts, from noisier means.
_ROWS_PER_CELL, _CELL_LIMITS = 60, (3, 16)
_DRIFT_ONE_IN = 8  # Drift is measured at the lowest eighth of the heights, below any new part.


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
        if pair & touched or not all(map(len, members)):
            continue
        if not are_apart(points, *(Group.of(points, own) for own in members)):
            groups.merge(*pair)
            touched |= pair


def split_clusters(
    groups: Regrouping,
    points: np.ndarray,
    past: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
    *,
    is_young: bool,
) -> None:
    """Splits clusters at a gap, or where a part is rare among the `past` points of the same track.

    A young stream is still learning its clusters, and splits at any deep valley.
    """
    sizes = totals(None, groups.labels, groups.size)[: len(groups.tracks)]
    best, newcomer = _TO_BE_NEW, None
    for group in np.flatnonzero(sizes >= FEWEST_ROWS_TO_CUT).tolist():
        members = groups.members(group)
        own, is_current = points[members], members < groups.current
        finder = CutFinder(own, int(np.clip(len(own) // _ROWS_PER_CELL, *_CELL_LIMITS)), rng)
        beyond = finder.cut(_TO_SPLIT)
        is_cut = beyond is not None and 0 < beyond[is_current].sum() < is_current.sum()
        if beyond is not None and is_cut and (is_young or _gap(own, beyond) > _RADII_TO_SPLIT):
            groups.split(group, beyond)
        elif len(earlier := past[0][past[1] == group]) >= FEWEST_ROWS_TO_CUT:
            significance, beyond = _newest_part(finder, earlier)
            if significance > best and _gap(own, beyond) > _RADII_TO_BE_NEW:
                best, newcomer = significance, (members[beyond], group)
    # One new cluster shows in each of the clusters around it, so only the clearest part is added.
    if newcomer:
        groups.add(*newcomer)


def _newest_part(finder: CutFinder, earlier: np.ndarray) -> tuple[float, np.ndarray]:
    heights = finder.heights
    now, before = np.sort(heights[:, finder.holdout]), np.sort(finder.heights_of(earlier))
    tails = [_newest_tail(frozen(a), frozen(b)) for a, b in zip(now, before, strict=True)]
    line = max(range(len(tails)), key=lambda line: tails[line][0])
    return tails[line][0], heights[line] >= tails[line][1]


@kernel
def _newest_tail(now: np.ndarray, before: np.ndarray) -> tuple[float, float]:
    """The significance and the level of the tail in which `now` most outnumbers `before`."""
    first = len(now) // _DRIFT_ONE_IN
    drift = max(0.0, now[first] - before[len(before) // _DRIFT_ONE_IN])
    best, passed = (0.0, np.inf), 0
    for row in range(first, len(now)):
        while passed < len(before) and before[passed] + drift < now[row]:
            passed += 1
        many, few = float(len(now) - row), float(len(before) - passed)
        if many * passed > _RARER_BEFORE * few * row:
            share = len(now) / (len(now) + len(before))
            below = g_test_z(float(passed), float(row), 1 - share)
            significance = np.hypot(g_test_z(many, few, share), below)
            if significance > best[0]:
                best = (significance, float(now[row]))
    return best


def _gap(points: np.ndarray, beyond: np.ndarray) -> float:
    """Between the two parts' centres, in radii of the larger part."""
    parts = [Group.of(points, np.flatnonzero(side)) for side in (beyond, ~beyond)]
    radius = max(parts, key=lambda part: len(part.members)).radius
    return float(np.linalg.norm(parts[0].center - parts[1].center)) / max(radius, 1e-12)
