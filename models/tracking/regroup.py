"""Decides which groups a window's rows form, given the clusters that are known."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.discovery.communities import FEWEST_ROWS
from subflock.models.rphash.discovery.view import View
from subflock.models.rphash.fitting import first_labels
from subflock.models.rphash.metric import totals
from subflock.models.stream.windowing import NEVER
from subflock.models.tracking.births import add_births, reclaim_moved
from subflock.models.tracking.drift import follow_drift
from subflock.models.tracking.fixed_count import keep_count
from subflock.models.tracking.following import Followed, follow
from subflock.models.tracking.learning import add_clusters_found, add_clusters_in_noise
from subflock.models.tracking.open_count import merge_close_clusters, split_clusters
from subflock.models.tracking.regrouping import Regrouping
from subflock.models.tracking.state import TrackerState

# A smaller window is filled up with earlier rows. More steady the tests, but delay what is new.
_LATEST_ROWS = 256
_ROWS_TO_TRADE = 30  # The same for each cluster of a fixed k.
# k-means gives outliers clusters of their own. One that had at most this many rows, in a single
# window, is dropped without the usual wait.
_OUTLIER_ROWS = 2
_SHARE_MOVED = 0.02  # Of the rows, by one search, once the stream has learnt its clusters.


def regroup(
    known: TrackerState, coreset: Coreset, end: int, rng: np.random.Generator
) -> Regrouping:
    """Follows the known clusters into the window, then adds, splits, merges and drops groups."""
    settings, followed = coreset.settings, follow(known.tracks, coreset)
    groups = _as_followed(known, coreset, followed)
    if settings.count and not len(known.tracks):
        _add_groups(groups, first_labels(coreset), 1)
        return groups
    centers = known.tracks.centers + follow_drift(groups)
    view = View.of(coreset.metric.normalized(groups.rows.points), rng)
    add_births(groups, view, centers, rng)
    if not settings.count:
        split_clusters(groups, view.points)
        merge_close_clusters(groups, view.points)
    if settings.leaves_noise:
        _search(known, coreset, groups, view, end, rng)
    elif not len(known.memory):  # After a warm start there is nothing to test a change against.
        unowned = np.where(followed.labels == NOISE, followed.nearest, NOISE)
        _add_groups(groups, unowned, FEWEST_ROWS)
    reclaim_moved(groups, followed.missing)
    tracks, own = known.tracks, groups.labels[: groups.current]
    is_empty = totals(None, own, groups.size)[: len(tracks)] == 0
    is_expired = tracks.last_seen_at <= known.cutoff(end)
    if settings.count and len(own) >= FEWEST_ROWS * len(tracks):
        is_expired |= (tracks.windows == 1) & (tracks.rates <= _OUTLIER_ROWS)
    for dead in np.flatnonzero(is_empty & is_expired).tolist():
        groups.drop(dead, groups.merged_into.get(dead, NOISE))
    if settings.count:
        missing = followed.missing & is_empty
        keep_count(
            groups, settings.count, missing, noise=settings.noise, is_learning=known.is_learning
        )
    return groups


def _as_followed(known: TrackerState, coreset: Coreset, followed: Followed) -> Regrouping:
    tracks, memory, own = known.tracks, known.memory, coreset.candidates
    wanted = max(_LATEST_ROWS, _ROWS_TO_TRADE * (coreset.settings.count or 0))
    latest = int(np.clip(wanted, len(own), len(own) + len(memory)))
    owners = tracks.places_of(memory.owners)
    # The earlier rows of a missing cluster must not stand in for it.
    filling = owners[: latest - len(own)]
    filling[np.append(followed.missing, False)[filling]] = NOISE
    ends = np.unique(-memory.times)
    ages, track_ages = (
        1 + np.searchsorted(ends, -times) for times in (memory.times, tracks.born_at)
    )
    return Regrouping(
        tracks,
        coreset.metric,
        memory.beside(own),
        labels=np.append(followed.labels, owners),
        ages=np.append(np.zeros(len(own), np.int64), ages),
        is_usual=np.append(coreset.is_usual, memory.is_usual),
        track_ages=np.where(tracks.born_at == NEVER, np.inf, track_ages),
        current=len(own),
        latest=latest,
    )


def _search(
    known: TrackerState,
    coreset: Coreset,
    groups: Regrouping,
    view: View,
    end: int,
    rng: np.random.Generator,
) -> None:
    if not known.is_due_for_search(int(np.sum(~coreset.is_usual)), end):
        add_clusters_in_noise(groups, view, known.lone_radius)
        return
    divides = not (coreset.settings.count or known.has_baseline)
    share_moved = divides * (1 if known.is_learning else _SHARE_MOVED)
    add_clusters_found(groups, view, known.lone_radius, share_moved, rng)
    known.searched_at = end


def _add_groups(groups: Regrouping, labels: np.ndarray, fewest: int) -> None:
    for label in np.flatnonzero(np.bincount(labels + 1)[1:] >= fewest):
        groups.add(np.flatnonzero(labels == label))
