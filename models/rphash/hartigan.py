"""Step four for sparse rows: k-means in a random projection, then Hartigan's method in all columns.

A sparse row shares few columns with others, so its own part in its centre is often most of what
the two have in common, and Lloyd's iteration leaves it wherever it began. Hartigan's method takes
the row out of its cluster before it compares, and a move costs only the row's stored values.
"""

import numpy as np

from subflock.models.errors import InputError
from subflock.models.kernels.compiling import kernel
from subflock.models.kernels.groups import group_means
from subflock.models.kernels.rows import squared_lengths
from subflock.models.kernels.sparse import (
    Matrix,
    arrays_of,
    centered,
    group_sums,
    in_used_columns,
    measured,
    multiply_row,
)
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.kmeans import kmeans
from subflock.models.rphash.metric import Metric
from subflock.models.rphash.projection import folded

_FOLD = 1024  # The columns of the projection, which is dense.
# So many rows are projected, or so many for each cluster if that is more.
_PROJECTED_ROWS, _PROJECTED_A_CLUSTER = 8192, 40
# The projection blurs faint clusters, so it is cut into this many times too many parts, which are
# then merged in all columns. Merging needs a matrix of all pairs, which bounds their number.
_SURPLUS, _MOST_TO_MERGE = 3, 3000
_SWEEPS, _SETTLED = 6, 0.01  # A sweep that moves a smaller share of the rows is the last.
# A row stays if the rest of its cluster has less than this share of the weight, which is rounding.
_LEAST_REST = 1e-9
_UNPLACED = -1
# A squared distance below this share of a row's squared length is mostly rounding. The fit is
# refused if that is so for rows of this share of the weight.
_ROUNDING, _MOST_DROWNED = 1e-13, 0.01


def sparse_kmeans(
    candidates: Candidates, count: int, rng: np.random.Generator, metric: Metric
) -> np.ndarray:
    """Each candidate's label. The candidates must be distinct."""
    scale, weights = metric.normalization.scale, candidates.weights / candidates.weights.max()
    rows, origin = centered(candidates.points, scale)
    # Directions with a large offset are so close together that the sphere is flat among them.
    spherical = metric.spherical and not origin.any()
    # A priority sample, in which the rows that weigh little stand for those left out.
    priorities = np.append(rng.random(len(weights)) / weights, np.inf)
    order = np.argsort(priorities)[: 1 + max(_PROJECTED_ROWS, _PROJECTED_A_CLUSTER * count)]
    some = order[:-1]
    few = in_used_columns(rows[some], scale)[0]
    represented = np.maximum(weights[some], 1 / priorities[order[-1]])

    projected = Candidates.of_rows(folded(few, _FOLD, rng), represented)
    surplus = max(count, min(_SURPLUS * count, _MOST_TO_MERGE))
    parts = kmeans(projected, surplus, rng, spherical=spherical)
    parts = _settled(few, represented, parts, spherical)

    labels = np.full(len(weights), _UNPLACED)
    labels[some] = _merged(few, represented, parts, count)
    rows, used = in_used_columns(rows, scale)
    labels = _settled(rows, weights, labels, spherical)
    _require_precision(rows, used, weights, labels)
    return labels


def _require_precision(
    rows: Matrix, columns: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> None:
    """One origin cannot serve both the rows that have a large offset and those that lack it."""
    rounding, sizes = _ROUNDING * squared_lengths(rows), np.abs(arrays_of(rows)[0])
    # Rows that are all but equal are no fault, so the rounding must also pass the smaller values.
    sizes = sizes[sizes > 0]
    if rounding.max() <= sizes.min(initial=np.inf) ** 2:
        return
    is_long = rounding > np.quantile(sizes, 0.1) ** 2
    means = group_means(rows, weights, labels, labels.max() + 1)[0]
    squared = measured(rows, means, np.ones(len(columns)), labels)[1]
    drowned = np.flatnonzero(is_long & (squared < rounding) & (np.bincount(labels)[labels] > 1))
    if weights[drowned].sum() > _MOST_DROWNED * weights.sum():
        raise InputError(
            f"column {columns[abs(rows[drowned]).sum(axis=0).argmax()]} has a large offset in only "
            "some rows, and sparse arithmetic loses the differences between rows; "
            "subtract the offset from those that have it"
        )


def _settled(rows: Matrix, weights: np.ndarray, labels: np.ndarray, spherical: bool) -> np.ndarray:
    """Hartigan's method, from these labels, which it changes. Some rows may be unplaced."""
    placed = np.flatnonzero(labels != _UNPLACED)
    masses = np.bincount(labels[placed], weights[placed])
    sums = group_sums(rows[placed], weights[placed], labels[placed], len(masses))
    sums = sums.T.toarray(order="C")
    clusters = (sums, np.einsum("jc,jc->c", sums, sums), masses)
    for _ in range(_SWEEPS):
        if _sweep(*arrays_of(rows), weights, spherical, *clusters, labels) <= _SETTLED * len(
            labels
        ):
            break
    return labels


def _merged(rows: Matrix, weights: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Ward's method: joins the two clusters whose union costs least, until `count` are left."""
    masses = np.bincount(labels, weights)
    if len(masses) <= count:
        return labels
    means = group_sums(rows, weights / masses[labels], labels, len(masses))
    products = (means @ means.T).toarray()
    norms = products.diagonal()
    costs = (norms[:, None] + norms - 2 * products) / (1 / masses[:, None] + 1 / masses)
    np.fill_diagonal(costs, np.inf)
    owners, partners = np.arange(len(masses)), costs.argmin(axis=1)
    for _ in range(len(masses) - count):
        kept = costs[np.arange(len(costs)), partners].argmin()
        gone = partners[kept]
        # Lance and Williams's update. A union is no nearer to a third cluster than both its parts.
        union = (masses[kept] + masses) * costs[kept] + (masses[gone] + masses) * costs[gone]
        masses[kept] += masses[gone]
        union = (union - masses * costs[kept, gone]) / (masses[kept] + masses)
        costs[kept] = costs[:, kept] = union
        costs[gone] = costs[:, gone] = np.inf
        owners[owners == gone] = kept
        stale = np.flatnonzero((partners == kept) | (partners == gone))
        partners[stale] = costs[stale].argmin(axis=1)
    return np.unique(owners, return_inverse=True)[1][labels]


@kernel
def _sweep(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    spherical: bool,
    sums: np.ndarray,
    norms: np.ndarray,
    masses: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Moves each row to the cluster whose cost it raises least. Returns how many moved.

    A cluster is a column of `sums`, that column's squared length in `norms`, and its weight.
    """
    products, costs = np.empty(len(masses)), np.empty(len(masses))
    moves = 0
    for row in range(len(labels)):
        own, weight, old = slice(starts[row], starts[row + 1]), weights[row], labels[row]
        if old != _UNPLACED and masses[old] - weight < _LEAST_REST * masses[old]:
            continue
        length = multiply_row(values[own], columns[own], sums, products)
        if old != _UNPLACED:
            products[old] -= weight * length
            norms[old] = max(0.0, norms[old] - weight * (2 * products[old] + weight * length))
            masses[old] -= weight
        if spherical:
            for at in range(len(costs)):
                growth = 2 * products[at] + weight * length
                after = np.sqrt(max(0.0, norms[at] + weight * growth))
                costs[at] = -growth / (np.sqrt(norms[at]) + after)
        else:
            for at in range(len(costs)):
                mass = masses[at]
                costs[at] = (mass * length - 2 * products[at] + norms[at] / mass) / (mass + weight)
        new = max(old, 0)
        for at in range(len(costs)):
            if costs[at] < costs[new]:
                new = at
        norms[new] += weight * (2 * products[new] + weight * length)
        masses[new] += weight
        if new != old:
            labels[row], moves = new, moves + 1
            for at in range(starts[row], starts[row + 1]):
                sums[columns[at], new] += weight * values[at]
                if old != _UNPLACED:
                    sums[columns[at], old] -= weight * values[at]
    return moves
