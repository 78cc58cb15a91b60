"""What happened to the clusters in a window, as the records that users get."""

from typing import Any

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.topics import Topic
from subflock.models.tracking.change import evidence
from subflock.models.tracking.regrouping import Regrouping
from subflock.models.tracking.tracks import Tracks

Event = dict[str, Any]

# A surge starts at the first multiple of the expected rows and ends below the second, so that a
# rate near the threshold is reported once.
_SURGE, _CALM = 2.5, 1.5
_SIGNIFICANCE = 6.0  # In standard deviations. It is high, as every window tests every cluster.
_WINDOWS_TO_KNOW = 3  # Before this many, a cluster has no usual rate to compare with.
_BASELINE_WINDOWS = 4  # The usual rate weighs in the test as much as this many windows would.
_PRIOR_ROWS = 10  # Steadies the other clusters' growth when they have few rows.
# A new cluster is a split if earlier rows on its side were this much of its present share. A lower
# value reports more births as splits.
_SPLIT_SHARE = 0.3
_TO_BE_NEW = 8.0  # The evidence that it takes to say otherwise.


def deaths(ids: np.ndarray) -> list[Event]:
    return [{"type": "died", "cluster": cluster} for cluster in ids.tolist()]


def described(event: Event, topics: dict[int, Topic]) -> Event:
    """With its cluster's `keywords` and `examples`, if it has them."""
    return event | topics[event["cluster"]]._asdict() if event["cluster"] in topics else event


def changes(groups: Regrouping, ids: np.ndarray) -> list[Event]:
    """The window's merges and deaths, then its splits and births. `ids` has each group's id."""
    events: list[Event] = []
    for gone, into in sorted(groups.merged_into.items()):
        if not groups.is_new(gone):
            merged = {"type": "merged", "cluster": int(ids[gone]), "into": int(ids[into])}
            events += deaths(ids[[gone]]) if into == NOISE else [merged]
    news = set(filter(groups.is_new, groups.living.tolist())) - groups.found
    for new in sorted(news, key=lambda group: ids[group]):
        parent = groups.parents[new - len(groups.tracks)]
        if parent != NOISE and _was_there(groups, new, parent):
            events.append({"type": "split", "cluster": int(ids[new]), "from": int(ids[parent])})
        else:
            events.append({"type": "born", "cluster": int(ids[new])})
    return events


def _was_there(groups: Regrouping, new: int, parent: int) -> bool:
    """Whether the new group's side has had about as large a share of the earlier rows."""
    rows = np.flatnonzero(np.isin(groups.labels, [parent, new]))
    sides = groups.metric.locate(groups.rows.points[rows], groups.centers()[[parent, new]])[0]
    ages, share = groups.ages[rows[sides == 1]], groups.current / len(groups.rows)
    recent = np.count_nonzero(ages == 0)
    has_risen = (len(ages) - recent) * share < _SPLIT_SHARE * recent * (1 - share)
    return share < 1 and not (has_risen and evidence(recent, len(ages), share) >= _TO_BE_NEW)


def surges(
    tracks: Tracks, sizes: np.ndarray, members: np.ndarray, earlier_shares: np.ndarray, decay: float
) -> list[Event]:
    """The clusters that have far more rows than usual. Also updates each cluster's usual rate.

    A rise that all the other rows share is no surge. Nor is one that comes from a boundary's moving,
    which shows in the share of earlier rows that the cluster would now own.
    """
    known = (tracks.windows >= _WINDOWS_TO_KNOW) & (sizes > 0)
    others_now, others_then = (rows[known].sum() - rows * known for rows in (sizes, tracks.rates))
    growth = np.maximum(1, (others_now + _PRIOR_ROWS) / (others_then + _PRIOR_ROWS))
    expected = np.maximum(1, np.maximum(tracks.rates, earlier_shares * tracks.rates.sum())) * growth
    events = []
    for index in np.flatnonzero(known & ~tracks.surging & (sizes >= _SURGE * expected)).tolist():
        # Against chance in a sample of so many rows, and against the cluster's own ups and downs.
        baseline = _BASELINE_WINDOWS * members[index] * expected[index] / sizes[index]
        ratio = evidence(members[index], members[index] + baseline, 1 / (1 + _BASELINE_WINDOWS))
        by_chance = np.sqrt(2 * ratio)
        usual = np.sqrt(tracks.variances[index]) * growth[index]
        if by_chance >= _SIGNIFICANCE and sizes[index] - expected[index] >= _SIGNIFICANCE * usual:
            tracks.surging[index] = True
            cluster, factor = int(tracks.ids[index]), float(sizes[index] / expected[index])
            events.append({"type": "surged", "cluster": cluster, "factor": round(factor, 1)})
    tracks.surging &= sizes >= _CALM * expected
    tracks.windows += sizes > 0
    share = np.maximum(1 - decay, 1 / np.maximum(1, tracks.windows)) * (sizes > 0)
    excess = sizes - tracks.rates
    tracks.variances = (1 - share) * (tracks.variances + share * excess**2)
    tracks.rates = tracks.rates + share * excess
    return events
