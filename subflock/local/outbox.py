"""Gathers a local stream's results into files, until they are saved and sent."""

import io
import logging
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from subflock.io.destinations import is_folder
from subflock.io.formats.writers import json_line, write_tables
from subflock.io.lines import (
    WindowResult,
    assignments_table,
    count_reason,
    live_labels_table,
    model_files,
    reject_line,
    scale_warning,
)
from subflock.models.block import LateRow, Reject
from subflock.models.labels import LabelledBlock
from subflock.models.model import Model, RowCounts
from subflock.models.stored.models import ROW_COUNTS
from subflock.models.stream.keys import Key
from subflock.pipelines.settings import StreamJob
from subflock.wording import printable

_LINES_WORTH_A_FILE = 10_000
_LABELS_WORTH_A_FILE = 1_000_000
_log = logging.getLogger("subflock")


class Outbox:
    """Results that have not been sent yet.

    Attributes:
        rows: The totals of all the runs of a checkpoint.
        windows: How many lines they have written.
        sequence: The number of the next files.
        unused: This run's rejected and late rows.
        reasons: Why its rows were rejected.
    """

    def __init__(self, job: StreamJob, state: dict[str, Any]) -> None:
        self._job = job
        self._model = job.work if isinstance(job.work, Model) else None
        self._labels_to_folder = is_folder(job.destinations.of("assignments"))
        self.rows = ROW_COUNTS.decode(state["rows"]) if state else RowCounts()
        self.windows: int = state.get("windows", 0)
        self.sequence: int = state.get("sequence", 0)
        self._sizes = Counter({int(id_): size for id_, size in state.get("sizes", {}).items()})
        self.unused, self.reasons = Counter[str](), Counter[str]()
        self._latest: dict[Key, WindowResult] = {}
        self._lines: dict[str, list[bytes]] = defaultdict(list)
        self._tables: list[pa.Table] = []
        self._has_warned = False

    def state(self) -> dict[str, Any]:
        counts = {"windows": self.windows, "sequence": self.sequence, "sizes": self._sizes}
        return counts | {"rows": ROW_COUNTS.encode(self.rows)}

    @property
    def is_urgent(self) -> bool:
        """Rejects and files of labels can wait, so that a trickle of them is not a file each."""
        return (
            "windows" in self._lines
            or (bool(self._tables) and not self._labels_to_folder)
            or sum(map(len, self._lines.values())) >= _LINES_WORTH_A_FILE
            or sum(map(len, self._tables)) >= _LABELS_WORTH_A_FILE
        )

    def add(self, item: WindowResult | LabelledBlock | Reject) -> None:
        if isinstance(item, Reject):
            self._add_reject(item)
        elif isinstance(item, WindowResult):
            self._add_window(item)
        elif self._model:
            self._tables.append(assignments_table(item))
            self._sizes.update(item.clusters.tolist())
            self.rows += RowCounts(used=len(item.block))
        else:
            self._tables.append(live_labels_table(item))

    def _add_reject(self, reject: Reject) -> None:
        kind, line = reject_line(reject)
        self._lines[kind].append(line)
        self.unused[kind] += reject.row_count or 1
        if self._model:  # Otherwise the next window counts it.
            self.rows += RowCounts(rejected=1)
        if not isinstance(reject, LateRow):
            if not self.reasons:
                _log.warning("a row was rejected: %s", printable(reject.reason))
            count_reason(self.reasons, reject.reason)

    def _add_window(self, result: WindowResult) -> None:
        self.rows += result.rows
        if not self._has_warned and (warning := scale_warning(result.model)):
            self._has_warned = True
            _log.warning(warning)
        if result.is_worth_saving:
            self._latest.pop(result.key, None)
            self._latest[result.key] = result
        if result.is_news:
            self.windows += 1
            for news in result.news():
                _log.info(news)
            if self._job.destinations.events and (events := result.event_lines()):
                self._lines["events"].append(events)
            self._lines["windows"].append(json_line(result.describe()))

    def take(self) -> dict[str, bytes]:
        """Files by name. Sending the same ones twice does no harm to a folder."""
        number = f"{self.sequence:010}"
        files = {
            f"{kind}-{number}.jsonl": b"".join(self._lines.pop(kind)) for kind in list(self._lines)
        }
        extension = self._job.output_format if self._labels_to_folder else "jsonl"
        for index, schema in enumerate(dict.fromkeys(table.schema for table in self._tables)):
            alike = pa.concat_tables(table for table in self._tables if table.schema == schema)
            write_tables(buffer := io.BytesIO(), extension, alike)
            files[f"assignments-{number}-{index}.{extension}"] = buffer.getvalue()
        if files and is_folder(self._job.destinations.output):
            files |= self._model_files()
        self._tables, self._latest = [], {}
        self.sequence += bool(files)
        return files

    def _model_files(self) -> dict[str, bytes]:
        rows = self.rows.describe(stream=True)
        if model := self._model:
            sizes = np.array([self._sizes[cluster] for cluster in model.ids.tolist()], np.int64)
            return model_files(replace(model, sizes=sizes, rows=self.rows), rows=rows, key=None)
        files: dict[str, bytes] = {}
        for result in self._latest.values():
            files |= result.key_file()
        if files or self._latest:
            assert result.model
            origin = self._job.replay.describe() if self._job.replay else {}
            files |= model_files(result.model, rows=rows, key=result.key, **origin)
        return files
