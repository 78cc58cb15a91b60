"""The test of change: a region in which recent rows far outnumber the remembered ones.

If nothing has changed, each row of a region is recent with the same chance, which is the recent
rows' share of all the rows. Balls are scanned for an excess, as in Kulldorff (1997).
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from subflock.models.kernels.neighbours import nearest_neighbours
from subflock.models.rphash.discovery.groups import distances_from
from subflock.models.rphash.profiles import reach_of

# Recent rows are those of the last so many windows. The longer spans let a trickle add up.
_SPANS = (1, 2, 4, 8)
_MOST_RECENT = 0.7  # A span with a larger share of the rows has too few to compare them with.
_NEIGHBOURS = 48  # The largest ball that is tried around a row.
_LEAST_RISE = 6.0  # A region is new if it gets rows at this many times its remembered rate.
# The evidence that a ball needs, beyond the log of the number of rows tried; and how much less a
# row's own ball may have, to be worth moving. Lower values find faint topics, and false ones.
_THRESHOLD, _GAIN_BY_MOVING = 8.0, 4.0
# A region has at least so many recent rows. Its ball starts from those and grows within their reach,
# so that it takes in no other new region.
_FEWEST_ROWS, _MOVES = 8, 4


def evidence(recent: Any, rows: Any, share: Any) -> Any:
    """The binomial log-likelihood ratio for more than this share of the rows' being recent."""
    expected = share * rows
    ratio = rel_entr(recent, expected) + rel_entr(rows - recent, rows - expected)
    return np.where(recent > expected, ratio, 0)


def spans(ages: np.ndarray) -> list[int]:
    """Those that leave enough earlier rows. A row is recent if its age, in windows, is less."""
    return [span for span in _SPANS if span == 1 or np.mean(ages < span) <= _MOST_RECENT]


class Ball(NamedTuple):
    members: np.ndarray
    is_recent: np.ndarray  # Of all the rows, for the span in which it was found.
    margin: float = 0.0  # The evidence that it has to spare.

    @property
    def recent(self) -> np.ndarray:
        return self.members[self.is_recent[self.members]]


def new_regions(
    points: np.ndarray, ages: np.ndarray, tried: np.ndarray, is_open: np.ndarray
) -> Iterator[Ball]:
    """The new regions around the `tried` rows, the clearest first.

    Only rows that are open count. Each region closes its own, and the caller may close more.
    """
    # Of equal rows the oldest come first, so that a common row never looks new.
    by_age = np.argsort(-ages, kind="stable")
    neighbours = by_age[nearest_neighbours(points[tried], points[by_age], _NEIGHBOURS)[0]]
    masks, needed = [ages < span for span in spans(ages)], _THRESHOLD + np.log(len(tried))
    scores = np.array([_best(mask[neighbours], mask.mean())[0] for mask in masks])
    best, least = scores.max(axis=0), needed - _GAIN_BY_MOVING
    for row in np.argsort(-best, kind="stable")[: np.count_nonzero(best >= least)]:
        is_recent, near = masks[scores[:, row].argmax()], neighbours[row][is_open[neighbours[row]]]
        if not len(near) or _best(is_recent[near], is_recent.mean())[0] < least:
            continue
        first = near[is_recent[near]][:_FEWEST_ROWS]
        ball, score = _grown(points, by_age[is_open[by_age]], Ball(first, is_recent))
        if score >= needed and len(ball.recent) >= _FEWEST_ROWS:
            is_open[ball.members] = False
            yield ball._replace(margin=score - needed)


def _grown(points: np.ndarray, rows: np.ndarray, ball: Ball) -> tuple[Ball, float]:
    """Moves the ball to the mean of its recent rows and chooses its radius again, a few times."""
    for _ in range(_MOVES):
        own = ball.recent
        distances = distances_from(points[own].mean(axis=0), points)
        # Each of those is measured from the mean of the others, or any few rows would look close.
        distances[own] *= len(own) / max(1, len(own) - 1)
        median = np.median(distances[own])
        reach = reach_of(median, np.median(np.abs(distances[own] - median)), len(own))
        near = rows[distances[rows] <= reach]
        near = near[np.argsort(distances[near], kind="stable")]
        score, size = _best(ball.is_recent[near], ball.is_recent.mean())
        if not score:
            break
        ball = ball._replace(members=near[:size])
    return ball, score


def _best(is_recent: np.ndarray, share: float) -> tuple[Any, Any]:
    """Of rows in order of distance: the most evidence that any first few give, and how many."""
    recent, rows = np.cumsum(is_recent, axis=-1), 1 + np.arange(is_recent.shape[-1])
    is_new = recent * (1 - share) >= _LEAST_RISE * share * (rows - recent)
    scores = np.zeros(recent.shape)
    scores[is_new] = evidence(recent[is_new], np.broadcast_to(rows, recent.shape)[is_new], share)
    return scores.max(axis=-1), 1 + scores.argmax(axis=-1)
