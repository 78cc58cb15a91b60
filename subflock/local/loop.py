"""The stream on one machine: poll, decode, cluster, and now and then save and send."""

import math
import sys
import threading
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from subflock.io.brokers.clients import open_source
from subflock.io.folder import new_run, tidied_on_failure
from subflock.io.replay import Replay, replay_clock
from subflock.io.sources import Delivery, Source, StandardInput
from subflock.io.stored import LAYOUT
from subflock.local.checkpoint import Checkpoint, restore_windows, windows_state
from subflock.local.outbox import Outbox
from subflock.local.sender import Sender
from subflock.local.windows import LocalWindows
from subflock.models.block import Block
from subflock.models.labels import labelled
from subflock.models.model import Model, RowCounts
from subflock.models.stream.clock import EventClock
from subflock.pipelines.settings import StreamJob

_CHECKPOINT_SECONDS = 2.0
_SHARE_SPENT_SAVING = 0.2


class LocalStream:
    """Runs a job until its input ends or `stopping` is set."""

    def __init__(self, job: StreamJob) -> None:
        self._job, self._decoder = job, job.decoder
        self._checkpoint = Checkpoint(job.checkpoint, job.bindings) if job.checkpoint else None
        self._windows: LocalWindows | None = None
        if not isinstance(job.work, Model):
            windowing = job.work.windowing
            clock = (
                replay_clock(windowing, waits=job.waits_for_all_rows)
                if job.replay
                else EventClock(windowing)
            )
            labels = bool(job.destinations.labels)
            self._windows = LocalWindows(
                job.work, clock, labels=labels, resumable=bool(job.checkpoint)
            )
        self._rows_read = 0
        self.stopping = threading.Event()

    def run(self) -> None:
        with self._checkpoint.locked() if self._checkpoint else nullcontext():
            self._restore(self._checkpoint.load() if self._checkpoint else {})
            with closing(self._source), tidied_on_failure(self._sender.folders.values()):
                self._loop()
                rows = self.rows_of_this_run
                is_mostly_used = rows.used >= rows.rejected + rows.late
                self._sender.finish(is_whole=is_mostly_used and not self.stopping.is_set())

    @property
    def totals(self) -> RowCounts:
        """Of all the runs of a checkpoint, less the rows in windows that are still open."""
        return self.outbox.rows + (self._windows.unplaced if self._windows else RowCounts())

    @property
    def rows_of_this_run(self) -> RowCounts:
        """Each counts once, in however many windows it is, and whether or not they have closed."""
        rejected, late = self.outbox.unused["rejects"], self.outbox.unused["late"]
        skipped = self._windows.skipped if self._windows else 0
        return RowCounts(
            max(0, self._rows_read - rejected - late - skipped), rejected, late, skipped
        )

    def _loop(self) -> None:
        patience = (
            math.inf if self._job.stop_after_idle is None else self._job.stop_after_idle / 1e6
        )
        heard_at = saved_at = time.monotonic()
        cost, is_unsaved, is_last = 0.0, True, False
        while not is_last:
            delivery = self._source.poll()
            if delivery.items or delivery.skipped:
                heard_at, is_unsaved = time.monotonic(), True
            ended = delivery.ended or (
                not delivery.behind and time.monotonic() - heard_at >= patience
            )
            is_last = ended or self.stopping.is_set()
            # With a checkpoint, a stop leaves the windows open for the next run.
            ended = ended or (is_last and not self._checkpoint)
            windowing = self._windows.clock.windowing if self._windows and not is_last else None
            self._process(self._decoder.decode(replace(delivery, ended=ended), windowing))
            waited = time.monotonic() - saved_at
            is_due = self.outbox.is_urgent or (is_unsaved and waited >= _CHECKPOINT_SECONDS)
            if (
                is_last or (is_due and waited >= cost / _SHARE_SPENT_SAVING)
            ) and not self._decoder.held:
                started = time.monotonic()
                self._commit()
                saved_at, is_unsaved = time.monotonic(), False
                cost = min(saved_at - started, _CHECKPOINT_SECONDS)  # An outage is no cost.

    def _process(self, delivery: Delivery) -> None:
        items: Any = delivery.items
        self._rows_read += sum(len(item) if isinstance(item, Block) else 1 for item in items)
        if not self._windows:
            self.outbox.rows += RowCounts(skipped=delivery.skipped)
        model: Any = self._job.work
        for outcome in self._windows.advance(delivery) if self._windows else labelled(model, items):
            self.outbox.add(outcome)

    def _commit(self) -> None:
        """Saves, then sends, then acknowledges: a crash between any two loses nothing."""
        files, windows, layout = self.outbox.take(), self._windows, self._decoder.layout
        if self._checkpoint:
            self._checkpoint.save(
                {
                    "run": self._run,
                    "position": self._source.position(),
                    "layout": layout and LAYOUT.encode(layout),
                    "windows": windows and windows_state(windows),
                    "output": self.outbox.state(),
                    "outbox": files,
                }
            )
        self._send(files)
        if self._checkpoint:
            self._source.acknowledge()
        else:
            held = (windows and windows.open_rows) or {}
            self._source.release(
                {row for parts in held.values() for row in np.concatenate(parts).tolist()}
            )

    def _send(self, files: dict[str, bytes]) -> None:
        self._sender.send(files)
        if files and self._checkpoint:
            self._checkpoint.mark_delivered(self.outbox.sequence)

    def _restore(self, state: dict[str, Any]) -> None:
        job, position = self._job, state.get("position")
        self._run = state.get("run") or new_run()
        self.outbox = Outbox(job, state.get("output", {}))
        self._sender = Sender(job, self._run, self.outbox.sequence)
        if state.get("layout"):
            text_field = self._decoder.choice.text_field  # It may be given or withdrawn.
            self._decoder.layout = replace(LAYOUT.decode(state["layout"]), text_field=text_field)
        if self._windows and state:
            restore_windows(self._windows, state["windows"])
        self._send(state.get("outbox", {}))
        self._source: Source
        if job.replay:
            layout = self._decoder.layout = self._decoder.layout or job.replay.layout
            self._source = Replay(job.replay.paths, layout, position, waits=job.waits_for_all_rows)
        elif job.source == "-":
            self._source = StandardInput(sys.stdin.buffer, position)
        else:
            self._source = open_source(job.source, job.kafka_config, job.start, position)
        if self._windows and self._source.holds_messages and not self._checkpoint:
            self._windows.open_rows = {}
