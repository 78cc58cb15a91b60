"""A local stream's whole state in one file, replaced in one step; and that file's format."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fasteners
import numpy as np
import orjson

from subflock.io.formats.files import is_local
from subflock.io.formats.writers import json_line
from subflock.io.ownership import UNNAMED_RUN
from subflock.local.windows import LocalWindows
from subflock.models.errors import InputError
from subflock.models.steps import ColumnGroup, PassAccumulator
from subflock.models.stored.codecs import PLAIN, mapping
from subflock.models.stored.container import (
    read_file,
    tree_chunks,
    tree_of,
    tree_schema,
    write_file,
)
from subflock.models.stored.models import ROW_COUNTS
from subflock.models.stored.state import ACCUMULATOR, CANDIDATES, COLUMNS, trackers_codec
from subflock.models.stream.windowing import NEVER

_OPEN_WINDOWS = mapping(mapping(ACCUMULATOR))
_EXPIRIES = mapping(PLAIN)


class Checkpoint:
    """A state's `outbox` holds the files that it owes the output, so none appears before it is safe."""

    def __init__(self, folder: str, settings: dict[str, Any]) -> None:
        if not is_local(folder):
            raise InputError("--checkpoint is a folder on this machine")
        self._folder = Path(folder).expanduser()
        self._settings = orjson.loads(json_line(settings))
        self._file = self._folder / "checkpoint.avro"
        self._delivered = self._folder / "delivered"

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
        delivered = self._delivered.read_bytes() if self._delivered.exists() else b""
        if delivered and not delivered.isdigit():
            raise InputError(
                f"{self._delivered} is not ours; give --checkpoint a folder of its own"
            )
        if not self._file.exists():
            self._delivered.unlink(missing_ok=True)
            return {}
        with self._file.open("rb") as file:
            state = read_file(file, str(self._file), ["checkpoint"], _migrated)
        for name, then in state["settings"].items():
            if then != self._settings.get(name):
                raise InputError(
                    f"the checkpoint in {self._folder} was made with {name} {then!r}, not "
                    f"{self._settings.get(name)!r}; use that, or give new folders to --checkpoint and "
                    "--output, and the old output to --warm_start to keep the ids"
                )
        if delivered == b"%d" % state["output"]["sequence"]:
            state["outbox"] = {}
        return state

    def save(self, state: dict[str, Any]) -> None:
        chunks = list(tree_chunks(state | {"settings": self._settings}))
        write_file(self._file, tree_schema("checkpoint"), chunks)

    def mark_delivered(self, sequence: int) -> None:
        """Only spares a restart from sending the outbox again, so it need not be durable."""
        self._delivered.write_text(str(sequence))


def windows_state(windows: LocalWindows) -> dict[str, Any]:
    clock = windows.clock
    return {
        "clock": {"time": clock.time, "reached": clock.reached, "recent": clock.recent},
        "last_start": windows.last_start,
        "closed_early": sorted(windows.closed_early),
        "unplaced": ROW_COUNTS.encode(windows.unplaced),
        "trackers": trackers_codec(windows.trackers.settings).encode(windows.trackers),
        "keys": _EXPIRIES.encode(windows.key_limit.expiries),
        "summaries": _OPEN_WINDOWS.encode(windows.summaries.by_start),
    }


def restore_windows(windows: LocalWindows, state: dict[str, Any]) -> None:
    windows.clock.resume(*(state["clock"][name] for name in ("time", "reached", "recent")))
    windows.last_start = state["last_start"]
    windows.closed_early = set(state["closed_early"])
    windows.unplaced = ROW_COUNTS.decode(state["unplaced"])
    windows.trackers = trackers_codec(windows.trackers.settings).decode(state["trackers"])
    windows.key_limit.expiries = _EXPIRIES.decode(state["keys"])
    windows.summaries.by_start = _OPEN_WINDOWS.decode(state["summaries"])
    step = windows.summaries.step
    for window in state.get("open", ()):  # Format 1 kept an open window as its candidates.
        candidates = CANDIDATES.decode({"homes": None, "texts": None} | window["candidates"])
        step.add_candidates(summary := step.empty(candidates.points.shape[1]), candidates)
        group = ColumnGroup(COLUMNS.decode(window["columns"]), summary, window["rows"])
        windows.summaries.add(window["start"], window["key"], PassAccumulator([group]))
        windows.key_limit.admits(window["key"], window["start"] + windows.clock.windowing.lateness)
    for key, tracker in windows.trackers.trackers.items():
        windows.key_limit.expiries.setdefault(key, tracker.time + windows.key_limit.lifetime)


def _migrated(_: str, version: int, datum: dict[str, Any]) -> dict[str, Any]:
    state = tree_of(datum)
    if version > 1:
        return state
    if state["layout"]:
        guesses = {"decimal_comma": False, "is_mark_open": True, "expects_few_gaps": False}
        state["layout"] = {"kept": {}, "ignored": None} | guesses | state["layout"]
        state["layout"] |= {"text_field": None, "embed": None}
    state["settings"]["embed"] = None
    windows = state["windows"]
    clocks = windows["clock"]["partitions"] if windows else {}
    if windows:
        time, saved = windows["clock"]["time"], io.BytesIO(windows["trackers"])
        reached = max([time, *(clock["time"] for clock in clocks.values())])
        trackers = read_file(saved, "the checkpoint", ["trackers"], lambda *read: tree_of(read[2]))
        for _, tracker in trackers["trackers"]:
            _migrate_tracker(tracker, has_baseline=bool(state["settings"]["model"]))
        windows |= {"trackers": trackers, "keys": [], "summaries": []}
        windows["clock"] = {"time": time, "reached": reached, "recent": {}}
    if state["settings"]["source"] != "-" and is_local(state["settings"]["source"]):
        stamps = {
            path: c["leap_to"] if c["time"] == NEVER else c["time"] for path, c in clocks.items()
        }
        state["position"] = {
            path: {"rows": rows, "checked_rows": 0, "checksum": 0, "stamp": stamps.get(path, NEVER)}
            for path, rows in state["position"].items()
        }
    # It knew a model by a hash of its file, which format 2 has changed.
    if state["settings"]["model"]:
        del state["settings"]["model"]
    return state | {"run": UNNAMED_RUN}


def _migrate_tracker(tracker: dict[str, Any], *, has_baseline: bool) -> None:
    """Format 1 kept the noise apart from the clusters' rows, and ranked it by age alone."""
    owned, noise = tracker["memory"], tracker["strays"]
    noise["ranks"] = -noise["times"] / tracker["half_life"]
    order = np.argsort(np.append(owned["ranks"], noise["ranks"]), kind="stable")
    memory = {name: np.concatenate([owned[name], noise[name]])[order] for name in owned}
    memory |= {"texts": np.full(len(order), None), "is_usual": np.zeros(len(order), np.bool_)}
    count = len(tracker["tracks"]["ids"])
    tracker["tracks"] |= {
        "born_at": np.full(count, NEVER),
        "takes_usual": np.zeros(count, np.bool_),
    }
    tracker |= {"memory": memory, "has_baseline": has_baseline, "searched_at": NEVER}
