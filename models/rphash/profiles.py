"""What can be said of a cluster beyond its centre: its extent, its typical rows and its traits."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from subflock.models.kernels.groups import group_quantiles
from subflock.models.model import NOISE
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.metric import totals

_TYPICAL_ROWS, _TRAITS = 5, 5  # As many as a reader takes in at a glance.
# A trait's range holds the first share of its cluster. If it also holds the second share of the
# other rows, it tells too little to be listed.
_TRAIT_SHARE, _MOST_OTHERS = 0.9, 0.7
# Traits come from so many rows in all, members of each cluster, and columns: time against precision.
_ROWS_FOR_TRAITS, _MEMBERS_FOR_TRAITS, _COLUMNS_TRIED = 4096, 512, 16
_REACH_DEVIATIONS = 6.7  # Median deviations, which for a normal are 4.5 standard ones.
# A reach is at least this many radii, for clusters whose rows all lie about equally far out.
_LEAST_RADII = 1.3
_MARGIN_ROWS = 3  # A few rows understate their spread, so a reach grows by this over their number.
# Less than this share of the data's own extent is rounding error.
_LEAST_REACH = 1e-3


class Trait(NamedTuple):
    """Nine in ten of a cluster's rows lie in this range, and the share `others` of all the rest."""

    column: int
    low: float
    high: float
    others: float


def reach_of(median: Any, deviation: Any, members: Any) -> Any:
    """Where a cluster ends, from the median of its rows' distances and their median deviation."""
    reach = np.maximum(median + _REACH_DEVIATIONS * deviation, median * _LEAST_RADII)
    return reach * (1 + _MARGIN_ROWS / np.maximum(members, 1))


def extents(
    rows: Candidates, labels: np.ndarray, distances: np.ndarray, count: int, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's radius, which is its rows' root mean square distance, and its reach."""
    distances = _of_real_rows(rows, distances)
    known = np.flatnonzero((labels != NOISE) & ~np.isnan(distances))
    labels, distances, weights = labels[known], distances[known], rows.weights[known]
    squares, masses = totals(weights * distances**2, labels, count), totals(weights, labels, count)
    medians = group_quantiles(distances, weights, labels, count, 0.5)
    deviations = group_quantiles(np.abs(distances - medians[labels]), weights, labels, count, 0.5)
    reaches = reach_of(medians, deviations, totals(None, labels, count))
    radii = np.sqrt(squares / np.maximum(masses, 1e-300))
    # Where most rows are alike, the others still belong.
    return radii, np.maximum(np.maximum(reaches, _LEAST_RADII * radii), _LEAST_REACH / scale)


def _of_real_rows(rows: Candidates, distances: np.ndarray) -> np.ndarray:
    """The distances before the sample was moved onto its buckets' means, which shortened them."""
    return distances if rows.moved is None else np.sqrt(distances**2 + rows.moved)


def typical_ids(
    rows: Candidates, labels: np.ndarray, distances: np.ndarray, count: int
) -> list[list[int | str]]:
    """For each cluster, the ids of the few rows that are nearest to its centre."""
    found: list[list[int | str]] = [[] for _ in range(count)]
    if rows.ids is not None:
        order = np.lexsort((_of_real_rows(rows, distances), labels))
        starts = np.searchsorted(labels[order], np.arange(count + 1))
        for cluster, ids in enumerate(found):
            first = rows.ids[order[starts[cluster] : starts[cluster + 1]][:_TYPICAL_ROWS]]
            ids.extend(dict.fromkeys(_storable(id_) for id_ in first if id_ is not None))
    return found


def _storable(id_: Any) -> int | str:
    return int(id_) if isinstance(id_, Integral) and abs(int(id_)) < 2**63 else str(id_)


def traits(
    rows: Candidates, labels: np.ndarray, centers: np.ndarray, spread: np.ndarray
) -> list[list[Trait]]:
    """For each cluster, the columns in whose range the fewest other rows lie, fewest first."""
    some = slice(None, None, 1 + len(rows) // _ROWS_FOR_TRAITS)
    columns, weights, owners = rows.points[some].T.copy(), rows.weights[some], labels[some]
    middle = np.einsum("ji,i->j", columns, weights / weights.sum())
    deviations = np.abs(centers - middle) / np.where(spread > 0, spread, np.inf)
    found: list[list[Trait]] = []
    for cluster in range(len(centers)):
        members = np.flatnonzero(labels == cluster)[:_MEMBERS_FOR_TRAITS]
        others = np.where(owners == cluster, 0, weights)
        if not len(members) or not others.any():
            found.append([])
            continue
        tried = np.argsort(-deviations[cluster], kind="stable")[:_COLUMNS_TRIED]
        values = np.sort(rows.points[np.ix_(members, tried)], axis=0)
        tail = int(len(members) * (1 - _TRAIT_SHARE) / 2)
        low, high = values[tail], values[-1 - tail]
        inside = (columns[tried] >= low[:, None]) & (columns[tried] <= high[:, None])
        shares = np.einsum("ji,i->j", inside, others / others.sum())
        best = np.argsort(shares, kind="stable")[:_TRAITS]
        kept = best[shares[best] < _MOST_OTHERS]
        fields = zip(*(part[kept].tolist() for part in (tried, low, high, shares)), strict=True)
        found.append([Trait(j, start, end, round(share, 4)) for j, start, end, share in fields])
    return found
