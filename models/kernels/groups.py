"""Sums over labelled rows. One thread adds up each group, so core count changes no digit."""

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.sparse import Matrix, centered, group_sums
from subflock.models.kernels.threads import in_parallel


@kernel
def group_by(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: group g is `order[starts[g] : starts[g + 1]]`."""
    starts = np.zeros(count + 2, np.int64)
    for label in labels:
        starts[label + 2] += 1
    for group in range(count):
        starts[group + 2] += starts[group + 1]
    order = np.empty(len(labels), np.int64)
    for row, label in enumerate(labels):
        order[starts[label + 1]] = row
        starts[label + 1] += 1
    return order, starts[:-1]


@kernel
def _average_groups(
    start: int,
    stop: int,
    rows: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    means: np.ndarray,
) -> None:
    for group in range(len(means)):
        if not start <= starts[group] < min(stop, starts[group + 1]):
            continue
        # Offsets from a member keep their digits, and equal rows average to themselves exactly.
        mean, member, total = means[group], rows[order[starts[group]]], 0.0
        for row in order[starts[group] : starts[group + 1]]:
            weight = weights[row]
            total += weight
            for column in range(len(mean)):
                mean[column] += weight * (np.float64(rows[row, column]) - member[column])
        for column in range(len(mean)):
            mean[column] = member[column] + (mean[column] / total if total else 0.0)


def group_means(
    rows: Matrix, weights: np.ndarray, labels: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weighted mean (zeros if it is empty) and total weight."""
    totals = np.bincount(labels, weights, count).astype(np.float64)
    if not isinstance(rows, np.ndarray):
        shares = weights / np.where(totals, totals, 1)[labels]
        rows, origin = centered(rows)
        means = group_sums(rows, shares, labels, count).toarray()
        shifted = np.flatnonzero(origin)
        means[np.ix_(totals > 0, shifted)] += origin[shifted]
        return means, totals
    means = np.zeros((count, rows.shape[1]))
    arguments = (frozen(rows), frozen(weights), *group_by(labels, count), means)
    in_parallel(_average_groups, len(rows), 32 * rows.shape[1], *arguments)
    return means, totals


def group_quantiles(
    values: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    count: int,
    share: float | np.ndarray,
) -> np.ndarray:
    """Each group's least value with that share of its weight at or below it; zero if it is empty."""
    by_value = np.argsort(values)
    within, starts = group_by(labels[by_value], count)
    order = by_value[within]
    passed = np.append(0, np.cumsum(weights[order]))
    marks = (1 - share) * passed[starts[:-1]] + share * passed[starts[1:]]
    places = np.clip(np.searchsorted(passed, marks) - 1, starts[:-1], starts[1:] - 1)
    return np.where(np.diff(starts) > 0, np.append(values[order], 0)[places], 0)
