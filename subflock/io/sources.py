"""What a stream's sources have in common, and the two that need no broker."""

import heapq
import logging
import os
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from subflock.io.formats.base import Span
from subflock.io.formats.messages import MAX_MESSAGE_BYTES, Messages
from subflock.io.input import Input
from subflock.io.parts import FilePart
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.stream.clock import IDLE_SECONDS

POLL_SECONDS = 0.1
_log = logging.getLogger("subflock")


@dataclass
class Delivery:
    """What one poll brought, and which partitions may still bring rows from before them."""

    items: Sequence[Messages | Block | Reject] = ()
    busy: frozenset[str] = frozenset()
    ended: bool = False
    ahead: int | None = None  # The earliest time in partitions that have not been opened yet.
    skipped: int = 0  # Tombstones.
    behind: bool = (
        False  # Whether rows may be waiting, so that silence does not mean an idle stream.
    )


class Outage:
    """Logs that a service is away, now and then, and that it is back."""

    def __init__(self, service: str) -> None:
        self._service = service
        self._logged_at: float | None = None

    def continues(self, cause: str) -> None:
        if self._logged_at is None or time.monotonic() - self._logged_at > 30:
            _log.warning("waiting for %s (%s)", self._service, cause)
            self._logged_at = time.monotonic()

    def ends(self) -> None:
        if self._logged_at is not None:
            _log.warning("%s is back", self._service)
            self._logged_at = None


class Source(ABC):
    @abstractmethod
    def poll(self) -> Delivery:
        """Waits no longer than about `POLL_SECONDS`, or a few seconds for a broker."""

    @abstractmethod
    def position(self) -> Any:
        """Plain data from which a later run carries on after all that has been polled."""

    def acknowledge(self) -> None:  # noqa: B027
        """Tells the broker that all that has been polled is in a checkpoint."""

    def release(self, first_needed: int | None) -> None:  # noqa: B027
        """Without a checkpoint: the rows before this one, or all, are in results that were sent."""

    def close(self) -> None:  # noqa: B027
        pass


class StandardInput(Source):
    """JSON lines from a pipe. A thread does the blocking reads, so that time can pass meanwhile."""

    name = "-"

    def __init__(self, pipe: BinaryIO, position: int | None) -> None:
        self._pieces: queue.Queue[bytes] = queue.Queue(maxsize=64)
        self._rest, self._row = b"", position or 0
        self._last_heard = time.monotonic()
        threading.Thread(target=self._read, args=(pipe.fileno(),), daemon=True).start()

    def position(self) -> int:
        return self._row

    def _read(self, descriptor: int) -> None:
        while piece := os.read(descriptor, 1 << 18):
            self._pieces.put(piece)
        self._pieces.put(b"")

    def poll(self) -> Delivery:
        try:
            pieces = [self._pieces.get(timeout=POLL_SECONDS)]
        except queue.Empty:
            is_idle = time.monotonic() - self._last_heard >= IDLE_SECONDS
            return Delivery(busy=frozenset([] if is_idle else [self.name]))
        pieces += [self._pieces.get() for _ in range(self._pieces.qsize())]
        self._last_heard, ended = time.monotonic(), not pieces[-1]
        *lines, rest = b"".join([self._rest, *pieces, b"\n" if ended else b""]).split(b"\n")
        # The start of an endless line is enough to reject it by.
        self._rest = rest[: MAX_MESSAGE_BYTES + 1]
        values = [line for line in lines if line and not line.isspace()]
        rows = np.arange(self._row, self._row + len(values))
        self._row += len(values)
        arrived = np.full(len(values), time.time_ns() // 1000)
        return Delivery(
            [Messages(self.name, values, rows, arrived)] if values else [],
            frozenset([self.name]),
            ended,
        )


class Replay(Source):
    """Files as partitions, each read in order, always from the one that is furthest behind."""

    def __init__(self, source: Input, position: dict[str, int] | None) -> None:
        if not source.layout.time_field:
            raise InputError(
                "replaying files needs each row's time; name its column with --time_field"
            )
        self._layout, self._rows_done = source.layout, position or {}
        self._open: dict[str, Iterator[Any]] = {}
        self._queue = [(self._start_of(file.path), file.path) for file in source.files]
        heapq.heapify(self._queue)

    def position(self) -> dict[str, int]:
        return self._rows_done

    def _decoded(self, path: str) -> Iterator[Any]:
        done = self._rows_done.get(path, 0)
        for task in FilePart(
            index=0, count=1, spans=((path, Span()),), layout=self._layout
        ).tasks():
            block, rejects = task()
            assert block.rows is not None
            yield (
                block.take(np.flatnonzero(block.rows >= done)),
                [r for r in rejects if (r.row or 0) >= done],
            )

    def _start_of(self, path: str) -> int:
        stamps = (block.times for block, _ in self._decoded(path) if len(block))
        return int(next(stamps, np.zeros(1)).min())

    def poll(self) -> Delivery:
        if not self._queue:
            return Delivery(ended=True)
        reached, path = heapq.heappop(self._queue)
        decoded = next(self._open.setdefault(path, self._decoded(path)), None)
        items = []
        if decoded is None:
            del self._open[path]
        else:
            block, rejects = decoded
            items = [*rejects, block]
            self._rows_done[path] = self._rows_done.get(path, 0) + len(block) + len(rejects)
            heapq.heappush(
                self._queue, (int(np.median(block.times[-10:])) if len(block) else reached, path)
            )
        return Delivery(
            items,
            frozenset(self._open),
            not self._queue,
            ahead=min(
                (start for start, name in self._queue if name not in self._open), default=None
            ),
        )
