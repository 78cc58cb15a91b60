"""Turns windows that have closed, with rows or without, into results."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from subflock.io.lines import WindowResult, iso_time
from subflock.models.block import Reject
from subflock.models.model import RowCounts
from subflock.models.rphash.model import RPHashModel
from subflock.models.steps import PassAccumulator
from subflock.models.tracking.keyed import Key, KeyedTrackers, key_order
from subflock.pipelines.stream.recipe import Recipe

_log = logging.getLogger("subflock")


class Closer:
    """`unplaced` counts the rows since the last result that belong in no window."""

    def __init__(
        self, recipe: Recipe, saved_fleet: bytes | None = None, unplaced: RowCounts | None = None
    ) -> None:
        self._step, self._windowing = recipe.step, recipe.windowing
        self.fleet, self._saved = KeyedTrackers.restored(recipe.tracking, saved_fleet), saved_fleet
        self.unplaced = unplaced or RowCounts()

    def saved_fleet(self) -> bytes:
        self._saved = self._saved or self.fleet.to_bytes()
        return self._saved

    def close(
        self, start: int, scans: dict[Key, PassAccumulator], *, is_believed: bool = True
    ) -> Iterator[WindowResult | Reject]:
        """A window whose time is not believed must not age the clusters, and is only described."""
        end = start + self._windowing.window
        yield from self.pass_time(end - 1) if is_believed else ()
        for key in sorted(scans, key=key_order):
            scan, model = scans[key], None
            yield from self.evict_outvoted(scan)
            if scan.summary.has_weight:
                coreset, self._saved = (
                    self._step.coreset(scan.summary, scan.names, scan.rows.used),
                    None,
                )
                model = (
                    self.fleet.update(key, coreset, start, end)
                    if is_believed
                    else self.fleet.describe(key, coreset)
                )
            yield self.result(key, start, model, scan.rows.used)
        yield from self.pass_time(end) if is_believed else ()

    def pass_time(self, until: int) -> Iterator[WindowResult]:
        for key, end, model in self.fleet.pass_time(until, self._windowing.slide):
            self._saved = None
            yield WindowResult(
                key, end - self._windowing.window, end, RowCounts(), model, is_latest=True
            )

    def evict_outvoted(self, scan: PassAccumulator) -> list[Reject]:
        self.unplaced += RowCounts(rejected=scan.rows.rejected)
        return scan.evict_outvoted()

    def result(
        self, key: Key, start: int, model: RPHashModel | None, used: int = 0
    ) -> WindowResult:
        rows, self.unplaced = RowCounts(used) + self.unplaced, RowCounts()
        if rows.rejected + rows.late > rows.used + rows.skipped:
            words = (
                "most rows were rejected or late by the window at %s: %d rejected, %d late, %d used"
            )
            _log.warning(words, iso_time(start), rows.rejected, rows.late, rows.used)
        is_latest = model is not None and model is self.fleet.latest(key)
        model = model and replace(model, rows=rows)
        return WindowResult(key, start, start + self._windowing.window, rows, model, is_latest)
