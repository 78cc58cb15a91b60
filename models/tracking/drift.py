"""Moves each cluster's remembered rows as far as it has drifted, so that a drift is no change."""

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.discovery.communities import FEWEST_ROWS
from subflock.models.rphash.discovery.groups import Group, heights_between
from subflock.models.rphash.metric import totals
from subflock.models.tracking.following import real_shares
from subflock.models.tracking.regrouping import Regrouping

_LATEST_ROWS = 16  # Of a cluster. Fewer cannot show a drift.
_SIGNIFICANCE = 5.0  # In standard errors along the move.
# A newcomer moves a cluster's mean too, but not the rows at its rear, which are this share of them.
_REAR = 0.125


def follow_drift(groups: Regrouping) -> np.ndarray:
    """Moves the earlier rows of `groups`, and returns each track's drift in this window."""
    tracks, metric, rows, count = groups.tracks, groups.metric, groups.rows, len(groups.tracks)
    if groups.current == len(rows):
        return 0 * tracks.centers
    # The earlier rows went to the last centres, so a border that has moved since must not count.
    labels, owned = groups.labels.copy(), np.flatnonzero(groups.labels[: groups.current] != NOISE)
    labels[owned] = metric.locate(rows.points[owned], tracks.centers)[0]
    # A small cluster's latest rows come from several windows.
    rates = totals(groups.ages > 0, labels, count) * groups.current / (len(rows) - groups.current)
    spans = np.ceil(_LATEST_ROWS / np.maximum(rates, 1e-9))
    is_latest = groups.ages < np.append(spans, 0)[labels]
    own, earlier = np.where(is_latest, labels, NOISE), np.where(is_latest, NOISE, labels)
    now, then = (metric.means(rows, some, count) for some in (own, earlier))
    members, remembered = (totals(None, some, count) for some in (own, earlier))
    usual = np.minimum(members, spans * rates)
    is_known = np.minimum(members, remembered) > FEWEST_ROWS
    shares = real_shares(tracks, metric.distances(now, then), members) * is_known
    for track in np.flatnonzero(shares).tolist():
        new, old = (metric.normalized(rows.points[some == track]) for some in (own, earlier))
        shares[track] *= _has_moved(new, old, usual[track] / members[track])
    moves = shares[:, None] * (now - then)
    moving = np.flatnonzero(np.append(shares, 0)[earlier])
    rows.points[moving] += moves[earlier[moving]].astype(rows.points.dtype)
    return moves * (spans == 1)[:, None]


def _has_moved(new: np.ndarray, old: np.ndarray, usual_share: float) -> bool:
    """Whether even the rear of the new rows is ahead of the old ones'."""
    both = np.concatenate([old, new])
    places = np.split(np.arange(len(both)), [len(old)])
    behind, ahead = heights_between(both, *(Group.of(both, own) for own in places))
    shift = ahead.mean() - behind.mean()
    error = behind.std() * np.sqrt(1 / len(new) + 1 / len(old))
    rear = np.quantile(ahead, _REAR * usual_share) - np.quantile(behind, _REAR)
    return bool(shift > _SIGNIFICANCE * error and rear > shift / 2)
