"""Clusters a sample of real rows, and leaves scattered ones out."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.discovery.groups import (
    ROWS_SEARCHED,
    View,
    groups_of,
    jittered,
    joined,
    mean_valley_depth,
    new_groups,
    stands_alone,
)
from subflock.models.rphash.metric import Metric, totals
from subflock.models.rphash.profiles import extents

_LEAST_SHARE = 0.001  # Of the rows searched: rare clusters against chance clumps of noise.
# Rows are reassigned at most so many times, or until no cluster's size changes by this share.
_SETTLING_STEPS, _SETTLED = 16, 0.03
_ROWS_FOR_CONFIDENCE = 2048  # Time against the precision of a figure that is rounded anyway.


def dense_labels(rows: Candidates, metric: Metric, rng: np.random.Generator) -> np.ndarray:
    """Each row's cluster, however many there are, or noise."""
    view, labels = View.of(metric.normalized(rows.points), rng), np.full(len(rows), NOISE)
    # A large sample gets a second round, since the rows left as noise may hold rarer clusters.
    for _ in range(1 if len(rows) <= ROWS_SEARCHED else 2):
        least = _LEAST_SHARE * min(len(rows), ROWS_SEARCHED)
        for members in new_groups(view, labels, rng):
            if len(members) >= least:
                labels[members] = labels.max() + 1
        labels = reassigned(rows, labels, metric)
    # With each row at its nearest centre, pieces of one cluster have no valley between them.
    groups = joined(view.points, groups_of(view.points, labels), [], rng)
    labels[:] = NOISE
    if len(groups) != 1 or stands_alone(view.full, groups[0].members, 0.0):
        for label, group in enumerate(groups):
            labels[group.members] = label
    return reassigned(rows, labels, metric)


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
