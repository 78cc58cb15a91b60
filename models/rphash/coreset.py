"""All that a pass found out, before any clustering."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subflock.models.block import as_dense
from subflock.models.kernels.sparse import is_sparse
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.metric import Metric
from subflock.models.rphash.settings import RPHashSettings


@dataclass(frozen=True)
class Coreset:
    """The candidates stand for `rows` rows."""

    settings: RPHashSettings
    candidates: Candidates
    units: np.ndarray | None
    columns: tuple[str, ...]
    rows: int

    @cached_property
    def metric(self) -> Metric:
        spherical = self.settings.metric == "cosine"
        return Metric.around(self.candidates.points, self.units, spherical=spherical)

    def dense(self) -> "Coreset":
        """With dense candidates, which tracking needs. Raises if they are sparse and too wide."""
        if not is_sparse(points := self.candidates.points):
            return self
        return replace(self, candidates=replace(self.candidates, points=as_dense(points)))

    def random(self, *salt: int) -> np.random.Generator:
        """Never the sequence of the bare seed, from which a user may have made the data itself."""
        return np.random.default_rng([self.settings.seed, 1, *salt])

    def sizes(self, labels: np.ndarray, count: int) -> np.ndarray:
        """The rows in each group: whole numbers that, with the noise, add up to all the rows."""
        shares = np.bincount(labels + 1, self.candidates.counts, count + 1)
        exact = shares * (self.rows / shares.sum())
        whole = np.floor(exact).astype(np.int64)
        whole[np.argsort(whole - exact, kind="stable")[: self.rows - whole.sum()]] += 1
        return whole[1:]
