"""A file job's result: assignments and rejects as drafts, then everything published together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsList
from apache_beam.transforms.window import GlobalWindows

from subflock.io.folder import ResultFolder
from subflock.io.formats.files import create
from subflock.io.formats.writers import WRITERS, TableWriter
from subflock.io.input import Input
from subflock.io.lines import assignments_table, count_reason, model_files, reject_line
from subflock.models.block import Reject
from subflock.models.labels import LabelledBlock
from subflock.models.model import Model, RowCounts
from subflock.models.p3c.model import P3CModel

# A row group of the assignments ends at this many rows or bytes.
_GROUP_ROWS, _GROUP_BYTES = 1 << 17, 1 << 26


class WriteResult(beam.PTransform):
    """Takes the `model`, the `rejects` and any `labels`. `is_new` says that this job fitted the model."""

    def __init__(
        self, folder: ResultFolder, source: Input, extension: str, *, is_new: bool
    ) -> None:
        super().__init__()
        self._folder, self._extension, self._origin = folder, extension, source.describe()
        # Only a whole pass can tell that a column is constant. A vector keeps all its values.
        is_table = len(source.layout.scalars) == len(source.layout.features)
        self._table_columns = source.layout.scalars if is_new and is_table else []

    def expand(self, results: Any) -> beam.PCollection:
        shards = [results["rejects"] | beam.ParDo(_WriteRejects(self._folder, "jsonl"))]
        if assigned := "labels" in results:
            shards.append(
                results["labels"] | beam.ParDo(_WriteAssignments(self._folder, self._extension))
            )
        every_shard = AsList(shards | beam.Flatten())
        publish = beam.Map(
            _publish, every_shard, self._folder, self._origin, self._table_columns, assigned
        )
        return results["model"] | "Publish" >> publish


def _publish(
    model: Model, shards: Any, folder: ResultFolder, origin: Any, table_columns: Any, assigned: bool
) -> None:
    if folder.is_published():  # The runner is trying this step again.
        folder.discard_drafts()
        return
    by_kind = {
        kind: sorted((s for s in shards if s.kind == kind), key=lambda s: s.first)
        for kind in ("assignments", "rejects")
    }
    sizes, reasons = (sum((s.tally for s in group), Counter[Any]()) for group in by_kind.values())
    model = model.without_constant_columns() if table_columns else model
    if assigned:
        rows = RowCounts(sizes.total(), reasons.total())
        rows.require_mostly_used(next(iter(reasons), ""))
        model = replace(
            model, rows=rows, sizes=np.array([sizes[id_] for id_ in model.ids.tolist()], np.int64)
        )
    used = set(model.columns)
    facts = origin | {
        "left_out": origin["left_out"]
        | {name: "constant" for name in table_columns if name not in used},
        "reasons": dict(reasons.most_common()),
        "sizes_are_exact": assigned or isinstance(model, P3CModel),
    }
    drafts = {name: folder.draft(content) for name, content in model_files(model, **facts).items()}
    for kind, group in by_kind.items():
        for index, shard in enumerate(group):
            drafts[f"{kind}-{index:05}-of-{len(group):05}.{shard.extension}"] = shard.draft
    folder.publish(drafts, origin["inputs"])


@dataclass
class Shard:
    """A draft file. `tally` counts its rows by cluster, or its rejects by reason."""

    kind: str
    extension: str
    draft: str
    first: tuple[str, int]
    tally: Counter[Any] = field(default_factory=Counter)


class _WriteShards(beam.DoFn):
    """Only a finished bundle reports its drafts, so those of a failed one are never moved in."""

    kind: str

    def __init__(self, folder: ResultFolder, extension: str) -> None:
        self._folder, self._extension = folder, extension

    def start_bundle(self) -> None:
        self._shards: list[Shard] = []
        self._file: BinaryIO | None = None

    def finish_bundle(self) -> Iterator[Any]:
        self._close()
        return map(GlobalWindows.windowed_value, self._shards)

    def _open(self, file: str | None, row: int | None) -> BinaryIO:
        self._close()
        draft = self._folder.new_draft()
        self._shards.append(Shard(self.kind, self._extension, draft, (file or "", row or 0)))
        self._file = create(draft)
        return self._file

    def _close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None


class _WriteRejects(_WriteShards):
    kind = "rejects"

    def process(self, reject: Reject) -> None:
        (self._file or self._open(reject.file, reject.row)).write(reject_line(reject)[1])
        count_reason(self._shards[-1].tally, reject.reason)


class _WriteAssignments(_WriteShards):
    kind = "assignments"

    def start_bundle(self) -> None:
        super().start_bundle()
        self._writer: TableWriter | None = None
        self._tables: list[pa.Table] = []
        self._rows = self._bytes = 0

    def process(self, labels: LabelledBlock) -> None:
        table = assignments_table(labels)
        if not self._writer or self._writer.schema != table.schema:
            file = self._open(labels.block.file, table["row"][0].as_py())
            self._writer = WRITERS[self._extension](file, table.schema)
        self._tables.append(table)
        self._rows, self._bytes = self._rows + len(table), self._bytes + table.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes > _GROUP_BYTES:
            self._flush()
        clusters, sizes = np.unique(labels.clusters, return_counts=True)
        self._shards[-1].tally.update(dict(zip(clusters.tolist(), sizes.tolist(), strict=True)))

    def _flush(self) -> None:
        if self._writer and self._tables:
            self._writer.write(pa.concat_tables(self._tables))
        self._tables, self._rows, self._bytes = [], 0, 0

    def _close(self) -> None:
        self._flush()
        if self._writer:
            self._writer.finish()
            self._writer = None
        super()._close()
