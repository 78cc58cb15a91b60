"""Steps two and three as published: spherical LSH, and a count-min sketch with candidates."""

from typing import Self

import numpy as np

from subflock.models.kernels.distances import project
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.threads import serial_blas
from subflock.models.rphash.buckets import Buckets
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.projection import achlioptas
from subflock.models.summaries.count_min import CountMinSketch

_DIMENSIONS = 32
_CODES = 3
# The heaviest buckets that are kept: enough that each cluster has many, even if it is small.
_FEWEST_BUCKETS, _BUCKETS_A_CLUSTER = 1024, 20


class SphericalHash:
    """Cross-polytope LSH (Terasawa and Tanaka, 2007) of an Achlioptas projection.

    A code is the signed axis nearest to the projected row after a random rotation. Everything
    follows from the seed, so workers agree on buckets without talking.
    """

    def __init__(self, width: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        with serial_blas():
            rotations = np.linalg.qr(rng.standard_normal((_CODES, _DIMENSIONS, _DIMENSIONS)))[0]
            self.basis = np.concatenate(
                [turn @ achlioptas(_DIMENSIONS, width, rng) for turn in rotations]
            )

    def __call__(self, rows: np.ndarray, normalization: Normalization) -> np.ndarray:
        turned = project(rows, normalization, self.basis).reshape(len(rows), _CODES, _DIMENSIONS)
        axes = np.abs(turned).argmax(axis=2, keepdims=True)
        codes = 2 * axes + (np.take_along_axis(turned, axes, axis=2) < 0)
        return codes[:, :, 0] @ (2 * _DIMENSIONS) ** np.arange(_CODES)


class HeavyBuckets(CountMinSketch):
    """A count-min sketch of bucket weights that also keeps the heaviest buckets' centroids.

    A centroid is the mean of the rows summed into it, which leaves out any from before the
    bucket was last evicted; the count-min estimate only decides which buckets stay.
    """

    def __init__(self, n_clusters: int, width: int, seed: int) -> None:
        self.n_clusters, self.width, self.seed = n_clusters, width, seed
        self.capacity = max(_FEWEST_BUCKETS, _BUCKETS_A_CLUSTER * n_clusters)
        super().__init__(epsilon=0.25 / self.capacity, seed=seed)
        self.keys = np.empty(0, np.int64)
        self.buckets = Buckets.empty(width)

    @property
    def has_weight(self) -> bool:
        return self.total > 0

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self.buckets.means.nbytes

    def add_rows(self, keys: np.ndarray, rows: Candidates) -> None:
        self.add(keys, rows.weights)
        self._keep_heaviest(keys, rows)

    def merge(self, other: Self) -> None:
        super().merge(other)
        self._keep_heaviest(other.keys, other.buckets.contents())

    def shrink(self, max_bytes: int) -> None:
        """Keeps fewer buckets from now on, if their centroids could pass this size."""
        affordable = max(2 * self.n_clusters, max_bytes // (8 * self.width))
        self.capacity = min(self.capacity, affordable)
        if len(self.keys) > self.capacity:
            self._keep_heaviest(self.keys[:0], self.candidates()[:0])

    def candidates(self) -> Candidates:
        return self.buckets.contents()

    def _keep_heaviest(self, keys: np.ndarray, rows: Candidates) -> None:
        known = np.union1d(self.keys, keys)
        kept = np.sort(known[np.argsort(-self.estimates(known), kind="stable")[: self.capacity]])
        old, new = np.isin(self.keys, kept), np.isin(keys, kept)
        members = Candidates.join([self.buckets.contents()[old], rows[new]])
        bucket_of = np.searchsorted(kept, np.concatenate([self.keys[old], keys[new]]))
        self.keys, self.buckets = kept, Buckets.of(members, bucket_of, len(kept))
