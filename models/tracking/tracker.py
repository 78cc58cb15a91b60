"""One stream's clusters, brought up to date by each window in turn."""

from dataclasses import dataclass, replace

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.fitting import model_of
from subflock.models.rphash.metric import totals
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.profiles import extents
from subflock.models.rphash.topics import Topic, topics
from subflock.models.tracking.events import Event, changes, deaths, described, surges
from subflock.models.tracking.following import moved_centers
from subflock.models.tracking.memory import Memory, capacity
from subflock.models.tracking.regroup import MIN_WINDOW_ROWS, regroup
from subflock.models.tracking.regrouping import Regrouping
from subflock.models.tracking.state import TrackerState
from subflock.models.tracking.tracks import Tracks

_LLOYD_STEPS = 3  # Over the memory, after a search has added clusters.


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
        self.memory = self.memory.apart_from(coreset.candidates.points, start)
        rng = coreset.random(end % 2**63)
        groups = regroup(self, coreset, end, rng)
        is_first = not (len(self.tracks) or self.has_baseline) and (
            not len(self.memory) or len(groups.found) == len(groups.parents)
        )
        if is_first or self.has_baseline:
            groups.found = set()
        events += self._adopt(groups, coreset, end, numbering)
        self.time, self.rows_seen = end, self.rows_seen + coreset.rows
        numbering.version += 1
        model = self.model(coreset, numbering)
        lasting = self._topics(groups)
        events += self._learn(coreset, groups, decay, rng)
        events = self._described(events, model, lasting) if lasting or model.topics else events
        model = replace(model, topics=lasting, events=tuple(events), is_first=is_first)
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
        model = model_of(coreset.claiming(labels != NOISE), tracks.centers, labels)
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
    ) -> list[Event]:
        """Makes the groups the tracks, and labels their rows by the tracks' places."""
        old, own, living = self.tracks, groups.labels[: groups.current], groups.living
        kept, new = living[living < len(old)], living[living >= len(old)]
        sizes = totals(groups.rows.weights, groups.labels, groups.size)
        new = new[np.argsort(-sizes[new], kind="stable")]
        ids = np.append(old.ids, np.full(len(groups.parents), NOISE))
        ids[new] = numbering.next_id + np.arange(len(new))
        numbering.next_id += len(new)
        events = changes(groups, ids)
        centers = moved_centers(old, coreset, np.where(own < len(old), own, NOISE))
        newborn = Tracks.newborn(ids[new], groups.centers()[new], end)
        newborn.born_at[~np.isin(new, list(groups.found)) & bool(len(self.memory))] = end
        for gone, into in groups.merged_into.items():
            if NOISE < into < len(old) > gone:
                old.rates[into] += old.rates[gone]
                old.born_at[into] = end
        old.born_at[[parent for parent in groups.parents if parent != NOISE]] = end
        self.tracks = replace(old, centers=centers)[kept] + newborn
        self.memory.points = groups.rows.points[groups.current :]  # As they have drifted.
        groups.labels = self.tracks.places_of(np.append(ids, NOISE)[groups.labels])
        if len(self.tracks):
            self._measure(groups, coreset)
        return events

    def _measure(self, groups: Regrouping, coreset: Coreset) -> None:
        """Radii and reaches come from earlier rows too, since a small cluster has few in a window."""
        tracks, metric, rows, labels = self.tracks, coreset.metric, groups.rows, groups.labels
        is_earlier, is_owned = groups.ages > 0, labels != NOISE
        for _ in range(_LLOYD_STEPS * bool(groups.found)):
            sizes = totals(None, labels, len(tracks))
            means = metric.means(rows, labels, len(tracks))
            tracks.centers = np.where(sizes[:, None] > 0, means, tracks.centers)
            labels = np.where(is_owned, metric.locate(rows.points, tracks.centers)[0], NOISE)
            tracks.masses = totals(is_earlier, labels, len(tracks))
            tracks.rates = sizes / len(rows) * coreset.rows
        if groups.parents:
            nearest = metric.locate(rows.points, tracks.centers)[0]
            labels = np.where(is_earlier & is_owned, nearest, labels)
        members = totals(~is_earlier, labels, len(tracks))
        used = np.where(is_earlier & (members >= MIN_WINDOW_ROWS / 4)[labels], NOISE, labels)
        distances = metric.distances(rows.points, tracks.centers, used)
        radii, reaches = extents(rows, used, distances, len(tracks), metric.scale)
        # Among a baseline's usual rows a cluster has no edge, and would grow without end.
        furthest = np.zeros(len(tracks) + 1)
        np.maximum.at(furthest, used, distances)
        limits = np.where(tracks.reaches > 0, tracks.reaches, furthest[:-1])
        reaches = np.where(totals(groups.is_usual, used, len(tracks)) > 0, limits, reaches)
        is_measured = (members > 0) | (tracks.reaches == 0) | bool(groups.found)
        is_measured &= totals(None, used, len(tracks)) > 0
        tracks.radii = np.where(is_measured, radii, tracks.radii)
        tracks.reaches = np.where(is_measured, reaches, tracks.reaches)
        if len(tracks) > 1:
            nearest = metric.neighbours(tracks.centers)[1]
            widest = np.maximum(tracks.neighbour_distances, nearest)
            # A neighbour that has only now been found has not come any nearer.
            tracks.neighbour_distances = nearest if groups.parents else widest
        self.lone_radius = max(self.lone_radius, 1.5 * float(np.median(tracks.radii)))
        edges = tracks.reaches if coreset.settings.leaves_noise else None
        labels[is_earlier] = metric.locate(self.memory.points, tracks.centers, edges)[0]
        groups.labels = labels

    def _topics(self, groups: Regrouping) -> list[Topic]:
        """From the memory too. A cluster none of whose rows is left keeps its last description."""
        rows, centers = groups.rows, self.tracks.centers
        if rows.texts is None or not len(centers):
            return []
        distances = groups.metric.distances(rows.points, centers, groups.labels)
        found, last = (
            topics(rows.texts, groups.labels, distances, len(centers)),
            self._last_topics(),
        )
        return [
            topic if topic.examples else last.get(id_, topic)
            for id_, topic in zip(self.tracks.ids.tolist(), found, strict=True)
        ]

    def _last_topics(self) -> dict[int, Topic]:
        return self.latest.topics_by_id() if self.latest else {}

    def _described(
        self, events: list[Event], window: RPHashModel, lasting: list[Topic]
    ) -> list[Event]:
        """A surge is described by its own window's rows."""
        own = window.topics_by_id()
        known = self._last_topics() | replace(window, topics=lasting).topics_by_id()
        return [described(event, own if event["type"] == "surged" else known) for event in events]

    def _learn(
        self, coreset: Coreset, groups: Regrouping, decay: float, rng: np.random.Generator
    ) -> list[Event]:
        tracks, rows = self.tracks, coreset.candidates
        labels, earlier = np.split(groups.labels, [groups.current])
        members = totals(None, labels, len(tracks))
        shares = totals(None, earlier, len(tracks)) / max(1, np.count_nonzero(earlier != NOISE))
        tracks.masses = tracks.masses + members
        tracks.last_seen_at = np.where(members > 0, self.time, tracks.last_seen_at)
        # Forward decay (Cormode et al., 2009): each half-life doubles a row's chance to stay.
        counts = np.where(coreset.is_usual, 1, rows.counts)
        ranks = np.log2(rng.random(len(rows)) / counts) - self.time / self.half_life
        ids, times = np.append(tracks.ids, NOISE), np.full(len(rows), self.time)
        texts = np.full(len(rows), None) if rows.texts is None else rows.texts
        window = Memory(rows.points, ids[labels], times, ranks, texts, coreset.is_usual)
        memory = replace(self.memory, owners=ids[earlier])
        if rows.texts is None:  # Text is kept only while the rows bring it.
            memory.texts = np.full(len(memory), None)
        self.memory = memory.updated(window, capacity(len(tracks)))
        return surges(tracks, totals(rows.counts, labels, len(tracks)), members, shares, decay)
