"""What a stream's sources have in common, and standard input."""

import logging
import os
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from subflock.io.formats.messages import MAX_MESSAGE_BYTES, Messages
from subflock.models.block import Block, Reject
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
    # Whether rows may be waiting, so that silence does not mean an idle stream.
    behind: bool = False
    # From a source that knows its future: the earliest time still to come, at each row of the block.
    floors: np.ndarray | None = None
    # From a source that keeps no order: for how many seconds earlier rows may follow later ones.
    disorder: float | None = None
    age: float = 0  # How many seconds ago the last of its rows came, if they were held back.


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
    holds_messages = False  # Whether `release` needs to know the rows in open windows.

    @abstractmethod
    def poll(self) -> Delivery:
        """Waits no longer than about `POLL_SECONDS`, or a few seconds for a broker."""

    @abstractmethod
    def position(self) -> Any:
        """Plain data from which a later run carries on after all that has been polled."""

    def acknowledge(self) -> None:  # noqa: B027
        """Tells the broker that all that has been polled is in a checkpoint."""

    def release(self, still_needed: set[int]) -> None:  # noqa: B027
        """Without a checkpoint: all rows but those with these numbers are in results that were sent."""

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
        items = [Messages(self.name, values, rows, arrived)] if values else []
        return Delivery(items, frozenset([self.name]), ended)
