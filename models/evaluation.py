"""Scores for subspace clusterings (Günnemann et al., CIKM 2011). Noise belongs to no cluster."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment


class SubspaceCluster(NamedTuple):
    rows: np.ndarray
    columns: frozenset[int]


def subspace_clusters(
    labels: np.ndarray, subspaces: Iterable[Iterable[int]]
) -> list[SubspaceCluster]:
    clusters = [
        SubspaceCluster(np.flatnonzero(labels == label), frozenset(columns))
        for label, columns in enumerate(subspaces)
    ]
    return [cluster for cluster in clusters if len(cluster.rows)]


def subspace_scores(
    found: Sequence[SubspaceCluster], true: Sequence[SubspaceCluster]
) -> dict[str, float]:
    """E4SC, F1, RNIA and CE, each from 0 to 1 and best at 1. True clusters may share rows.

    F1 looks at rows alone. The others look at cells: pairs of a row and a relevant column.
    """
    if not found or not true:
        return dict.fromkeys(("E4SC", "F1", "RNIA", "CE"), float(not found and not true))
    size = 1 + max(cluster.rows.max() for cluster in (*found, *true))
    masks = [np.bincount(cluster.rows, minlength=size) > 0 for cluster in true]
    rows = np.array([[mask[ours.rows].sum() for mask in masks] for ours in found])
    cells = rows * [[len(ours.columns & theirs.columns) for theirs in true] for ours in found]
    row_counts = [[len(c.rows) for c in side] for side in (found, true)]
    cell_counts = [[len(c.rows) * len(c.columns) for c in side] for side in (found, true)]
    row_f1 = 2 * rows / np.add.outer(*row_counts)
    cell_f1 = 2 * cells / np.add.outer(*cell_counts)
    precision, recall = cell_f1.max(axis=1).mean(), cell_f1.max(axis=0).mean()
    shared = union = 0
    for column in frozenset().union(*(cluster.columns for cluster in (*found, *true))):
        covers = [_cover(side, column, size) for side in (found, true)]
        shared += np.minimum(*covers).sum()
        union += np.maximum(*covers).sum()
    return {
        "E4SC": float(2 * precision * recall / (precision + recall)) if cells.any() else 0.0,
        "F1": float(row_f1.max(axis=0).mean()),
        "RNIA": float(shared / union),
        "CE": float(cells[linear_sum_assignment(cells, maximize=True)].sum() / union),
    }


def _cover(clusters: Sequence[SubspaceCluster], column: int, size: int) -> np.ndarray:
    """For each row, how many clusters claim its cell in this column."""
    cover = np.zeros(size, np.int16)
    for cluster in clusters:
        cover[cluster.rows] += column in cluster.columns
    return cover
