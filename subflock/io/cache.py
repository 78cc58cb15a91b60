"""Keeps decoded rows of slow formats on a worker's disk, for the next pass over them."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary, finalize

import numpy as np

from subflock.io.stored import BLOCK
from subflock.models.block import Block, Reject
from subflock.models.stored.codecs import sequence, tuple_of
from subflock.models.stored.container import dumps, loads
from subflock.models.stored.state import REJECT

Decoded = tuple[Block, list[Reject]]

_DECODED = tuple_of(BLOCK, sequence(REJECT))
_SPARE_BYTES = 1 << 30  # What is left free for other programs.
_caches: WeakValueDictionary[str, "DecodedCache"] = WeakValueDictionary()


class DecodedCache:
    """One job's rows in a temporary file that has no name, so that no failure can leave it behind.

    A part that is not in it, because another worker read it or the disk is full, is decoded again.
    """

    def __init__(self) -> None:
        self._parts: dict[int, list[Callable[[], Decoded]]] = {}
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        finalize(self, self._file.close)

    @classmethod
    def of(cls, job: str) -> "DecodedCache | None":
        """This process's cache, which lasts while someone holds it. None if no disk is writable."""
        try:
            return _caches.get(job) or _caches.setdefault(job, cls())
        except OSError:
            return None

    def tasks(self, part: int) -> list[Callable[[], Decoded]] | None:
        return self._parts.get(part)

    def recording(self, part: int, decoded: Iterator[Decoded]) -> Iterator[Decoded]:
        tasks: list[Callable[[], Decoded]] | None = []
        for block, rejects in decoded:
            if shutil.disk_usage(tempfile.gettempdir()).free < _SPARE_BYTES:
                tasks = None
            if tasks is not None:
                tasks.append(self._write(block, rejects))
            yield block, rejects
        if tasks is not None:
            self._parts[part] = tasks

    def _write(self, block: Block, rejects: list[Reject]) -> Callable[[], Decoded]:
        # Dense values follow the rest as they are, which saves copying them.
        values = np.empty(0) if block.is_sparse else np.ascontiguousarray(block.values)
        head = block if block.is_sparse else replace(block, values=values[:0])
        rest = dumps(_DECODED, (head, rejects))
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.writelines([rest, values.reshape(-1).view(np.uint8).data])
        return partial(_read, self._file, self._lock, offset, len(rest), len(block))


def _read(file: Any, lock: threading.Lock, offset: int, size: int, rows: int) -> Decoded:
    with lock:
        file.seek(offset)
        block, rejects = loads(_DECODED, file.read(size))
        if block.is_sparse:
            return block, rejects
        values = np.empty((rows, block.width), block.values.dtype)
        file.readinto(values.reshape(-1).view(np.uint8))
    return replace(block, values=values), rejects
