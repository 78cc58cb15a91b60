"""One stream's clusters, brought up to date by each window in turn."""

from dataclasses import dataclass, replace

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.fitting import model_of
from subflock.models.rphash.metric import totals
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.profiles import extents
from subflock.models.tracking.events import Event, changes, deaths, surges
from subflock.models.tracking.following import moved_centers
from subflock.models.tracking.memory import Memory
from subflock.models.tracking.regroup import MIN_WINDOW_ROWS, regroup
from subflock.models.tracking.regrouping import Regrouping
from subflock.models.tracking.state import TrackerState
from subflock.models.tracking.tracks import Tracks


@dataclass
class Numbering:
    """Shared by a stream's keys, and kept when they expire, so that no number is used twice."""

    next_id: int = 0
    version: int = 0


class Tracker(TrackerState):
    """What a window with rows does to the state."""

    def update(self, coreset: Coreset, start: int, end: int, numbering: Numbering) -> RPHashModel:
        """The window's model, with its events. Windows must come in order of their ends."""
        events = self._expire(start)
        if coreset.columns != self.columns:
            events += deaths(self.tracks.ids)
            vars(self).update(vars(self.blank(self.half_life, self.time, coreset.columns)))
        coreset, decay = (
            self._in_lasting_units(coreset),
            0.5 ** ((end - self.time) / self.half_life),
        )
        self.tracks.masses = self.tracks.masses * decay
        rng = coreset.random(end % 2**63)
        groups = regroup(self, coreset, end, rng)
        changed, labels = self._adopt(groups, coreset, end, numbering)
        self.time, self.rows_seen = end, self.rows_seen + coreset.rows
        events += changed + self._learn(coreset, labels, decay, rng)
        numbering.version += 1
        model = replace(self.model(coreset, numbering), events=tuple(events))
        self.latest = model.without_coreset()
        return model

    def model(self, coreset: Coreset, numbering: Numbering) -> RPHashModel:
        """The clusters as they stand, with the sizes and descriptions that these rows give them."""
        tracks = self.tracks
        if coreset.columns != self.columns:
            tracks = self.blank(self.half_life, self.time, coreset.columns).tracks
        elif coreset.units is not self.units:
            coreset = replace(coreset, units=self.units)
        reaches = tracks.reaches if coreset.settings.leaves_noise else None
        labels = coreset.metric.locate(coreset.candidates.points, tracks.centers, reaches)[0]
        model = model_of(coreset, tracks.centers, labels)
        return replace(
            model, ids=tracks.ids, radii=tracks.radii, reaches=tracks.reaches, **vars(numbering)
        )

    def _in_lasting_units(self, coreset: Coreset) -> Coreset:
        """Scaling is by all the rows so far, so that one window cannot change what near means."""
        if coreset.units is None or self.units is None or not self.rows_seen:
            self.units = coreset.units
            return coreset
        share = coreset.rows / (coreset.rows + self.rows_seen)
        varies = coreset.candidates.spread() > 0
        pooled = np.sqrt((1 - share) * self.units**2 + share * coreset.units**2)
        self.units = np.where(varies, pooled, self.units)
        return replace(coreset, units=self.units)

    def _adopt(
        self, groups: Regrouping, coreset: Coreset, end: int, numbering: Numbering
    ) -> tuple[list[Event], np.ndarray]:
        """Makes the groups the tracks. Returns the events, and the track of each of the window's rows."""
        old, own, living = self.tracks, groups.labels[: groups.current], groups.living
        kept, new = living[living < len(old)], living[living >= len(old)]
        new = new[
            np.argsort(-totals(groups.rows.weights, groups.labels, groups.size)[new], kind="stable")
        ]
        ids = np.append(old.ids, np.full(len(groups.parents), NOISE))
        ids[new] = numbering.next_id + np.arange(len(new))
        numbering.next_id += len(new)
        events = changes(groups, ids, self.memory)
        centers, drifts = moved_centers(old, coreset, np.where(own < len(old), own, NOISE))
        self.tracks = replace(old, centers=centers)[kept] + Tracks.newborn(
            ids[new], groups.centers()[new], end
        )
        self._move_memory(old, drifts, events, coreset)
        labels = self.tracks.places_of(np.append(ids, NOISE)[groups.labels])
        self._measure(groups, labels, coreset)
        return events, labels[: groups.current]

    def _move_memory(
        self, old: Tracks, drifts: np.ndarray, events: list[Event], coreset: Coreset
    ) -> None:
        """Earlier rows drift and die with their clusters, and go to whichever is now the nearest."""
        dead = [event["cluster"] for event in events if event["type"] == "died"]
        memory = self.memory[np.isin(self.memory.owners, np.setdiff1d(old.ids, dead))]
        memory.points += drifts.astype(memory.points.dtype)[old.places_of(memory.owners)]
        tracks = self.tracks
        reaches = (
            np.where(tracks.reaches > 0, tracks.reaches, np.inf)
            if coreset.settings.leaves_noise
            else None
        )
        memory.owners = np.append(tracks.ids, NOISE)[
            coreset.metric.locate(memory.points, tracks.centers, reaches)[0]
        ]
        self.memory = memory

    def _measure(self, groups: Regrouping, labels: np.ndarray, coreset: Coreset) -> None:
        """Radii and reaches come from earlier rows too, since a small cluster has few in a window."""
        tracks, metric = self.tracks, coreset.metric
        if not len(tracks):
            return
        members = totals(None, labels[: groups.current], len(tracks))
        memory = self.memory[
            np.append(members < MIN_WINDOW_ROWS / 4, False)[tracks.places_of(self.memory.owners)]
        ]
        rows, labels = (
            memory.beside(groups.rows),
            np.append(labels, tracks.places_of(memory.owners)),
        )
        distances = metric.distances(rows.points, tracks.centers, labels)
        radii, reaches = extents(rows, labels, distances, len(tracks), metric.scale)
        is_measured = (members > 0) | (tracks.reaches == 0)
        tracks.radii = np.where(is_measured, radii, tracks.radii)
        tracks.reaches = np.where(is_measured, reaches, tracks.reaches)
        if len(tracks) > 1:
            tracks.neighbour_distances = np.maximum(
                tracks.neighbour_distances, metric.neighbours(tracks.centers)[1]
            )
        self.lone_radius = max(self.lone_radius, 1.5 * float(np.median(tracks.radii)))

    def _learn(
        self, coreset: Coreset, labels: np.ndarray, decay: float, rng: np.random.Generator
    ) -> list[Event]:
        tracks, rows = self.tracks, coreset.candidates
        members = totals(None, labels, len(tracks))
        shares = totals(None, tracks.places_of(self.memory.owners), len(tracks)) / max(
            1, len(self.memory)
        )
        tracks.masses = tracks.masses + members
        tracks.last_seen_at = np.where(members > 0, self.time, tracks.last_seen_at)
        # Forward decay (Cormode et al., 2009): each half-life doubles a row's chance to stay.
        ranks = np.log2(rng.random(len(rows)) / rows.counts) - self.time / self.half_life
        times, before = (np.full(len(rows), n) for n in (self.time, self.rows_seen - coreset.rows))
        owners = np.append(tracks.ids, NOISE)[labels]
        window = Memory(rows.points, rows.counts, owners, times, before, ranks)
        self.memory += window if (owned := labels != NOISE).all() else window[owned]
        if coreset.settings.leaves_noise:
            strays = self.strays.apart_from(rows.points)
            strays = strays[
                coreset.metric.locate(strays.points, tracks.centers, tracks.reaches)[0] == NOISE
            ]
            self.strays = strays + replace(
                window[~owned], ranks=-window.rows_before[~owned].astype(float)
            )
        return surges(tracks, totals(rows.counts, labels, len(tracks)), members, shares, decay)
