"""All that a pass found out, before any clustering."""

from collections.abc import Sequence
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
    """The candidates stand for `rows` rows, and for `usual_rows` that a baseline found usual."""

    settings: RPHashSettings
    candidates: Candidates
    units: np.ndarray | None
    columns: tuple[str, ...]
    rows: int
    usual_rows: int = 0
    usual: np.ndarray | None = None  # Which candidates stand for those.

    @classmethod
    def join(cls, parts: Sequence["Coreset"]) -> "Coreset":
        """In the units of the first."""
        usual_rows = sum(part.usual_rows for part in parts)
        return replace(
            parts[0],
            candidates=Candidates.join([part.candidates for part in parts]),
            rows=sum(part.rows for part in parts),
            usual_rows=usual_rows,
            usual=np.concatenate([part.is_usual for part in parts]) if usual_rows else None,
        )

    @cached_property
    def metric(self) -> Metric:
        spherical = self.settings.metric == "cosine"
        return Metric.around(self.candidates.points, self.units, spherical=spherical)

    @property
    def is_usual(self) -> np.ndarray:
        return np.zeros(len(self.candidates), np.bool_) if self.usual is None else self.usual

    def claiming(self, is_owned: np.ndarray) -> "Coreset":
        """With the usual rows that are in a cluster among its `rows`, and the others left uncounted."""
        if self.usual is None:
            return self
        counts = self.candidates.counts * (is_owned | ~self.usual)
        claimed = min(self.usual_rows, round(counts[self.usual].sum()))
        return replace(
            self,
            candidates=replace(self.candidates, counts=counts),
            rows=self.rows + claimed,
            usual_rows=self.usual_rows - claimed,
        )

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
        exact = shares * (self.rows / (shares.sum() or 1))
        whole = np.floor(exact).astype(np.int64)
        whole[np.argsort(whole - exact, kind="stable")[: self.rows - whole.sum()]] += 1
        return whole[1:]
