"""Event-time windows on one machine, closed as the clock passes them.

Beam's in-process engine fires windows only when its input ends, so this stands in for its
GroupByKey. The summaries are those that `FitRPHash` makes.
"""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from subflock.io.decoding import QUORUM
from subflock.io.lines import Late, WindowResult, live_labels
from subflock.io.sources import Delivery
from subflock.local.closing import Closer
from subflock.models.block import Block, Reject
from subflock.models.model import RowCounts
from subflock.models.rphash.candidates import Candidates
from subflock.models.steps import PassAccumulator
from subflock.models.stream.clock import NEVER, EventClock, PartitionClock
from subflock.models.tracking.keyed import Key
from subflock.pipelines.stream.recipe import Recipe

Outcome: TypeAlias = WindowResult | Late | Reject | pa.Table


@dataclass
class OpenWindows:
    recipe: Recipe
    closer: Closer
    clock: EventClock
    resumable: bool
    scans: dict[int, dict[Key, PassAccumulator]] = field(
        default_factory=dict
    )  # By start, then by key.
    first_rows: dict[int, int] = field(default_factory=dict)  # Of the open windows, by start.
    last_start: int = NEVER
    closed_early: set[int] = field(default_factory=set)  # By the end of an earlier run's input.
    heard_at: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, recipe: Recipe, *, resumable: bool) -> "OpenWindows":
        clock = EventClock(trusted_step=2 * recipe.windowing.window + recipe.windowing.lateness)
        return cls(recipe, Closer(recipe), clock, resumable)

    def advance(self, delivery: Delivery) -> Iterator[Outcome]:
        self.closer.unplaced += RowCounts(skipped=delivery.skipped)
        for item in delivery.items:
            if isinstance(item, Reject):
                yield from self._rejected([item])
            elif isinstance(item, Block):
                block, rejects = item.screened(directional=self.recipe.step.directional)
                yield from self._rejected(rejects)
                yield from self._add_in_turn(block, delivery) if len(block) else ()
        now = time.monotonic()
        self.clock.settle(delivery.busy, delivery.ahead, now - self.heard_at)
        if delivery.items or not delivery.busy:
            self.heard_at = now
        # Rows of another width get this far only before the stream's columns are settled.
        for scans in self.scans.values() if delivery.items else ():
            for scan in scans.values():
                if len(scan.shapes) > 1 and scan.rows.used >= QUORUM:
                    yield from self.closer.evict_outvoted(scan)
        yield from self._close_until(self.clock.time - self.recipe.windowing.lateness)
        if delivery.ended:
            yield from self._close_all()

    def _add_in_turn(self, block: Block, delivery: Delivery) -> Iterator[Outcome]:
        """Closes windows between the rows, as if they had come one by one."""
        assert block.times is not None
        windowing, partition = self.recipe.windowing, block.file or ""
        watermarks = self.clock.observe(partition, block.times, delivery.busy, delivery.ahead)
        watermarks -= windowing.lateness
        turns = np.flatnonzero(np.diff((watermarks - windowing.window) // windowing.slide)) + 1
        for first, stop in pairwise([0, *turns.tolist(), len(block)]):
            yield from self._close_until(int(watermarks[first]))
            yield from self._add(block.take(slice(first, stop)), int(watermarks[first]))

    def _add(self, block: Block, watermark: int) -> Iterator[Outcome]:
        by_key, rejects, skipped = self.recipe.sifted(block)
        self.closer.unplaced += RowCounts(skipped=skipped)
        live = set(self.closer.fleet.trackers).union(*self.scans.values())
        for key, places in by_key.items():
            if key not in live and len(live) >= self.recipe.tracking.max_keys:
                rejects += [block.reject(row, self.recipe.too_many_keys) for row in places.tolist()]
                continue
            live.add(key)
            rows = block if len(places) == len(block) else block.take(places)
            if self.recipe.labels_rows:
                yield live_labels(self.closer.fleet.latest(key), rows)
            yield from self._place(key, rows, watermark)
        yield from self._rejected(rejects)

    def _place(self, key: Key, block: Block, watermark: int) -> Iterator[Late]:
        assert block.times is not None and block.rows is not None
        placed = np.zeros(len(block), np.bool_)
        for start, members in self.recipe.windowing.members(block.times):
            if watermark < start + self.recipe.windowing.window and start not in self.closed_early:
                placed[members] = True
                first = int(block.rows[members[0]])
                self.first_rows[start] = min(first, self.first_rows.get(start, first))
                scan = self.scans.setdefault(start, {}).setdefault(
                    key, PassAccumulator(self.recipe.step)
                )
                scan.add_screened(block if len(members) == len(block) else block.take(members))
        self.closer.unplaced += RowCounts(late=int((~placed).sum()))
        return (Late.of(block, row) for row in np.flatnonzero(~placed).tolist())

    def _rejected(self, rejects: list[Reject]) -> list[Reject]:
        self.closer.unplaced += RowCounts(rejected=len(rejects))
        return rejects

    def _close_until(self, watermark: int) -> Iterator[Outcome]:
        last_closed = watermark - self.recipe.windowing.window
        for start in sorted(start for start in self.scans if start <= last_closed):
            yield from self._close(start)
        yield from self.closer.pass_time(watermark)
        self.closed_early = {start for start in self.closed_early if start > last_closed}

    def _close_all(self) -> Iterator[Outcome]:
        for start in sorted(self.scans):
            self.closed_early.add(start)
            rows = sum(scan.rows.used for scan in self.scans[start].values())
            yield from self._close(start, is_believed=self.clock.believes(start, rows))
        # A line for leftover counts would use up a window that a later run may have rows for.
        if self.closer.unplaced.read and not self.resumable:
            slide = self.recipe.windowing.slide
            now = time.time_ns() // 1000 // slide * slide
            yield self.closer.result(
                None, now if self.last_start == NEVER else self.last_start + slide, None
            )

    def _close(self, start: int, *, is_believed: bool = True) -> Iterator[Outcome]:
        self.last_start = max(start, self.last_start)
        self.first_rows.pop(start, None)
        return self.closer.close(start, self.scans.pop(start), is_believed=is_believed)

    def state(self) -> dict[str, Any]:
        """An open window is saved as its candidates, which outlive any change of sketch."""
        every = [
            (start, key, scan) for start, scans in self.scans.items() for key, scan in scans.items()
        ]
        unsaved = RowCounts(rejected=sum(scan.rows.rejected for *_, scan in every))
        return {
            "last_start": self.last_start,
            "closed_early": sorted(self.closed_early),
            "clock": asdict(self.clock),
            "unplaced": asdict(self.closer.unplaced + unsaved),
            "trackers": self.closer.saved_fleet(),
            "open": [
                {"start": start, "key": key, "columns": scan.majority, "rows": scan.rows.used}
                | {"candidates": vars(scan.summary.candidates())}
                for start, key, scan in every
            ],
        }

    def restore(self, state: dict[str, Any]) -> None:
        clocks = {
            name: PartitionClock(**clock) for name, clock in state["clock"]["partitions"].items()
        }
        self.clock = EventClock(**state["clock"] | {"partitions": clocks})
        self.closer = Closer(self.recipe, state["trackers"], RowCounts(**state["unplaced"]))
        self.last_start, self.closed_early = state["last_start"], set(state["closed_early"])
        step = self.recipe.step
        for window in state["open"]:
            candidates, columns = Candidates(**window["candidates"]), window["columns"]
            summary = step.empty(candidates.points.shape[1])
            step.add_candidates(summary, candidates)
            columns = columns if isinstance(columns, int) else tuple(columns)
            scan = PassAccumulator.resumed(step, columns, summary, window["rows"])
            self.scans.setdefault(window["start"], {})[window["key"]] = scan
