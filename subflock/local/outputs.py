"""Gathers a local stream's results into files, which go to a folder, a topic or the terminal."""

import io
import logging
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from subflock.io.brokers.addresses import is_broker, is_folder, locations
from subflock.io.brokers.clients import open_publisher
from subflock.io.folder import ResultFolder, count_reason, reject_line
from subflock.io.formats.writers import json_line, write_tables
from subflock.io.lines import Late, WindowResult, message_key, model_files
from subflock.models.block import Reject
from subflock.models.model import Model, RowCounts
from subflock.models.tracking.keyed import Key
from subflock.pipelines.shards import assignments_table
from subflock.transforms.assign import LabelledBlock
from subflock.wording import printable

_LINES_WORTH_A_FILE = 10_000
_LABELS_WORTH_A_FILE = 1_000_000
_log = logging.getLogger("subflock")


class Outbox:
    """Results that have not been sent yet, and the totals so far. `model` is for `assign`."""

    def __init__(
        self,
        state: dict[str, Any],
        extension: str | None,
        model: Model | None,
        origin: dict[str, Any],
    ) -> None:
        """`extension` is that of the files of labels, or None if they are not for a folder.

        `origin` describes the input, for `clusters.json`.
        """
        self.rows = RowCounts(**state.get("rows", {}))
        self.windows: int = state.get("windows", 0)
        self.sequence: int = state.get("sequence", 0)
        self._sizes = Counter(
            {int(cluster): size for cluster, size in state.get("sizes", {}).items()}
        )
        self._extension, self._assigning, self._origin = extension, model, origin
        self._latest: dict[Key, WindowResult] = {}
        self._lines: dict[str, list[bytes]] = defaultdict(list)
        self._tables: list[pa.Table] = []
        self.reasons = Counter[str]()  # Of this run's rejects.

    def state(self) -> dict[str, Any]:
        return {
            "rows": asdict(self.rows),
            "windows": self.windows,
            "sequence": self.sequence,
            "sizes": self._sizes,
        }

    @property
    def is_urgent(self) -> bool:
        """Rejects and files of labels can wait, so that a trickle of them is not a file each."""
        return (
            "windows" in self._lines
            or (bool(self._tables) and not self._extension)
            or sum(map(len, self._lines.values())) >= _LINES_WORTH_A_FILE
            or sum(map(len, self._tables)) >= _LABELS_WORTH_A_FILE
        )

    def add(
        self, item: WindowResult | pa.Table | LabelledBlock | Late | Reject | RowCounts
    ) -> None:
        if isinstance(item, RowCounts):
            self.rows += item
        elif isinstance(item, Reject):
            self._lines["rejects"].append(reject_line(item))
            if not self.reasons:
                _log.warning("a row was rejected: %s", printable(item.reason))
            count_reason(self.reasons, item.reason)
        elif isinstance(item, Late):
            self._lines["late"].append(reject_line(item.row))
        elif isinstance(item, pa.Table):
            self._tables.append(item)
        elif isinstance(item, LabelledBlock):
            self._tables.append(assignments_table(item))
            self._sizes.update(item.clusters.tolist())
        else:
            self.rows += item.rows
            if item.is_worth_saving:
                self._latest.pop(item.key, None)
                self._latest[item.key] = item
            if item.is_news:
                self.windows += 1
                if news := item.news():
                    _log.info(news)
                self._lines["windows"].append(json_line(item.describe()))

    def take(self, *, with_model: bool) -> dict[str, bytes]:
        """Files by name. Sending the same ones twice does no harm to a folder."""
        files = {
            f"{kind}-{self.sequence:010}.jsonl": b"".join(lines)
            for kind, lines in self._lines.items()
        }
        extension = self._extension or "jsonl"
        for index, schema in enumerate(dict.fromkeys(table.schema for table in self._tables)):
            alike = pa.concat_tables(table for table in self._tables if table.schema == schema)
            write_tables(buffer := io.BytesIO(), extension, alike)
            files[f"assignments-{self.sequence:010}-{index}.{extension}"] = buffer.getvalue()
        if with_model and files:
            files |= self._model_files()
        self._lines, self._tables, self._latest = defaultdict(list), [], {}
        self.sequence += bool(files)
        return files

    def _model_files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        if model := self._assigning:
            sizes = np.array([self._sizes[cluster] for cluster in model.ids.tolist()], np.int64)
            files = model_files(replace(model, sizes=sizes, rows=self.rows), self.rows, key=None)
        elif results := list(self._latest.values()):
            assert results[-1].model
            files = model_files(results[-1].model, self.rows, key=results[-1].key, **self._origin)
            for result in results:
                files |= result.key_file()
        return files


class _Place:
    """A folder, a topic or the terminal."""

    def __init__(self, location: str, settings_file: str | None) -> None:
        self.folder = ResultFolder.at(location) if is_folder(location) else None
        self._publisher = open_publisher(location, settings_file) if is_broker(location) else None

    def write(self, files: dict[str, bytes], *, is_first: bool) -> None:
        if self.folder:
            drafts = {name: self.folder.draft(content) for name, content in files.items()}
            if is_first:
                self.folder.clear()
            self.folder.move_in(drafts)
            self.folder.discard_drafts()
        elif self._publisher:
            lines = (line for content in files.values() for line in content.splitlines())
            self._publisher.publish((message_key(orjson.loads(line)), line, None) for line in lines)
        else:
            _print(sys.stdout, files)


class Destination:
    """Sends each kind of file to its place. Rejected and late rows with none go to standard error."""

    def __init__(self, options: Namespace) -> None:
        self._locations = locations(options)
        self._places = {
            location: _Place(location, options.kafka_config)
            for location in self._locations.values()
            if location
        }

    def is_folder(self, kind: str) -> bool:
        return is_folder(self._locations[kind])

    def send(self, files: dict[str, bytes], *, is_first: bool) -> None:
        by_place: dict[str | None, dict[str, bytes]] = defaultdict(dict)
        for name, content in files.items():
            kind = name.partition("-")[0]
            by_place[self._locations.get(kind, self._locations["windows"])][name] = content
        _print(sys.stderr, by_place[None])
        for location, place in self._places.items():
            place.write(by_place[location], is_first=is_first)


def _print(stream: Any, files: dict[str, bytes]) -> None:
    if files:
        stream.buffer.write(b"".join(files.values()))
        stream.buffer.flush()
