"""Files as a stream, in the order of their rows' times."""

import heapq
import logging
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np

from subflock.io.cache import Decoded
from subflock.io.columns.choice import verified_block
from subflock.io.columns.layout import Layout
from subflock.io.columns.times import times
from subflock.io.columns.values import flattened, whole
from subflock.io.formats.base import Span, Wanted
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import wrap_read_errors
from subflock.io.sources import Delivery, Source
from subflock.io.survey import with_partitions
from subflock.models.block import Block
from subflock.models.errors import InputError
from subflock.models.kernels.rows import fingerprints
from subflock.models.kernels.threads import run_ahead
from subflock.models.model import encoder_of
from subflock.models.stored.codecs import plain, record
from subflock.models.stream.clock import EventClock
from subflock.models.stream.windowing import NEVER, Windowing

_log = logging.getLogger("subflock")


@dataclass
class FilePosition:
    """How many rows of a file are done, and a checksum by which to know that file again.

    The checksum ends with the last usable row, since a line being written may be completed later.
    Format 1 had none, and gives the `stamp` of some row instead.
    """

    rows: int = 0
    checked_rows: int = 0
    checksum: int = 0
    stamp: int | None = None

    def add(self, block: Block) -> None:
        assert block.rows is not None and block.times is not None
        if len(block):
            values = block.values
            if block.texts is not None and encoder_of(block.names):
                # Embeddings differ in their last digits from run to run.
                values = np.array([[crc32(text.encode())] for text in block.texts], np.float64)
            hashes = fingerprints(values, 0) + block.times.astype(np.uint64)
            weights = (2 * block.rows + 1).astype(np.uint64)
            self.checksum = (self.checksum + int((hashes * weights).sum())) % 2**64
            self.checked_rows = int(block.rows[-1]) + 1


FILE_POSITION = record(FilePosition, plain("rows checked_rows checksum stamp"))


def replay_clock(windowing: Windowing, *, waits: bool) -> EventClock:
    """No result of a replay depends on how fast it runs: a leap is believed at once, or not by waiting."""
    return EventClock(windowing, patience=0 if waits else math.inf)


class Replay(Source):
    """Reads each file in order, always from the one that has the earliest row still to come.

    With `waits`, each delivery says what that earliest time is, so that no row is ever late.
    """

    def __init__(self, paths: list[str], layout: Layout, position: Any, *, waits: bool) -> None:
        if not layout.time_field:
            raise InputError(
                "replaying files needs each row's time; name its column with --time_field"
            )
        self._layout, self._waits = layout, waits
        self._done = {path: FILE_POSITION.decode(done) for path, done in (position or {}).items()}
        for path in paths:
            self._done[path] = self._verified(path, self._done.get(path, FilePosition()))
        self._earliest = {path: self._earliest_times(path) for path in paths}
        self._open: dict[str, Iterator[Decoded]] = {}
        self._queue = sorted((self._floor(path), path) for path in paths)

    def position(self) -> Any:
        return {path: FILE_POSITION.encode(done) for path, done in self._done.items()}

    def poll(self) -> Delivery:
        if not self._queue:
            return Delivery(ended=True)
        path = heapq.heappop(self._queue)[1]
        done = self._done[path]
        if (
            decoded := next(self._open.setdefault(path, self._decoded(path, done.rows)), None)
        ) is None:
            del self._open[path]
            return Delivery(ahead=NEVER, ended=not self._queue)
        block, rejects = decoded
        assert block.rows is not None and block.times is not None
        block = block.take(slice(int(np.searchsorted(block.rows, done.rows)), None))
        rejects = [reject for reject in rejects if (reject.row or 0) >= done.rows]
        done.rows += len(block) + len(rejects)
        done.add(block)
        others = self._queue[0][0] if self._queue else -NEVER
        heapq.heappush(self._queue, (self._floor(path), path))
        if not self._waits:
            return Delivery([*rejects, block], frozenset([path]), ahead=others)
        floors = np.minimum.accumulate(np.append(block.times, self._queue[0][0])[::-1])[:0:-1]  # type: ignore[arg-type]
        return Delivery([*rejects, block], ahead=NEVER, floors=floors)

    def _decoded(self, path: str, done: int) -> Iterator[Decoded]:
        """Text in the first `done` rows is not embedded."""
        layout = self._layout
        with wrap_read_errors(path):
            for task in open_reader(path).tasks(Span(), layout.wanted):
                chunk = with_partitions(task(), path)
                is_done = bool(layout.embed) and chunk.rows.max(initial=-1) < done
                yield verified_block(
                    replace(layout, only_checks_text=True) if is_done else layout, chunk, path
                )

    def _verified(self, path: str, done: FilePosition) -> FilePosition:
        """A file that has only grown carries on. One that has been replaced starts again."""
        found, stamps = FilePosition(), {None, NEVER}
        limit = done.checked_rows if done.stamp is None else done.rows
        for block, rejects in self._decoded(path, sys.maxsize) if done.rows else ():
            assert block.rows is not None and block.times is not None
            found.rows += len(block) + len(rejects)
            found.add(block.take(np.flatnonzero(block.rows < limit)))
            stamps |= {done.stamp} if done.stamp in block.times[block.rows < limit] else set()
            if found.rows >= done.rows:
                break
        is_same = found.checksum == done.checksum if done.stamp is None else done.stamp in stamps
        if is_same and found.rows >= done.rows:
            return replace(found, rows=done.rows)
        _log.warning("%s has been replaced since the checkpoint, and is read from its start", path)
        return FilePosition()

    def _earliest_times(self, path: str) -> list[tuple[int, int]]:
        """For each stretch of rows still to come: where it ends, and the earliest time from it on."""
        name, found = self._layout.time_field or "", []
        with wrap_read_errors(path):
            for chunk in run_ahead(open_reader(path).tasks(Span(), Wanted([], [name]))):
                table = flattened(with_partitions(chunk, path).table)
                if len(chunk.rows) and name in table.column_names:
                    stamps, faults = times(whole(table[name]), self._layout.time_unit)
                    stamps[list(faults)] = -NEVER
                    earliest = stamps[chunk.rows >= self._done[path].rows].min(initial=-NEVER)
                    found.append((int(chunk.rows[-1]) + 1, int(earliest)))
        floors = np.minimum.accumulate([time for _, time in reversed(found)]).tolist()
        return list(zip((end for end, _ in reversed(found)), floors, strict=True))

    def _floor(self, path: str) -> int:
        stretches = self._earliest[path]  # The last stretch comes first.
        while stretches and stretches[-1][0] <= self._done[path].rows:
            stretches.pop()
        return stretches[-1][1] if stretches else -NEVER
