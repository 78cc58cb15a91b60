"""Finds new clusters among the rows that no cluster owns, over as many windows as it takes."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.discovery.groups import Group, View, new_groups
from subflock.models.rphash.discovery.islands import FEWEST_ROWS
from subflock.models.tracking.memory import Memory
from subflock.models.tracking.regrouping import Regrouping

# A new cluster's least share of the rows since its first one. This is over twice what the first
# clusters needed, because a long stream gives noise many chances to clump.
_LEAST_SHARE = 0.0025


def add_dense_strays(
    groups: Regrouping,
    view: View,
    strays: Memory,
    rows_seen: tuple[int, int],
    lone_radius: float,
    rng: np.random.Generator,
) -> None:
    """Adds each dense group of noise rows as a cluster.

    The last rows of `groups` are the `strays`, which are the noise of earlier windows. `rows_seen`
    counts the stream's rows before this window and after it.
    """
    first_stray = len(groups.rows) - len(strays)
    lone_radius *= groups.metric.scale
    for members in new_groups(view, groups.labels, rng, lone_radius):
        own, earlier = members[members < groups.current], members[members >= first_stray]
        # What has been noise all along stays so, wherever the clusters drift.
        if len(earlier) > FEWEST_ROWS and Group.of(view.full, members).radius > lone_radius > 0:
            continue
        since = strays.rows_before[earlier - first_stray].min(initial=rows_seen[0])
        share_now = groups.rows.counts[own].sum() / (rows_seen[1] - rows_seen[0])
        share_since = groups.rows.counts[members].sum() / (rows_seen[1] - since)
        if len(own) and max(share_now / 2, share_since) >= _LEAST_SHARE:
            groups.add(members)


def trace_parents(groups: Regrouping, missing: np.ndarray) -> None:
    """Makes a cluster within a stride of a new group its parent. A missing one takes the group over."""
    tracks, waiting = groups.tracks, missing.copy()
    if not len(tracks) or not groups.parents:
        return
    places, distances = groups.metric.locate(groups.centers()[len(tracks) :], tracks.centers)
    for new in np.flatnonzero(distances <= tracks.max_shifts()[places]).tolist():
        if groups.parents[new] == NOISE and waiting[places[new]]:
            groups.drop(len(tracks) + new, places[new])
            waiting[places[new]] = False
        elif groups.parents[new] == NOISE:
            groups.parents[new] = places[new]
