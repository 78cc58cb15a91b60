"""Finds each known cluster again among a window's rows: Lloyd's iteration from the last centres."""

from typing import NamedTuple

import numpy as np

from subflock.models.kernels.groups import group_quantiles
from subflock.models.model import NOISE
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.discovery.islands import FEWEST_ROWS
from subflock.models.rphash.metric import totals
from subflock.models.tracking.tracks import Tracks

_STEPS = 2
_WIDER = 1.5
# Earlier rows count double, which steadies the borders of clusters that overlap.
_INERTIA = 2


class Followed(NamedTuple):
    labels: np.ndarray  # Noise where no cluster that was heard owns the row.
    nearest: np.ndarray  # The same, but for rows that merely lie nearest to a silent centre.
    missing: np.ndarray  # The clusters that should have had rows, and had none of their own.


def follow(tracks: Tracks, coreset: Coreset) -> Followed:
    rows, metric, count = coreset.candidates, coreset.metric, len(tracks)
    reaches = tracks.reaches if coreset.settings.leaves_noise else None
    labels, distances = metric.locate(rows.points, tracks.centers, reaches)
    if not count:
        return Followed(labels, labels, np.zeros(0, np.bool_))
    expected = tracks.rates * min(1, coreset.rows / max(1, tracks.rates.sum()))
    if reaches is not None and (short := totals(rows.counts, labels, count) < expected / 2).any():
        # They may have drifted out of their own reach.
        reaches = np.where(short, _WIDER * reaches, reaches)
        labels, distances = metric.locate(rows.points, tracks.centers, reaches)
    heard = _are_heard(tracks, coreset, labels, distances, expected)
    for _ in range(_STEPS):
        centers = moved_centers(tracks, coreset, _only(heard, labels))[0]
        labels, distances = metric.locate(rows.points, centers, reaches)
    # Where a cluster had no rows a step ago, those it has now are its neighbours' leavings.
    heard &= totals(None, labels, count) > 0
    return Followed(_only(heard, labels), labels, ~heard & (expected >= FEWEST_ROWS))


def _only(heard: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.where(np.append(heard, False)[labels], labels, NOISE)


def _are_heard(
    tracks: Tracks,
    coreset: Coreset,
    labels: np.ndarray,
    distances: np.ndarray,
    expected: np.ndarray,
) -> np.ndarray:
    """The rows nearest to a silent centre are strangers: far off, or few and around its edge."""
    rows, count = coreset.candidates, len(tracks)
    members, owned = totals(None, labels, count), labels != NOISE
    shifts = coreset.metric.distances(coreset.metric.means(rows, labels, count), tracks.centers)
    shifts = np.sqrt(np.maximum(0, shifts**2 - _chance_shifts(tracks, members)))
    middle, inner = (
        group_quantiles(distances[owned], rows.weights[owned], labels[owned], count, share)
        for share in (0.5, 0.0)
    )
    has_left = (shifts > tracks.strides()) & (inner > 1.3 * tracks.radii)
    is_faint = totals(rows.counts, labels, count) < expected / 4
    is_fringe = is_faint & ((middle > 1.3 * tracks.radii) | (shifts > tracks.radii / 2))
    is_known = tracks.masses >= FEWEST_ROWS
    return (members > 0) & ~(is_known & (has_left | is_fringe))


def _chance_shifts(tracks: Tracks, members: np.ndarray) -> np.ndarray:
    """A squared distance that the mean of so many rows seldom strays from their centre."""
    return 3 * tracks.radii**2 / np.maximum(1, members)


def moved_centers(
    tracks: Tracks, coreset: Coreset, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Running means, which catch up at once with a drift; and that drift, which chance cannot explain."""
    metric, members = coreset.metric, totals(None, labels, len(tracks))
    means = metric.means(coreset.candidates, labels, len(tracks))
    shifts = metric.distances(means, tracks.centers) ** 2
    # James and Stein's share of the move.
    real = np.maximum(0, 1 - _chance_shifts(tracks, members) / np.maximum(shifts, 1e-300)) * (
        members > 0
    )
    gains = np.maximum(members / np.maximum(members + _INERTIA * tracks.masses, 1), real)
    moves = means - tracks.centers
    return metric.on_surface(tracks.centers + gains[:, None] * moves), real[:, None] * moves
