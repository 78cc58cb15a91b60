"""The adaptive variant's summary of any number of rows, in bounded space.

Rows are hashed into buckets. A row that is far from its bucket, as every row is before the first
index, waits instead. When enough are waiting, a new index is made for them and the old buckets, which
move whole. So no row is dropped, and the hash keeps up with sorted or drifting input.

Sparse rows are only sampled: a bucket's mean would be dense, and far larger than its rows.
"""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from subflock.models.block import Block
from subflock.models.errors import InputError
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.panels import aligned
from subflock.models.kernels.rows import squared_lengths
from subflock.models.rphash.anchors import AnchorIndex, build_index
from subflock.models.rphash.buckets import Buckets, BucketSample, Limits
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.metric import Metric
from subflock.models.rphash.reservoir import SparseReservoir
from subflock.models.summaries.moments import Moments

# Whether to choose new anchors is decided after each stretch of rows. They double, up to this size.
_STRETCH_BYTES = 32 << 20
_ROWS_THAT_SET_THE_REACH = 512
# Centres are dense even if the rows are sparse. This many values take a gigabyte.
_MOST_CENTER_VALUES = 1 << 27


class AdaptiveSketch:
    """The result depends on the rows and their order, but only in rounding on batch sizes."""

    def __init__(self, n_clusters: int, width: int, seed: int, *, scaled: bool = False) -> None:
        self.dimensions = 32 if n_clusters <= 32 else 64
        self.n_buckets = max(128, min(16 * n_clusters, 6 * n_clusters + 2000))
        self.stretch = 1 << int(np.clip(np.log2(_STRETCH_BYTES / (4 * width)), 8, 16))
        self.n_clusters, self.width, self.seed = n_clusters, width, seed
        self.rng = np.random.default_rng(seed)
        self.rows_seen = 0
        self.waiting: list[Candidates] = []
        self.sample = BucketSample(max(2048, min(80 * n_clusters, 20 * n_clusters + 6144)), width)
        self.buckets = Buckets.empty(width)
        self.index: AnchorIndex | None = None
        self.limits = Limits(self.buckets.means, Normalization.identity(width), 0.0)
        self.moments = Moments.empty(1, width, scatter_axes=1) if scaled else None
        self.sparse: SparseReservoir | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy does without the anchors, which are as large as the buckets and can be chosen again."""
        return vars(self) | {"index": None, "limits": self.limits._replace(anchors=np.empty(0))}

    @property
    def units(self) -> np.ndarray | None:
        return self.moments.units() if self.moments else None

    @property
    def has_weight(self) -> bool:
        return self.rows_seen > 0

    @property
    def nbytes(self) -> int:
        held = [self.sample.contents(), *self.waiting]
        sparse = self.sparse.nbytes if self.sparse else 0
        return self.buckets.means.nbytes + sum(len(rows) * rows.row_bytes for rows in held) + sparse

    def add(self, rows: Candidates) -> None:
        """A row that is not finite is an error, which leaves a sketch that had rows as it was."""
        if len(self.buckets) and not self.index:  # It was copied or stored.
            self.rng = np.random.default_rng([self.seed, self.rows_seen])
            self._reindex()
        is_first_look = True
        while len(rows):
            index, left = self.index, self._rows_left_in_stretch()
            # Hashing finds bad values for free, so the first look covers every row before any is added.
            ahead = rows if is_first_look and self.rows_seen else rows[:left]
            bucket_of, is_first_look = self._hashed(ahead), False
            while len(bucket_of) and self.index is index:
                left = self._rows_left_in_stretch()
                self._add_stretch(rows[:left], bucket_of[:left])
                if len(rows) >= left and self._crowded():
                    self._reindex()
                rows, bucket_of = rows[left:], bucket_of[left:]

    def add_sparse(self, rows: Candidates) -> None:
        """Takes sparse rows, which must be finite."""
        if self.n_clusters * self.width > _MOST_CENTER_VALUES:
            raise InputError(
                f"{self.n_clusters:,} centres of {self.width:,} columns are too large; ask for at "
                f"most {_MOST_CENTER_VALUES // self.width:,} clusters, or use fewer columns"
            )
        if len(rows):
            self._sparse_sample().add(rows)
            self._count(rows)

    def merge(self, other: Self) -> None:
        if (self.width, bool(self.moments)) != (other.width, bool(other.moments)):
            raise ValueError("sketches merge only with the same settings and width")
        if not self.rows_seen:
            vars(self).update(deepcopy(vars(other)))
            return
        self.rows_seen += other.rows_seen
        if self.moments and other.moments:
            self.moments.merge(other.moments)
        if other.sparse:
            self._sparse_sample().merge(other.sparse)
        for rows in other.waiting:
            self._absorb_or_hold(rows, self._hashed(rows))
        if len(other.buckets):
            theirs = other.sample
            self.sample.offer(
                theirs.contents(), theirs.priorities, theirs.buckets + len(self.buckets)
            )
            self._reindex(other.buckets.contents())
        elif self._crowded():
            self._reindex()

    def shrink(self, max_bytes: int) -> None:
        """Has fewer buckets and a smaller sample from now on, if it has passed this size."""
        if self.nbytes <= max_bytes:
            return
        if self.sparse:
            if not (self.waiting or len(self.buckets)):
                self.sparse.shrink(max_bytes)
                return
            self.sparse.shrink(max_bytes := max_bytes // 2)
        # A third is for buckets, and a quarter is left for the rows that will wait.
        affordable = max(2 * self.n_clusters, max_bytes // 3 // (8 * self.width))
        self.n_buckets = min(self.n_buckets, affordable)
        rest = max_bytes * 3 // 4 - 8 * self.width * self.n_buckets
        rows = self.waiting[-1] if self.waiting else self.sample.contents()
        self.sample.shrink(max(self.n_clusters, rest // rows.row_bytes))
        if self.waiting or len(self.buckets) > self.n_buckets:
            self._reindex()

    def candidates(self) -> Candidates:
        """Points with the same total weight, row count and mean as all the rows.

        For sparse rows these are estimates, once there are more than the sample holds.
        """
        if self.sparse:
            return Candidates.join([self.sparse.candidates(), self._dense_candidates()]).distinct()
        return self._dense_candidates()

    def _sparse_sample(self) -> SparseReservoir:
        self.sparse = self.sparse or SparseReservoir(self.n_clusters, self.width, self.seed)
        return self.sparse

    def _dense_candidates(self) -> Candidates:
        if len(self.buckets):
            metric = Metric.around(self.buckets.means, self.units, spherical=False)
            return self.sample.spread_over(self.buckets, self.waiting, metric)
        return Candidates.join(self.waiting or [self.buckets.contents()]).distinct()

    def _rows_left_in_stretch(self) -> int:
        length = min(self.stretch, max(2048, 1 << max(0, self.rows_seen.bit_length() - 1)))
        return length - self.rows_seen % length

    def _crowded(self) -> bool:
        return sum(map(len, self.waiting)) >= self.sample.capacity

    def _hashed(self, rows: Candidates) -> np.ndarray:
        bucket_of, odd = (
            self.index.hash(rows.points) if self.index else (np.zeros(len(rows), np.int64), True)
        )
        if odd:
            Block(rows.points).checked()
        return bucket_of

    def _add_stretch(self, rows: Candidates, bucket_of: np.ndarray) -> None:
        self._absorb_or_hold(rows, bucket_of)
        self._count(rows)

    def _count(self, rows: Candidates) -> None:
        self.rows_seen += len(rows)
        if self.moments:
            self.moments.merge(Moments.of_columns(rows.points, rows.weights))

    def _absorb_or_hold(self, rows: Candidates, bucket_of: np.ndarray) -> None:
        near = np.zeros(len(rows), np.bool_)
        if self.index:
            near = self.buckets.absorb(rows, bucket_of, self.limits)
            priorities = np.where(near, self.rng.random(len(rows)) / rows.weights, np.inf)
            self.sample.offer(rows, priorities, bucket_of)
        if not near.all():
            self.waiting.append(rows[np.flatnonzero(~near)])

    def _reindex(self, *foreign_buckets: Candidates) -> None:
        own_buckets = [self.buckets.contents()] if len(self.buckets) else []
        members = Candidates.join([*own_buckets, *foreign_buckets, *self.waiting])
        normalization = Normalization.around(members.points, self.units)
        sizes = (self.dimensions, self.n_buckets)
        self.index, bucket_of = build_index(
            members.points, members.weights, normalization, *sizes, self.rng
        )
        self.buckets = Buckets.of(members, bucket_of, self.index.buckets)
        self.sample.buckets = bucket_of[self.sample.buckets]
        if count := sum(map(len, self.waiting)):
            precision = np.result_type(*{part.points.dtype for part in self.waiting})
            rows = members[-count:]
            rows = replace(rows, points=rows.points.astype(precision, copy=False))
            self.sample.offer(rows, self.rng.random(count) / rows.weights, bucket_of[-count:])
        self.waiting = []
        anchors = aligned(self.buckets.means, self.sample.rows.dtype)
        self.limits = Limits(anchors, normalization, self._usual_reach(anchors, normalization))

    def _usual_reach(self, anchors: np.ndarray, normalization: Normalization) -> float:
        """A squared distance from its bucket's mean that few rows like those seen will pass."""
        some = np.argsort(self.sample.priorities)[:_ROWS_THAT_SET_THE_REACH]
        some = some[self.buckets.counts[self.sample.buckets[some]] > 1]
        buckets = self.sample.buckets[some]
        distances = squared_lengths(
            (self.sample.rows[some] - anchors[buckets]) * normalization.like(anchors)[1]
        )
        # A row pulls its own bucket's mean towards itself; a new row will not have.
        distances *= (1 - 1 / self.buckets.counts[buckets]) ** -2
        return 1.5 * float(np.quantile(distances, 0.95)) if len(some) else 0.0
