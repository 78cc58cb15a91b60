"""A local stream's whole state in one file, replaced in one step."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fasteners
import orjson

from subflock.io.formats.files import is_local
from subflock.io.formats.writers import json_line
from subflock.models.errors import InputError
from subflock.models.storage import TREE, read_record, record_tree, tree_record, write_record


class Checkpoint:
    """A state's `outbox` holds the files that it owes the output, so none appears before it is safe."""

    def __init__(self, folder: str, settings: dict[str, Any]) -> None:
        if not is_local(folder):
            raise InputError("--checkpoint is a folder on this machine")
        self._folder, self._settings = Path(folder).expanduser(), orjson.loads(json_line(settings))
        self._file, self._delivered = self._folder / "checkpoint.avro", self._folder / "delivered"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock however the process ends."""
        lock = fasteners.InterProcessLock(self._folder / "lock")
        if not lock.acquire(blocking=False):
            raise InputError(f"another process is using the checkpoint in {self._folder}")
        try:
            yield
        finally:
            lock.release()

    def load(self) -> dict[str, Any]:
        if not self._file.exists():
            return {}
        with self._file.open("rb") as file:
            state = record_tree(read_record(file, str(self._file), {"checkpoint": TREE})[1])
        for name, then in state["settings"].items():
            if then != self._settings.get(name):
                raise InputError(
                    f"the checkpoint in {self._folder} was made with {name} {then!r}, "
                    f"not {self._settings.get(name)!r}; use that, or a new folder"
                )
        if self._delivered.exists() and self._delivered.read_text() == str(
            state["output"]["sequence"]
        ):
            state["outbox"] = {}
        return state

    def save(self, state: dict[str, Any]) -> None:
        write_record(
            self._file, "checkpoint", TREE, tree_record(state | {"settings": self._settings})
        )

    def mark_delivered(self, sequence: int) -> None:
        """Only spares a restart from sending the outbox again, so it need not be durable."""
        self._delivered.write_text(str(sequence))
