"""Clusters a sample of real rows, and leaves scattered ones out."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from subflock.models.kernels.rows import fingerprints
from subflock.models.model import NOISE
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.discovery.communities import FEWEST_ROWS, NeighbourGraph
from subflock.models.rphash.discovery.groups import (
    Group,
    backgrounds,
    groups_of,
    is_apart_from,
    joined,
    joined_specks,
    mean_valley_depth,
    stands_out,
)
from subflock.models.rphash.discovery.view import View, jittered
from subflock.models.rphash.metric import Metric, totals
from subflock.models.rphash.profiles import extents

# The work grows with the square of the rows, so this many are searched first. All are searched if
# that finds no cluster, or more than it can tell apart.
_ROWS_SEARCHED_FIRST, _MOST_TOLD_APART = 8192, 128
# So many rows of the noise are searched for rarer clusters, of up to so many times the widest radius.
_NOISE_SEARCHED, _WIDEST_RARE = 16384, 1.3
# So many copies of one row, and this share of the rows, are a cluster.
_FEWEST_COPIES, _COMMON_SHARE = 10, 0.001
_LEAST_DISTINCT = 0.1  # With a smaller share of different rows, a table is discrete.
# Rows are reassigned at most so many times, or until no cluster's size changes by this share.
_SETTLING_STEPS, _SETTLED = 16, 0.03
_ROWS_FOR_CONFIDENCE = 2048  # Time against the precision of a figure that is rounded anyway.


def dense_labels(
    rows: Candidates, metric: Metric, rng: np.random.Generator, lone_radius: float = 0.0
) -> np.ndarray:
    """Each row's cluster, however many there are, or noise.

    One group with nothing to stand out from is no structure, unless it is within `lone_radius`.
    """
    view = View.of(metric.normalized(rows.points), rng)
    distinct = _distinct(view, np.arange(len(rows)))[0]
    groups, communities = _groups(view, distinct[:_ROWS_SEARCHED_FIRST])
    if len(distinct) > _ROWS_SEARCHED_FIRST and (len(groups) < 2 or communities > _MOST_TOLD_APART):
        groups = _groups(view, distinct)[0]
    labels = reassigned(rows, _labelled(groups, len(rows)), metric)
    if labels.max() == 0:
        lone = Group.of(view.full, np.flatnonzero(labels == 0))
        if not (lone.radius <= lone_radius * metric.scale or stands_out(view.full, lone)):
            groups, labels[:] = [], NOISE
    if rare := groups_in_noise(view, labels, np.flatnonzero(labels == NOISE)[:_NOISE_SEARCHED]):
        labels = reassigned(rows, _labelled(groups + rare, len(rows)), metric)
    return labels


def groups_in_noise(view: View, labels: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
    """The members of the clusters among these `noise` rows, beside the labelled ones."""
    distinct, copies = _distinct(view, noise)
    known = groups_of(view.full, labels) if len(distinct) >= FEWEST_ROWS else []
    found = _groups(view, distinct, known)[0] if known else []
    # The arms of a heavy tail are apart from it too, but wider than any cluster.
    widest = _WIDEST_RARE * max((group.radius for group in known), default=0)
    found = [members for members in found if Group.of(view.full, members).radius <= widest]
    is_common = np.bincount(copies) >= max(_FEWEST_COPIES, _COMMON_SHARE * len(labels))
    is_common &= ~np.isin(distinct, np.concatenate([distinct[:0], *found]))
    found += [noise[copies == row] for row in np.flatnonzero(is_common)]
    return joined_specks(view.plain, found, known)


def _distinct(view: View, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and each row's place among those.

    Copies of a row would be each other's only neighbours, so the first stands for them all. A table
    of a few discrete values is all copies, and there the jitter tells them apart.
    """
    for points in (view.plain, view.full):
        marks = fingerprints(points[rows], 0)
        _, firsts, places = np.unique(marks, return_index=True, return_inverse=True)
        if len(firsts) >= _LEAST_DISTINCT * len(rows):
            break
    return rows[np.sort(firsts)], np.argsort(np.argsort(firsts))[places]


def _groups(
    view: View, rows: np.ndarray, known: Sequence[Group] = ()
) -> tuple[list[np.ndarray], int]:
    """The members of each community among these rows, except that those of one cloud are joined; and
    how many communities there were."""
    if len(rows) < FEWEST_ROWS:
        return [], 0
    labels = (graph := NeighbourGraph(view.points[rows])).communities()
    points, full = view.points[rows], view.full[rows]
    groups = [group for group in groups_of(points, labels) if len(group.members) >= FEWEST_ROWS]
    clouds, parts = [], []
    # Until the background is known, it must not swallow the dense groups that lie in it.
    for group in joined(points, groups, graph.are_alike):
        if graph.is_one_cloud(members := group.members, labels):
            clouds.append(group)
        else:
            parts += [members[labels[members] == part] for part in np.unique(labels[members])]
    measured = [Group.of(full, members) for members in [*(g.members for g in clouds), *parts]]
    is_dense = ~backgrounds([*measured, *known])
    clouds = joined(points, list(compress(clouds, is_dense)))
    found = [
        *(cloud.members for cloud in clouds),
        *compress(parts, is_dense[len(measured) - len(parts) :]),
    ]
    return [rows[own] for own in found if is_apart_from(view.full, rows[own], known)], len(groups)


def _labelled(groups: list[np.ndarray], count: int) -> np.ndarray:
    labels = np.full(count, NOISE)
    for label, members in enumerate(groups):
        labels[members] = label
    return labels


def reassigned(rows: Candidates, labels: np.ndarray, metric: Metric) -> np.ndarray:
    """Gives each row to the nearest cluster that reaches it. A cluster that empties is dropped."""
    for _ in range(_SETTLING_STEPS * (labels.max() != NOISE)):
        centers = metric.means(rows, labels, labels.max() + 1)
        distances = metric.distances(rows.points, centers, labels)
        reaches = extents(rows, labels, distances, len(centers), metric.scale)[1]
        before = totals(None, labels, len(centers))
        labels = metric.locate(rows.points, centers, reaches)[0]
        after = totals(None, labels, len(centers))
        labels = np.append(np.cumsum(after > 0) - 1, NOISE)[labels]
        if (np.abs(after - before) <= _SETTLED * before).all():
            break
    return labels


def confidence(
    rows: Candidates, labels: np.ndarray, metric: Metric, rng: np.random.Generator
) -> float:
    """From 0 for no gaps between the clusters to 1 for empty ones."""
    points = jittered(metric.normalized(rows.points[:_ROWS_FOR_CONFIDENCE]), rng)
    return round(mean_valley_depth(points, labels[:_ROWS_FOR_CONFIDENCE]), 2)
