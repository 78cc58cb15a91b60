"""Decides which groups a window's rows form, given the clusters that are known."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.discovery.groups import ROWS_SEARCHED, View
from subflock.models.rphash.discovery.islands import FEWEST_ROWS
from subflock.models.rphash.fitting import first_labels
from subflock.models.rphash.metric import totals
from subflock.models.tracking.births import add_dense_strays, trace_parents
from subflock.models.tracking.fixed_count import keep_count
from subflock.models.tracking.following import Followed, follow
from subflock.models.tracking.memory import Memory
from subflock.models.tracking.open_count import merge_close_clusters, split_clusters
from subflock.models.tracking.regrouping import Regrouping
from subflock.models.tracking.state import TrackerState

# A smaller window is filled up with earlier rows. More steady the tests, but delay what is new.
MIN_WINDOW_ROWS = 256
_YOUNG_WINDOWS = 3  # Until a cluster has had so many, the stream is still learning its clusters.
# k-means gives outliers clusters of their own. One that had at most this many rows, in a single
# window, is dropped without the usual wait.
_OUTLIER_ROWS = 2


def regroup(
    known: TrackerState, coreset: Coreset, end: int, rng: np.random.Generator
) -> Regrouping:
    """Follows the known clusters into the window, then adds, splits, merges and drops groups."""
    settings, followed = coreset.settings, follow(known.tracks, coreset)
    strays = known.strays.apart_from(coreset.candidates.points)
    groups = _as_followed(known, coreset, followed, strays)
    if not len(known.tracks) and (settings.count or not len(strays)):
        _add_groups(groups, first_labels(coreset), 1)
        if settings.count or groups.parents:
            return groups
    if settings.leaves_noise:
        _follow_density(groups, known, coreset, strays, rng)
        trace_parents(groups, followed.missing)
    else:
        unowned = np.where(followed.labels == NOISE, followed.nearest, NOISE)
        _add_groups(groups, unowned, FEWEST_ROWS)
    tracks, own = known.tracks, groups.labels[: groups.current]
    is_empty = totals(None, own, groups.size)[: len(tracks)] == 0
    is_expired = tracks.last_seen_at <= known.cutoff(end)
    if settings.count and len(own) >= FEWEST_ROWS * len(tracks):
        is_expired |= (tracks.windows == 1) & (tracks.rates <= _OUTLIER_ROWS)
    for dead in np.flatnonzero(is_empty & is_expired).tolist():
        groups.drop(dead, groups.merged_into.get(dead, NOISE))
    if settings.count:
        keep_count(groups, settings.count, followed.missing & is_empty, noise=settings.noise)
    return groups


def _as_followed(
    known: TrackerState, coreset: Coreset, followed: Followed, strays: Memory
) -> Regrouping:
    """The window's rows, then earlier ones if it is small, then the strays."""
    tracks, own = known.tracks, coreset.candidates
    is_missing = np.append(followed.missing, True)
    spare = np.flatnonzero(~is_missing[tracks.places_of(known.memory.owners)])
    extra = known.memory[spare[: max(0, MIN_WINDOW_ROWS - len(own))]].apart_from(own.points)
    labels = np.r_[followed.labels, tracks.places_of(extra.owners), [NOISE] * len(strays)]
    rows = strays.beside(extra.beside(own))
    return Regrouping(tracks, coreset.metric, rows, labels.astype(np.int64), len(own))


def _follow_density(
    groups: Regrouping,
    known: TrackerState,
    coreset: Coreset,
    strays: Memory,
    rng: np.random.Generator,
) -> None:
    """Adds dense groups of noise and, if k is open, splits and merges clusters."""
    count = len(groups.rows)
    points = np.concatenate([groups.rows.points, known.memory.points])
    both = View.of(coreset.metric.normalized(points), rng)
    view = both.first(count)
    if not coreset.settings.count:
        past = (both.points[count:], known.tracks.places_of(known.memory.owners))
        age = known.tracks.windows.max(initial=0)
        is_young = known.rows_seen < ROWS_SEARCHED or age < _YOUNG_WINDOWS
        split_clusters(groups, view.points, past, rng, is_young=is_young)
        merge_close_clusters(groups, view.points)
    seen = (known.rows_seen, known.rows_seen + coreset.rows)
    add_dense_strays(groups, view, strays, seen, known.lone_radius, rng)


def _add_groups(groups: Regrouping, labels: np.ndarray, fewest: int) -> None:
    for label in np.flatnonzero(np.bincount(labels + 1)[1:] >= fewest):
        groups.add(np.flatnonzero(labels == label))
