"""EM in the relevant columns (5.4), then outlier detection (5.5).

The paper takes two jobs for each estimate, means and then covariances. Centred moments merge, so
one pass does here.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from subflock.models.block import Block
from subflock.models.p3c.classifiers import Boxes, Gaussians
from subflock.models.p3c.published.context import PublishedStep
from subflock.models.p3c.published.inspection import InspectionStep
from subflock.models.p3c.settings import ALPHA_OUTLIER
from subflock.models.steps import Step
from subflock.models.summaries.moments import Moments
from subflock.models.summaries.supports import Interval

MAX_EM_PASSES = 8
_SETTLED = 2e-3  # In shares of the rows, and of each column's range.
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class _MomentsStep(PublishedStep[Moments]):
    summary_type = Moments

    cores: list[list[Interval]]
    boxes: Boxes

    @abstractmethod
    def _memberships(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray: ...

    def empty(self, width: int) -> Moments:
        return Moments.empty(len(self.cores), len(self.boxes.columns), scatter_axes=2)

    def add(self, summary: Moments, block: Block) -> None:
        middles = (self.context.low + self.context.high)[self.boxes.columns] / 2
        for start in range(0, len(block), _ROWS_AT_ONCE):
            rows = block.values[start : start + _ROWS_AT_ONCE]
            points = rows[:, self.boxes.columns].astype(np.float64)
            points = np.where(np.isnan(points), middles, points)
            summary.merge(Moments.of_mixture(points, self._memberships(rows, points)))

    @property
    def _ranges(self) -> np.ndarray:
        return (self.context.high - self.context.low)[self.boxes.columns]

    def _distances(self, points: np.ndarray, centers: np.ndarray) -> np.ndarray:
        return np.linalg.norm((points - centers) / self._ranges, axis=1)

    def _gaussians(self, moments: Moments) -> Gaussians:
        # The ridge keeps repeated columns, and clusters with fewer rows than columns, finite.
        covariances = moments.covariances() + np.diag(1e-8 * self._ranges**2)
        cutoffs = np.full(len(self.cores), chdtri(len(self._ranges), ALPHA_OUTLIER))
        pair = (moments.means, covariances)
        return Gaussians(
            self.boxes.columns, moments.weights / moments.weights.sum(), *pair, *pair, cutoffs
        )


class CoreMomentsStep(_MomentsStep):
    """First start: each core's own rows."""

    def _memberships(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.boxes.holding(rows).astype(np.float64)

    def advance(self, summary: Moments, columns: tuple[str, ...], rows: int) -> Step[Any]:
        return _AdoptionStep(self.context, self.cores, self.boxes, self._gaussians(summary))


@dataclass(frozen=True)
class _AdoptionStep(_MomentsStep):
    """Second start: rows in no core join the nearest, and a row in several is shared out."""

    mixture: Gaussians

    def _memberships(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        held = self.boxes.holding(rows)
        strays = np.flatnonzero(~held.any(axis=1))
        held[strays, self.mixture.distances(points[strays]).argmin(axis=1)] = True
        return held / held.sum(axis=1, keepdims=True)

    def advance(self, summary: Moments, columns: tuple[str, ...], rows: int) -> Step[Any]:
        return _EMStep(
            self.context, self.cores, self.boxes, self._gaussians(summary), MAX_EM_PASSES
        )


@dataclass(frozen=True)
class _EMStep(_MomentsStep):
    mixture: Gaussians
    passes_left: int

    def _memberships(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.mixture.memberships(points)

    def advance(self, summary: Moments, columns: tuple[str, ...], rows: int) -> Step[Any]:
        mixture = self._gaussians(summary)
        moves = (
            mixture.weights - self.mixture.weights,
            (mixture.means - self.mixture.means) / self._ranges,
        )
        if self.passes_left > 1 and max(np.abs(move).max() for move in moves) > _SETTLED:
            return replace(self, mixture=mixture, passes_left=self.passes_left - 1)
        if self.context.variant != "mvb":
            return InspectionStep(self.context, self.cores, mixture)
        # The paper's median of each split's medians would depend on the splits; the sample does not.
        points = mixture.points(self.context.sample)
        labels = mixture.memberships(points).argmax(axis=1)
        centers, radii = mixture.means.copy(), np.full(len(self.cores), np.inf)
        for cluster in np.unique(labels):
            members = points[labels == cluster]
            centers[cluster] = np.median(members, axis=0)
            radii[cluster] = np.median(self._distances(members, centers[cluster]))
        return _BallStep(self.context, self.cores, self.boxes, mixture, centers, radii)


@dataclass(frozen=True)
class _BallStep(_MomentsStep):
    """The moments of the minimum volume ball, which holds half of each cluster (4.2.2)."""

    mixture: Gaussians
    centers: np.ndarray
    radii: np.ndarray

    def _memberships(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        labels = self.mixture.memberships(points).argmax(axis=1)
        inside = self._distances(points, self.centers[labels]) <= self.radii[labels]
        return np.eye(len(self.cores))[labels] * inside[:, None]

    def advance(self, summary: Moments, columns: tuple[str, ...], rows: int) -> Step[Any]:
        ball = self._gaussians(summary)
        mixture = replace(
            self.mixture, outlier_means=ball.means, outlier_covariances=ball.covariances
        )
        # Half a cluster is tighter than the whole. Unlike the paper, scale distances back to the
        # chi-square's median, or a tenth of a clean cluster would be called outliers.
        points = mixture.points(self.context.sample)
        labels = mixture.memberships(points).argmax(axis=1)
        distances, cutoffs = mixture.outlier_distances(points, labels), mixture.cutoffs.copy()
        median = chdtri(points.shape[1], 0.5)
        for cluster in np.unique(labels):
            cutoffs[cluster] *= np.median(distances[labels == cluster]) / median
        return InspectionStep(self.context, self.cores, replace(mixture, cutoffs=cutoffs))
