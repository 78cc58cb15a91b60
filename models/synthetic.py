"""The papers' synthetic data, with its true labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from subflock.models.block import MAX_WIDTH
from subflock.models.errors import InputError, require_whole
from subflock.models.model import NOISE

_CENTER_SPREAD = 3.0  # The centres' standard deviation. More makes the clusters easier to separate.
_NOISE_SPREADS = 3  # Noise reaches this many of those from the origin, to surround most centres.
_INTERVAL_WIDTHS = (0.1, 0.3)  # The narrowest and widest interval, as shares of a column's range.


def draw_labels(
    rows: int, shares: np.ndarray, noise: float, rng: np.random.Generator
) -> np.ndarray:
    if not 0 <= noise <= 1:
        raise InputError(f"noise is a share from 0 to 1, not {noise}")
    return rng.choice(len(shares) + 1, rows, p=[noise, *shares * (1 - noise) / shares.sum()]) - 1


@dataclass(frozen=True)
class GaussianClusters:
    """Round clusters of unit variance around random centres, which may drift in straight lines."""

    centers: np.ndarray
    headings: np.ndarray  # Each is one cluster radius long.

    @classmethod
    def random(cls, clusters: int, dimensions: int, rng: np.random.Generator) -> "GaussianClusters":
        require_whole("clusters", clusters, 1, 20_000)
        require_whole("dimensions", dimensions, 1, MAX_WIDTH)
        centers = rng.standard_normal((clusters, dimensions)) * _CENTER_SPREAD
        return cls(centers, rng.standard_normal((clusters, dimensions)))

    def draw(
        self, rows: int, noise: float, rng: np.random.Generator, moved: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`moved` says, for each row, how many radii its cluster has drifted by then."""
        labels = draw_labels(rows, np.ones(len(self.centers)), noise, rng)
        values = self.centers[labels] + rng.standard_normal((rows, self.centers.shape[1]))
        if moved is not None:
            values += moved[:, None] * self.headings[labels]
        scattered = labels == NOISE
        uniform = rng.uniform(-_NOISE_SPREADS, _NOISE_SPREADS, values[scattered].shape)
        values[scattered] = uniform * _CENTER_SPREAD
        return values.astype(np.float32), labels


@dataclass(frozen=True)
class SubspaceClusters:
    """The P3C+ paper's data (7.1): boxes of 2 to 10 columns in the unit cube, two of which overlap.

    `low` and `high` are 0 and 1 where a column is irrelevant. The paper's "Gaussian with sigma = 1"
    is ambiguous, so `sigma` is a choice, as a share of the interval's width: 0.25, or 4 for flat.
    """

    low: np.ndarray
    high: np.ndarray
    shares: np.ndarray
    sigma: float = 0.25

    @classmethod
    def random(
        cls,
        clusters: int,
        dimensions: int,
        rng: np.random.Generator,
        sigma: float = 0.25,
        relevant: tuple[int, int] = (2, 10),
    ) -> "SubspaceClusters":
        require_whole("clusters", clusters, 1, 1000)
        require_whole("dimensions", dimensions, 2, MAX_WIDTH)
        low, high = np.zeros((clusters, dimensions)), np.ones((clusters, dimensions))
        shared = rng.integers(dimensions)
        for cluster in range(clusters):
            order = rng.permutation(dimensions)
            order = np.r_[shared, order[order != shared]] if cluster < 2 else order
            columns = order[: rng.integers(relevant[0], relevant[1] + 1)]
            widths = rng.uniform(*_INTERVAL_WIDTHS, len(columns))
            starts = rng.uniform(0, 1 - widths)
            if cluster == 1:
                middle = rng.uniform(low[0, shared], high[0, shared])  # Inside the first cluster.
                starts[0] = np.clip(middle - widths[0] / 2, 0, 1 - widths[0])
            low[cluster, columns], high[cluster, columns] = starts, starts + widths
        return cls(low, high, np.ones(clusters), sigma)

    @property
    def subspaces(self) -> list[list[int]]:
        return [np.flatnonzero(widths < 1).tolist() for widths in self.high - self.low]

    def draw(
        self, rows: int, noise: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        labels = draw_labels(rows, self.shares, noise, rng)
        values = rng.random((rows, self.low.shape[1]), np.float32)
        tail = ndtr(-0.5 / self.sigma)
        for cluster, columns in enumerate(self.subspaces):
            cells = np.ix_(labels == cluster, columns)
            within = 0.5 + self.sigma * ndtri(tail + values[cells] * (1 - 2 * tail))
            widths = (self.high - self.low)[cluster, columns]
            values[cells] = self.low[cluster, columns] + within * widths
        return values, labels

    def oracle(self, values: np.ndarray, noise: float) -> np.ndarray:
        """The most probable labels under the true model: the best that any method can do."""
        tail = ndtr(-0.5 / self.sigma)
        odds = [np.full(len(values), noise)]
        for cluster, columns in enumerate(self.subspaces):
            widths = (self.high - self.low)[cluster, columns]
            offsets = (values[:, columns] - self.low[cluster, columns]) / widths - 0.5
            peak = 1 / (widths * self.sigma * np.sqrt(2 * np.pi) * (1 - 2 * tail))
            inside = np.abs(offsets) <= 0.50001  # Allows for the values' rounding to float32.
            density = peak * np.exp(-0.5 * (offsets / self.sigma) ** 2) * inside
            prior = (1 - noise) * self.shares[cluster] / self.shares.sum()
            odds.append(prior * density.prod(axis=1))
        return np.argmax(odds, axis=0) - 1
