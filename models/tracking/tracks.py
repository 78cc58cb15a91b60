"""What is remembered of each living cluster."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.model import RPHashModel
from subflock.models.stream.windowing import NEVER


@dataclass
class Tracks:
    """Each field has one item for each cluster."""

    ids: np.ndarray
    centers: np.ndarray
    radii: np.ndarray
    reaches: np.ndarray
    last_seen_at: np.ndarray  # The end of the last window in which it had rows.
    born_at: np.ndarray  # Or split, or merged. Never, if it was there all along.
    masses: np.ndarray  # The candidates behind its centre, which fade with the half-life.
    windows: np.ndarray  # How many have had its rows.
    rates: np.ndarray  # Its usual rows in such a window,
    variances: np.ndarray  # and how they vary.
    surging: np.ndarray
    takes_usual: np.ndarray  # Whether it was born among the rows that a baseline finds usual.
    neighbour_distances: np.ndarray  # The furthest that it has been from its nearest neighbour.

    @classmethod
    def newborn(cls, ids: np.ndarray, centers: np.ndarray, time: int) -> Self:
        given = {"ids": ids, "centers": centers, "last_seen_at": np.full(len(ids), time)}
        given["born_at"] = np.full(len(ids), NEVER)
        blank = {field.name: np.zeros(len(ids)) for field in fields(cls)}
        flags = {name: np.zeros(len(ids), np.bool_) for name in ("surging", "takes_usual")}
        return cls(**blank | given | flags)

    @classmethod
    def of_model(cls, model: RPHashModel, time: int) -> Self:
        tracks = cls.newborn(model.ids, model.centers, time)
        tracks.radii, tracks.reaches = model.radii, model.reaches
        tracks.masses = np.minimum(model.sizes, 100.0)
        return tracks

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: np.ndarray) -> "Tracks":
        return Tracks(**{name: array[which] for name, array in vars(self).items()})

    def __add__(self, other: "Tracks") -> "Tracks":
        theirs = vars(other)
        return Tracks(**{name: np.concatenate([a, theirs[name]]) for name, a in vars(self).items()})

    def places_of(self, ids: np.ndarray) -> np.ndarray:
        """-1 for an id that is not among these."""
        order = np.append(np.argsort(self.ids), -1)
        places = order[np.searchsorted(self.ids[order[:-1]], ids)]
        return np.where(np.append(self.ids, -1)[places] == ids, places, -1)

    def owning(self, labels: np.ndarray, is_usual: np.ndarray) -> np.ndarray:
        """The labels, but a usual row is noise to a cluster of outliers, however far that reaches."""
        return np.where(is_usual & ~np.append(self.takes_usual, False)[labels], NOISE, labels)

    def max_shifts(self) -> np.ndarray:
        """How far each can move in one window and still be the same cluster."""
        by_neighbours = np.where(self.neighbour_distances > 0, self.neighbour_distances / 2, np.inf)
        return np.clip(by_neighbours, 0.75 * self.radii, 3 * self.radii)
