"""Writes assignments and rejects as drafts, one for each bundle, with a tally of what they hold."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from subflock.io.folder import ResultFolder, count_reason, reject_line
from subflock.io.formats.files import create
from subflock.io.formats.writers import WRITERS, TableWriter
from subflock.models.block import Reject
from subflock.transforms.assign import LabelledBlock

_ROW_GROUP = 1 << 17


@dataclass
class Shard:
    """A draft file. `tally` counts its rows by cluster, or its rejects by reason."""

    kind: str
    extension: str
    draft: str
    first: tuple[str, int]
    tally: Counter[Any] = field(default_factory=Counter)


def assignments_table(labels: LabelledBlock) -> pa.Table:
    block = labels.block
    origin = {"file": pa.repeat(pa.scalar(block.file, pa.string()), len(block)), "row": block.rows}
    ids = {} if block.ids is None else {"id": block.ids}
    columns = origin | ids | {"cluster": labels.clusters, "score": labels.scores.astype(np.float64)}
    for name in [] if block.extras is None else block.extras.column_names:
        free = name
        while free in columns or (free != name and free in block.extras.column_names):
            free = f"input_{free}"
        columns[free] = block.extras[name]
    return pa.table(columns)


class _WriteShards(beam.DoFn):
    """Only a finished bundle reports its drafts, so those of a failed one are never moved in."""

    def __init__(self, folder: ResultFolder, kind: str, extension: str) -> None:
        self._folder, self._kind, self._extension = folder, kind, extension

    def start_bundle(self) -> None:
        self._shards: list[Shard] = []
        self._file: BinaryIO | None = None

    def finish_bundle(self) -> Iterator[Any]:
        self._close()
        return map(GlobalWindows.windowed_value, self._shards)

    def _open(self, file: str | None, row: int | None) -> BinaryIO:
        self._close()
        self._shards.append(
            Shard(self._kind, self._extension, self._folder.new_draft(), (file or "", row or 0))
        )
        self._file = create(self._shards[-1].draft)
        return self._file

    def _close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class WriteRejects(_WriteShards):
    def __init__(self, folder: ResultFolder) -> None:
        super().__init__(folder, "rejects", "jsonl")

    def process(self, reject: Reject) -> None:
        (self._file or self._open(reject.file, reject.row)).write(reject_line(reject))
        count_reason(self._shards[-1].tally, reject.reason)


class WriteAssignments(_WriteShards):
    def __init__(self, folder: ResultFolder, extension: str) -> None:
        super().__init__(folder, "assignments", extension)

    def start_bundle(self) -> None:
        super().start_bundle()
        self._writer: TableWriter | None = None
        self._tables: list[pa.Table] = []

    def process(self, labels: LabelledBlock) -> None:
        table = assignments_table(labels)
        if not self._writer or self._writer.schema != table.schema:
            file = self._open(labels.block.file, table["row"][0].as_py())
            self._writer = WRITERS[self._extension](file, table.schema)
        self._tables.append(table)
        if (
            sum(map(len, self._tables)) >= _ROW_GROUP
            or sum(table.nbytes for table in self._tables) > 1 << 26
        ):
            self._flush()
        clusters, sizes = np.unique(labels.clusters, return_counts=True)
        self._shards[-1].tally.update(dict(zip(clusters.tolist(), sizes.tolist(), strict=True)))

    def _flush(self) -> None:
        if self._writer and self._tables:
            self._writer.write(pa.concat_tables(self._tables))
        self._tables = []

    def _close(self) -> None:
        self._flush()
        if self._writer:
            self._writer.finish()
            self._writer = None
        super()._close()
