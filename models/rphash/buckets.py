"""Step three of the adaptive variant: what is remembered of the rows that were hashed."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from subflock.models.kernels.compiling import frozen, kernel
from subflock.models.kernels.groups import group_by, group_means
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.panels import prefetch
from subflock.models.kernels.threads import in_parallel
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.metric import Metric


@dataclass
class Buckets:
    """Each bucket's exact mean, weight and row count."""

    means: np.ndarray
    weights: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls, width: int) -> "Buckets":
        return cls(np.empty((0, width)), np.empty(0), np.empty(0))

    @classmethod
    def of(cls, members: Candidates, bucket_of: np.ndarray, count: int) -> "Buckets":
        means, weights = group_means(members.points, members.weights, bucket_of, count)
        return cls(means, weights, np.bincount(bucket_of, members.counts, count))

    def __len__(self) -> int:
        return len(self.means)

    def contents(self) -> Candidates:
        return Candidates(self.means, self.weights, self.counts)

    def absorb(self, rows: Candidates, bucket_of: np.ndarray, limits: "Limits") -> np.ndarray:
        """Adds the rows that are within their bucket's limits, and says which those are."""
        near = np.ones(len(rows), np.bool_)
        precision = np.result_type(rows.points, limits.anchors)
        incoming = (frozen(rows.points), frozen(rows.weights), frozen(rows.counts))
        bounds = (
            limits.anchors,
            limits.normalization.like(np.empty(0, precision))[1],
            limits.reach,
        )
        state = (self.means, self.weights, self.counts)
        arguments = (*incoming, *group_by(bucket_of, len(self)), *bounds, *state, near)
        in_parallel(_absorb_rows, len(rows), 32 * rows.points.shape[1] + 256, *arguments)
        return near


class Limits(NamedTuple):
    """A bucket takes rows whose squared distance from its anchor, in the normalization, is within reach."""

    anchors: np.ndarray
    normalization: Normalization
    reach: float


@kernel
def _absorb_rows(
    start: int,
    stop: int,
    rows: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    anchors: np.ndarray,
    scale: np.ndarray,
    reach: float,
    means: np.ndarray,
    bucket_weights: np.ndarray,
    bucket_counts: np.ndarray,
    near: np.ndarray,
) -> None:
    width = rows.shape[1]
    lead = 2 + 512 // width  # How many rows ahead to fetch.
    # A bucket's rows come together, so its anchor and its mean stay in the fastest cache.
    for bucket in range(len(means)):
        if not start <= starts[bucket] < min(stop, starts[bucket + 1]):
            continue
        weight, count = bucket_weights[bucket], bucket_counts[bucket]
        for place in range(starts[bucket], starts[bucket + 1]):
            row, upcoming = np.uint64(order[place]), order[min(place + lead, len(order) - 1)]
            distance = scale.dtype.type(0)
            for column in range(width):
                distance += ((rows[row, column] - anchors[bucket, column]) * scale[column]) ** 2
            for column in range(0, min(width, 1024), 16):
                prefetch(rows, upcoming * width + column)
            if distance <= reach:
                weight, count = weight + weights[row], count + counts[row]
                share = weights[row] / weight
                for column in range(width):
                    means[bucket, column] += share * (rows[row, column] - means[bucket, column])
            else:
                # Only then, since threads that write side by side stall each other.
                near[row] = False
        bucket_weights[bucket], bucket_counts[bucket] = weight, count


class BucketSample:
    """A priority sample (Duffield, Lund and Thorup, 2007) of rows, each with its bucket.

    Means say where buckets are; the sample says how their rows spread around them.
    """

    def __init__(self, capacity: int, width: int) -> None:
        self.capacity = capacity
        self.rows = np.empty((0, width), np.float32)
        self.weights = np.empty(0)
        self.priorities = np.empty(0)
        self.buckets = np.empty(0, np.int64)
        self.ids = np.empty(0, object)
        self.texts: np.ndarray | None = None

    def contents(self) -> Candidates:
        return replace(Candidates.of_rows(self.rows, self.weights, self.ids), texts=self.texts)

    def shrink(self, capacity: int) -> None:
        self.capacity = min(self.capacity, capacity)
        if len(self.rows) > self.capacity:
            kept = np.argsort(self.priorities, kind="stable")[: self.capacity]
            for name in ("rows", "weights", "priorities", "buckets", "ids"):
                setattr(self, name, getattr(self, name)[kept])
            self.texts = None if self.texts is None else self.texts[kept]

    def offer(self, offered: Candidates, priorities: np.ndarray, buckets: np.ndarray) -> None:
        """Keeps the rows of lowest priority, old and new. An infinite one never enters."""
        kept, rows = len(self.rows), offered.points
        entering = np.flatnonzero(
            priorities < (self.priorities.max() if kept == self.capacity else np.inf)
        )
        if not len(entering):
            return
        everyone = np.concatenate([self.priorities, priorities[entering]])
        size = min(self.capacity, len(everyone))
        stays = everyone <= np.partition(everyone, size - 1)[size - 1]
        stays[np.flatnonzero(stays)[size:]] = False  # Ties.
        entering = entering[stays[kept:]]
        slots = np.concatenate([np.flatnonzero(~stays[:kept]), np.arange(kept, size)])
        if size > kept or not np.can_cast(rows.dtype, self.rows.dtype):
            self.rows = _grown(self.rows, size, rows.dtype)
            self.weights, self.priorities, self.buckets, self.ids = (
                _grown(old, size, old.dtype)
                for old in (self.weights, self.priorities, self.buckets, self.ids)
            )
        in_parallel(
            _copy_rows, len(slots), 64 * rows.shape[1], frozen(rows), entering, self.rows, slots
        )
        self.weights[slots] = offered.weights[entering]
        self.priorities[slots], self.buckets[slots] = priorities[entering], buckets[entering]
        self.ids[slots] = None if offered.ids is None else offered.ids[entering]
        if self.texts is not None or offered.texts is not None:
            self.texts = _grown(
                self.ids[:0] if self.texts is None else self.texts, size, np.dtype(object)
            )
            self.texts[slots] = None if offered.texts is None else offered.texts[entering]

    def spread_over(self, buckets: Buckets, others: list[Candidates], metric: Metric) -> Candidates:
        """The sample, shifted and weighted to give each bucket its exact mean and weight.

        Then come the means of the buckets that it missed, and the `others`.
        """
        order = np.argsort(self.priorities, kind="stable")  # Slots depend on batch sizes.
        represented = np.maximum(self.weights, 1 / self.priorities.max())
        means, totals = group_means(self.rows, represented, self.buckets, len(buckets))
        homes = self.buckets[order]
        share = represented[order] / totals[homes]
        missed = buckets.contents()[totals == 0]
        missed = replace(missed, moved=np.where(missed.counts > 1, np.nan, 0))
        rest = Candidates.join([missed, *others])
        precision = np.result_type(self.rows, *(other.points for other in others))
        points = np.empty((len(order) + len(rest), self.rows.shape[1]), precision)
        points[len(order) :] = rest.points
        in_parallel(
            _shift_rows,
            len(order),
            64 * points.shape[1],
            self.rows,
            order,
            homes,
            means,
            buckets.means,
            points,
        )
        shifted = Candidates(
            points[: len(order), :0],
            share * buckets.weights[homes],
            share * buckets.counts[homes],
            self.ids[order],
            metric.distances(means, buckets.means)[homes] ** 2,
            texts=None if self.texts is None else self.texts[order],
        )
        both = Candidates.join([shifted, replace(rest, points=rest.points[:, :0])])
        alone = len(buckets) + np.arange(len(rest))
        return replace(
            both, points=points, homes=np.unique(np.r_[homes, alone], return_inverse=True)[1]
        )


def _grown(array: np.ndarray, size: int, dtype: np.dtype) -> np.ndarray:
    grown = np.empty((size, *array.shape[1:]), np.result_type(array, dtype))
    grown[: len(array)] = array
    return grown


@kernel
def _copy_rows(
    start: int,
    stop: int,
    source: np.ndarray,
    rows: np.ndarray,
    target: np.ndarray,
    slots: np.ndarray,
) -> None:
    for index in range(start, stop):
        row, slot = source[rows[index]], target[slots[index]]
        for column in range(len(row)):
            slot[column] = row[column]


@kernel
def _shift_rows(
    start: int,
    stop: int,
    rows: np.ndarray,
    order: np.ndarray,
    homes: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    out: np.ndarray,
) -> None:
    for index in range(start, stop):
        row, old, new = rows[order[index]], before[homes[index]], after[homes[index]]
        for column in range(len(row)):
            out[index, column] = row[column] + (new[column] - old[column])
