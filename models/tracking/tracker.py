"""One stream's clusters, brought up to date by each window in turn."""

from dataclasses import dataclass, replace

import numpy as np

from subflock.models.model import NOISE
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.fitting import model_of
from subflock.models.rphash.metric import totals
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.topics import Topic, topics
from subflock.models.tracking.events import Event, changes, deaths, described, surges
from subflock.models.tracking.following import moved_centers
from subflock.models.tracking.measuring import measure, settle
from subflock.models.tracking.memory import Memory, capacity
from subflock.models.tracking.regroup import regroup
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
            blank = self.blank(self.half_life, self.time, coreset.columns)
            vars(self).update(vars(blank), has_baseline=self.has_baseline)
        coreset, elapsed = self._in_lasting_units(coreset), end - self.time
        decay, rng = 0.5 ** (elapsed / self.half_life), coreset.random(end % 2**63)
        self.tracks.masses = self.tracks.masses * decay
        self.memory = self.memory.apart_from(coreset.candidates.points, start)
        is_first = not (len(self.memory) or len(self.tracks) or self.has_baseline)
        groups = regroup(self, coreset, end, rng)
        if self.has_baseline:
            groups.found = set()
        events += self._adopt(groups, coreset, end, numbering)
        # Of an overlapping window, only a share of the rows is new.
        self.rows_seen += round(coreset.rows * min(1, elapsed / (end - start)))
        self.time, numbering.version = end, numbering.version + 1
        model = self.model(coreset, numbering)
        described_model = replace(model, topics=self._topics(groups))
        dead = [event["cluster"] for event in events if event["type"] == "died"]
        events += self._learn(coreset, groups, decay)
        self._remember(coreset, groups, dead, rng)
        if coreset.candidates.texts is not None:
            # A surge is described by its own window's rows.
            own, lasting = (
                model.topics_by_id(),
                self._last_topics() | described_model.topics_by_id(),
            )
            events = [described(e, own if e["type"] == "surged" else lasting) for e in events]
        model = replace(described_model, events=tuple(events), is_first=is_first)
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
        labels = tracks.owning(labels, coreset.is_usual)
        model = model_of(coreset.claiming(labels != NOISE), tracks.centers, labels)
        model = replace(model, takes_usual=tracks.takes_usual)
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
        groups.labels = self.tracks.places_of(np.append(ids, NOISE)[groups.labels])
        self.tracks.takes_usual |= totals(groups.is_usual, groups.labels, len(self.tracks)) > 0
        if groups.found and len(self.tracks):
            settle(self.tracks, groups, coreset.rows)
        if len(self.tracks):
            measure(self.tracks, groups, leaves_noise=coreset.settings.leaves_noise)
            self.lone_radius = max(self.lone_radius, 1.5 * float(np.median(self.tracks.radii)))
        return events

    def _topics(self, groups: Regrouping) -> list[Topic]:
        """From the memory too. A cluster none of whose rows is left keeps its last description."""
        rows, centers = groups.rows, self.tracks.centers
        if rows.texts is None or not len(centers):
            return []
        distances = groups.metric.distances(rows.points, centers, groups.labels)
        found = topics(rows.texts, groups.labels, distances, len(centers))
        last = self._last_topics()
        return [
            topic if topic.examples else last.get(id_, topic)
            for id_, topic in zip(self.tracks.ids.tolist(), found, strict=True)
        ]

    def _last_topics(self) -> dict[int, Topic]:
        return self.latest.topics_by_id() if self.latest else {}

    def _learn(self, coreset: Coreset, groups: Regrouping, decay: float) -> list[Event]:
        """Adds the window's rows to each track's history. Returns the surges."""
        tracks, (labels, earlier) = self.tracks, np.split(groups.labels, [groups.current])
        members = totals(None, labels, len(tracks))
        shares = totals(None, earlier, len(tracks)) / max(1, np.count_nonzero(earlier != NOISE))
        tracks.masses = tracks.masses + members
        tracks.last_seen_at = np.where(members > 0, self.time, tracks.last_seen_at)
        sizes = totals(coreset.candidates.counts, labels, len(tracks))
        return surges(tracks, sizes, members, shares, decay)

    def _remember(
        self, coreset: Coreset, groups: Regrouping, dead: list[int], rng: np.random.Generator
    ) -> None:
        """Rows die with their cluster, so that its return is a birth."""
        rows, ids = coreset.candidates, np.append(self.tracks.ids, NOISE)[groups.labels]
        # Forward decay (Cormode et al., 2009): each half-life doubles a row's chance to stay.
        counts = np.where(coreset.is_usual, 1, rows.counts)
        ranks = np.log2(rng.random(len(rows)) / counts) - self.time / self.half_life
        texts = np.full(len(ids), None) if groups.rows.texts is None else groups.rows.texts
        own, earlier = slice(groups.current), slice(groups.current, None)
        times = np.full(len(rows), self.time)
        window = Memory(rows.points, ids[own], times, ranks, texts[own], coreset.is_usual)
        # These have drifted, and keep their text only while the stream brings any.
        now = {
            "points": groups.rows.points[earlier],
            "owners": ids[earlier],
            "texts": texts[earlier],
        }
        memory = replace(self.memory, **now)
        memory = memory[~np.isin(self.memory.owners, dead)] if dead else memory
        self.memory = memory.updated(window, capacity(len(self.tracks)))
