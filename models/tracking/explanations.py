"""The changes that make a region look new, and are no birth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.discovery.groups import Group, distances_from, is_background
from subflock.models.tracking.change import Ball
from subflock.models.tracking.regrouping import Regrouping

_AROUND_RADII = 3.0  # Even noise has several times a ball's rows within so many of its radii.
_FRONT_RADII = 0.7  # The front of a drifting cluster is no further from its centre.
# A region is part of a surge if it has not risen the first times as much as the rest of its cluster,
# or if that rest is larger and has risen the second times.
_LEAST_CONTRAST, _SURGE = 2.0, 3.0
_INSIDE_RADII, _MARGIN_INSIDE = 1.15, 3.0  # Rows this near to a centre need so much more evidence.
_COPIES_RADIUS = 0.2  # Rows within this share of their cluster's radius are copies of one.
_LEAST_OPPOSITE = 0.35  # Under a half, since the region was chosen for having many rows.


@dataclass
class Region:
    """A `ball` among these `rows` of the `groups`. All the `points` and `centers` are normalized."""

    groups: Regrouping
    points: np.ndarray
    centers: np.ndarray
    rows: np.ndarray
    ball: Ball

    def is_explained(self) -> bool:
        if self._is_mostly(NOISE) and self._is_scatter():
            return True
        if not len(self.centers) or self._nearest not in self.groups.labels[: self.groups.current]:
            return False
        if self._is_mostly(self._nearest):
            is_copies = self._group.radius <= _COPIES_RADIUS * self._radius
            if is_copies or self._is_chance() or self._is_drift() or self._is_surge():
                return True
        return self._is_mirrored()

    @cached_property
    def _group(self) -> Group:
        return Group.of(self.points, self.rows[self.ball.recent])

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.groups.labels[self.rows]

    @cached_property
    def _nearest(self) -> int:
        return int(distances_from(self._group.center, self.centers).argmin())

    @property
    def _radius(self) -> float:
        return float(self.groups.tracks.radii[self._nearest] * self.groups.metric.scale)

    def _is_mostly(self, label: int) -> bool:
        return bool(np.mean(self._labels[self.ball.recent] == label) >= 0.5)

    def _is_scatter(self) -> bool:
        """A patch of noise has more recent noise all around it, or is far wider than a cluster."""
        group, tracks = self._group, self.groups.tracks
        if self.groups.is_usual[group.members].any():
            return False
        noise = self.points[self.rows[self.ball.is_recent & (self._labels == NOISE)]]
        around = np.sum(distances_from(group.center, noise) <= _AROUND_RADII * group.radius)
        radii = tracks.radii * self.groups.metric.scale
        return bool(around > 2 * len(group.members)) or is_background(
            group, self.centers, radii, tracks.masses
        )

    def _is_chance(self) -> bool:
        """A cluster's own rows have the most chances to clump, and a false birth would halve it."""
        distances = distances_from(self.centers[self._nearest], self.points[self._group.members])
        is_inside = np.median(distances) < _INSIDE_RADII * self._radius
        return bool(is_inside and self.ball.margin < _MARGIN_INSIDE)

    def _is_drift(self) -> bool:
        """A cluster that has only shifted has no more rows than usual."""
        group, rates = self._group, self.groups.tracks.rates
        recent = self._labels[self.ball.is_recent & (self._labels != NOISE)]
        usual = len(recent) * rates[self._nearest] / max(1, rates.sum())
        distance = np.linalg.norm(group.center - self.centers[self._nearest])
        is_front = distance < _FRONT_RADII * self._radius
        return bool(is_front and np.sum(recent == self._nearest) - usual < len(group.members) / 2)

    def _is_surge(self) -> bool:
        """A cluster that has surged, or is itself new, has many recent rows in every part."""
        is_recent, members = self.ball.is_recent, self.ball.members
        rest = is_recent[np.setdiff1d(np.flatnonzero(self._labels == self._nearest), members)]
        if _odds(is_recent[members]) < _LEAST_CONTRAST * _odds(rest):
            return True
        is_larger = rest.sum() > 2 * len(self._group.members)
        return bool(is_larger and _odds(rest) > _SURGE * _odds(is_recent))

    def _is_mirrored(self) -> bool:
        """A cluster that widens, narrows or splits has as great an excess on its opposite side."""
        (members, center, _), is_recent = self._group, self.ball.is_recent
        reach = distances_from(center, self.points[members]).max() / (1 - 1 / len(members))
        opposite = 2 * self.centers[self._nearest] - center
        there = is_recent[distances_from(opposite, self.points)[self.rows] <= reach]
        excess = (there.sum() - is_recent.mean() * len(there)) / (1 - is_recent.mean())
        return bool(excess >= _LEAST_OPPOSITE * len(members))


def _odds(is_recent: np.ndarray) -> float:
    return float((is_recent.sum() + 0.5) / ((~is_recent).sum() + 1))
