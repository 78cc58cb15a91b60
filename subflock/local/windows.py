"""The local stream's open windows, closed and tracked as event time passes them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from subflock.io.lines import WindowResult
from subflock.io.sources import Delivery
from subflock.io.timing import Timing
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.labels import LabelledBlock, live_labels
from subflock.models.model import RowCounts
from subflock.models.rphash.model import RPHashModel
from subflock.models.stream.budget import SUMMARY_BYTES, WINDOW_BYTES, WindowSummaries
from subflock.models.stream.clock import EventClock, wall_time
from subflock.models.stream.keys import Key, key_order
from subflock.models.stream.windowing import NEVER, Horizon, iso_time
from subflock.models.tracking.keyed import KeyedTrackers
from subflock.pipelines.settings import StreamSettings

Outcome = WindowResult | LabelledBlock | Reject

_MOST_STRAY_WINDOWS = 256  # That a bad clock may keep open, for each that overlaps.
_MOST_BYTES_WAITING = 4_000_000_000  # In the windows that a replay out of order keeps open.
_log = logging.getLogger("subflock")


class LocalWindows:
    """Deliveries in, and window results, labels and rejects out.

    Attributes:
        unplaced: The rows since the last result that are in no window.
        skipped: The rows of this run that a baseline found usual.
        closed_early: The windows that the end of an earlier run's input closed.
        open_rows: If it is set, the numbers of the rows in each open window.
    """

    def __init__(
        self, settings: StreamSettings, clock: EventClock, *, labels: bool, resumable: bool
    ) -> None:
        self._settings, self._windowing, self._step = settings, settings.windowing, settings.step
        self._labels, self._resumable = labels, resumable
        self.clock, self._timing = clock, Timing(clock)
        # A sample is held to a runner's size, so that both draw the same rows.
        most_bytes = SUMMARY_BYTES if settings.rphash.leaves_noise else WINDOW_BYTES
        self.summaries = WindowSummaries(self._step, self._windowing, most_bytes)
        self.trackers = KeyedTrackers(settings.tracking)
        self.key_limit = settings.key_limit()
        self.unplaced, self.skipped = RowCounts(), 0
        self.last_start = NEVER
        self.closed_early: set[int] = set()
        self.open_rows: dict[int, list[Any]] | None = None

    def advance(self, delivery: Delivery) -> Iterator[Outcome]:
        self.unplaced += RowCounts(skipped=delivery.skipped)
        for item in delivery.items:
            if isinstance(item, Block) and item.times is not None and len(item):
                self._rewind_to(item.times)
        for time, item in self._timing.timed(delivery):
            yield from self._close_until(time)
            yield from self._counted([item]) if isinstance(item, Reject) else self._add(item, time)
        if delivery.items:
            self.summaries.rebalance()
        if delivery.floors is not None:
            self._require_room()
        self._timing.settle(delivery, hurried=bool(self._surplus_strays(delivery)))
        yield from self._close_until(self.clock.time)
        for start in self._surplus_strays(delivery):
            yield from self._close(start, is_believed=False)
        if delivery.ended:
            yield from self._close_all()

    def _rewind_to(self, times: np.ndarray) -> None:
        wrong = self.clock.time
        if self.clock.rewind(times):
            start = self._windowing.last_start(self.clock.reached) - self._windowing.window
            self.trackers.rewind(start)
            self.key_limit, self.last_start = self._settings.key_limit(), start
            _log.warning(
                "event time goes back from %s, where a bad clock had put it",
                iso_time(max(0, wrong)),
            )

    def _add(self, block: Block, time: int) -> Iterator[Outcome]:
        block, rejects = block.screened(directional=self._step.directional)
        if baseline := self._settings.tracking.baseline:
            block, refused, usual = baseline.outliers(block, keeps_usual=self._settings.keeps_usual)
            rejects += refused
            self.unplaced += RowCounts(skipped=usual)
            self.skipped += usual
        for key, rows in block.by_key():
            if not self.key_limit.admits(key, int(rows.times.min()) if time == NEVER else time):  # type: ignore[union-attr]
                rejects += [rows.reject(row, self.key_limit.reason) for row in range(len(rows))]
                continue
            if self._labels and (labels := live_labels(self.trackers.latest(key), rows)).block:
                yield labels
            for start, members in self._windowing.split(rows):
                if time >= self._windowing.deadline(start) or start in self.closed_early:
                    rejects += self._windowing.late_rows(start, members)
                    continue
                self.summaries.add(start, key, members)
                if self.open_rows is not None:
                    self.open_rows.setdefault(start, []).append(members.rows)
        yield from self._counted(rejects)

    def _counted(self, rejects: list[Reject]) -> list[Reject]:
        self.unplaced += RowCounts.of(rejects)
        return rejects

    def _require_room(self) -> None:
        windows = self.summaries.by_start.values()
        held = (
            group.summary.nbytes
            for keys in windows
            for own in keys.values()
            for group in own.groups
        )
        if sum(held) > _MOST_BYTES_WAITING:
            raise InputError(
                f"the rows are so far out of order that {len(windows):,} windows wait for them, in over "
                "4 GB; sort them by time, or give a --lateness after which rows are late"
            )

    def _surplus_strays(self, delivery: Delivery) -> list[int]:
        """The earliest windows beyond a leap in time, if too many are open."""
        most = _MOST_STRAY_WINDOWS * self._windowing.window // self._windowing.slide
        if len(self.summaries.by_start) <= most or delivery.ahead == NEVER or delivery.disorder:
            return []
        edge = self.clock.reached + self._windowing.step
        return sorted(start for start in self.summaries.by_start if start > edge)[:-most]

    def _close_until(self, time: int) -> Iterator[Outcome]:
        last_closed = time - self._windowing.deadline(0)
        for start in sorted(start for start in self.summaries.by_start if start <= last_closed):
            yield from self._close(start)
        yield from self._silences(time - self._windowing.lateness)
        self.closed_early = {start for start in self.closed_early if start > last_closed}

    def _close_all(self) -> Iterator[Outcome]:
        window, time = self._windowing.window, self.clock.time
        horizon = Horizon(NEVER if time == NEVER else self._windowing.last_start(time) + window)
        for start, by_key in sorted(self.summaries.by_start.items()):
            # A later run must not find its clusters aged by rows that others have since contradicted.
            is_doubted = (
                self._resumable
                and self.clock.patience
                and horizon.end > NEVER
                and (start > max(horizon.end, self.clock.witnessed()) + self._windowing.step)
            )
            rows = 0 if is_doubted else sum(summary.rows.used for summary in by_key.values())
            horizon.add(start + window, rows, self._windowing, wall_time())
        for start in sorted(self.summaries.by_start):
            self.closed_early.add(start)
            yield from self._close(start, is_believed=start + window <= horizon.end)
        # A line for leftover counts would use up a window that a later run may have rows for.
        if self.unplaced.read and not self._resumable:
            after = self.last_start + self._windowing.slide
            now = self._windowing.last_start(wall_time())
            yield self._result(None, now if self.last_start == NEVER else after, None)

    def _close(self, start: int, *, is_believed: bool = True) -> Iterator[Outcome]:
        """A window whose time is not believed must not age the clusters, and is only described."""
        end, by_key = start + self._windowing.window, self.summaries.by_start.pop(start)
        (self.open_rows or {}).pop(start, None)
        if is_believed:
            if end < self.trackers.time:  # An earlier run ended with rows from a bad clock.
                self.trackers.rewind(start)
            self.last_start = start
            yield from self._silences(end - 1)
            self.trackers.share_among(len(by_key.keys() | self.trackers.trackers.keys()))
        for key in sorted(by_key, key=key_order):
            summary = by_key.pop(key)
            yield from self._counted(summary.unusable())
            if summary.majority.summary.has_weight:
                coreset = self._step.coreset_of(summary)
                model = (
                    self.trackers.update(key, coreset, start, end)
                    if is_believed
                    else self.trackers.describe(key, coreset)
                )
                yield self._result(key, start, model.without_coreset())
        yield from self._silences(end) if is_believed else ()

    def _silences(self, until: int) -> Iterator[WindowResult]:
        for key, end, model in self.trackers.pass_time(until, self._windowing.slide):
            yield WindowResult(key, end - self._windowing.window, end, RowCounts(), model)

    def _result(self, key: Key, start: int, model: RPHashModel | None) -> WindowResult:
        own = model.rows if model else RowCounts()
        rows, self.unplaced = own + self.unplaced, RowCounts()
        self.skipped += own.skipped
        if rows.rejected + rows.late > rows.used + rows.skipped:
            words = (
                "most rows were rejected or late by the window at %s: %d rejected, %d late, %d used"
            )
            _log.warning(words, iso_time(start), rows.rejected, rows.late, rows.used)
        model = model and replace(model, rows=rows)
        return WindowResult(key, start, start + self._windowing.window, rows, model)
