"""How each variant's model decides a row's cluster. All work in the input's own units."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subflock.models.kernels.threads import serial_blas
from subflock.models.model import NOISE
from subflock.models.p3c.adaptive.binning import bin_codes
from subflock.models.p3c.adaptive.mixture import Odds


@dataclass(frozen=True, eq=False)
class Classifier(ABC):
    """Every field is an array."""

    columns: np.ndarray  # The table's columns that it reads.

    @abstractmethod
    def classify(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cluster or -1, and a score from 0 to 1 for that answer."""


@dataclass(frozen=True, eq=False)
class Histogrammed(Classifier):
    """The adaptive variant's. The score is the answer's probability, and a gap says nothing."""

    edges: np.ndarray
    prior: np.ndarray
    owners: np.ndarray
    places: np.ndarray  # Each table's place in `columns`.
    tables: np.ndarray

    def classify(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        odds = Odds(self.prior, self.owners, self.places, self.tables)
        components, chances = odds.classify(bin_codes(rows, self.columns, self.edges))
        return components - 1, chances


@dataclass(frozen=True, eq=False)
class Boxes(Classifier):
    """The light variant's cluster cores. A row in several goes to the first, and scores less."""

    low: np.ndarray
    high: np.ndarray

    def holding(self, rows: np.ndarray) -> np.ndarray:
        """Whether each box holds each row. A gap is in no interval."""
        held = np.ones((len(self.low), len(rows)), np.bool_)
        for box, place in np.argwhere((self.low > -np.inf) | (self.high < np.inf)):
            values = rows[:, self.columns[place]]
            held[box] &= (values >= self.low[box, place]) & (values <= self.high[box, place])
        return held.T

    def classify(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        held = np.c_[self.holding(rows), np.ones(len(rows), np.bool_)]
        first = held.argmax(axis=1)
        scores = 1 / np.maximum(1, held.sum(axis=1) - 1)
        return np.where(first == len(self.low), NOISE, first), scores


@dataclass(frozen=True, eq=False)
class Gaussians(Classifier):
    """EM picks a row's cluster, and its distance under a second Gaussian may make it an outlier."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    outlier_means: np.ndarray
    outlier_covariances: np.ndarray
    cutoffs: np.ndarray  # Squared Mahalanobis distances.

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The relevant columns, with the overall mean in the gaps."""
        points = rows[:, self.columns].astype(np.float64)
        gaps = np.isnan(points)
        return np.where(gaps, self.weights @ self.means, points) if gaps.any() else points

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Each point's squared Mahalanobis distance from each Gaussian."""
        pairs = zip(self.means, self._whiteners[0], strict=True)
        return np.column_stack([_mahalanobis(points, *pair) for pair in pairs])

    def memberships(self, points: np.ndarray) -> np.ndarray:
        volumes = np.log(np.diagonal(self._whiteners[0], axis1=1, axis2=2)).sum(axis=1)
        odds = np.log(np.maximum(self.weights, 1e-300)) + volumes - self.distances(points) / 2
        odds = np.exp(np.maximum(odds - odds.max(axis=1, keepdims=True), -50))
        return odds / odds.sum(axis=1, keepdims=True)

    def outlier_distances(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        distances = np.empty(len(points))
        for cluster, pair in enumerate(zip(self.outlier_means, self._whiteners[1], strict=True)):
            distances[labels == cluster] = _mahalanobis(points[labels == cluster], *pair)
        return distances

    def classify(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = self.points(rows)
        memberships = self.memberships(points)
        labels = memberships.argmax(axis=1)
        outlying = self.outlier_distances(points, labels) > self.cutoffs[labels]
        return np.where(outlying, NOISE, labels), np.where(outlying, 1.0, memberships.max(axis=1))

    @cached_property
    def _whiteners(self) -> list[np.ndarray]:
        with serial_blas():
            return [
                np.linalg.inv(np.linalg.cholesky(part))
                for part in (self.covariances, self.outlier_covariances)
            ]


def _mahalanobis(points: np.ndarray, mean: np.ndarray, whitener: np.ndarray) -> np.ndarray:
    with serial_blas():
        whitened = (points - mean) @ whitener.T
    return np.einsum("ij,ij->i", whitened, whitened)
