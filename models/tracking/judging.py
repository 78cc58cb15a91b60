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

ROWS_TO_JUDGE_BY = 256


def regroup(
    known: TrackerState, coreset: Coreset, end: int, rng: np.random.Generator
) -> Regrouping:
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
    is_silent = totals(None, own, groups.size)[: len(tracks)] == 0
    is_over = tracks.heard_at <= known.cutoff(end)
    if settings.count and len(own) >= FEWEST_ROWS * len(tracks):
        # k-means gives outliers clusters of their own, which need not wait to be found out.
        is_over |= (tracks.windows == 1) & (tracks.rates <= 2)
    for dead in np.flatnonzero(is_silent & is_over).tolist():
        groups.drop(dead, groups.fates.get(dead, NOISE))
    if settings.count:
        keep_count(groups, settings.count, followed.missing & is_silent, noise=settings.noise)
    return groups


def _as_followed(
    known: TrackerState, coreset: Coreset, followed: Followed, strays: Memory
) -> Regrouping:
    """The window's rows, then earlier ones if it is small, then the strays."""
    tracks, own = known.tracks, coreset.candidates
    spare = np.flatnonzero(
        ~np.append(followed.missing, True)[tracks.places_of(known.memory.owners)]
    )
    extra = known.memory[spare[: max(0, ROWS_TO_JUDGE_BY - len(own))]].apart_from(own.points)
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
    both = View.of(
        coreset.metric.plain(np.concatenate([groups.rows.points, known.memory.points])), rng
    )
    view, past = (
        both.first(count),
        (both.points[count:], known.tracks.places_of(known.memory.owners)),
    )
    if not coreset.settings.count:
        is_young = known.rows_seen < ROWS_SEARCHED or known.tracks.windows.max(initial=0) < 3
        split_clusters(groups, view.points, past, rng, is_young=is_young)
        merge_close_clusters(groups, view.points)
    seen = (known.rows_seen, known.rows_seen + coreset.rows)
    add_dense_strays(groups, view, strays, seen, known.lone_radius, rng)


def _add_groups(groups: Regrouping, labels: np.ndarray, fewest: int) -> None:
    for label in np.flatnonzero(np.bincount(labels + 1)[1:] >= fewest):
        groups.add(np.flatnonzero(labels == label))
