"""What a stream puts out, as the same lines on this machine and on a runner."""

import hashlib
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from subflock.io.folder import CLUSTERS_FILE
from subflock.io.formats.writers import json_line
from subflock.models.block import Block, Reject
from subflock.models.loading import MODEL_FILE
from subflock.models.model import Model, RowCounts
from subflock.models.rphash.model import RPHashModel
from subflock.models.tracking.keyed import Key
from subflock.pipelines.shards import assignments_table
from subflock.transforms.assign import LabelledBlock
from subflock.wording import listed, short


def iso_time(microseconds: int) -> str:
    return (
        (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds))
        .isoformat()
        .replace("+00:00", "Z")
    )


class Late(NamedTuple):
    """A row whose windows had all closed."""

    row: Reject

    @classmethod
    def of(cls, block: Block, position: int) -> "Late":
        assert block.times is not None
        row = block.reject(position, f"late: its time is {iso_time(int(block.times[position]))}")
        return cls(row._replace(record=block.values[position].tolist()))


class WindowResult(NamedTuple):
    key: Key
    start: int
    end: int
    rows: RowCounts
    model: RPHashModel | None
    is_latest: bool  # False if the window changed nothing.

    def describe(self) -> dict[str, Any]:
        model = self.model
        return {
            "key": self.key,
            "start": iso_time(self.start),
            "end": iso_time(self.end),
            "rows": self.rows.describe(stream=True),
            "clusters": model.clusters() if model else [],
            "events": list(model.events) if model else [],
        } | (model.verdict() | {"version": model.version} if model else {})

    def news(self) -> str:
        """The events in a line for people, if there are any."""
        clusters = defaultdict(list)
        for event in self.model.events if self.model else ():
            clusters[event["type"]].append(str(event["cluster"]))
        told = "; ".join(f"{kind}: {listed(ids)}" for kind, ids in clusters.items())
        key = "" if self.key is None else f" {short(self.key)}"
        return told and f"{iso_time(self.end)}{key} {told}"

    @property
    def is_news(self) -> bool:
        return bool(self.rows.read or (self.model and self.model.events))

    @property
    def is_worth_saving(self) -> bool:
        """A silence must not replace the last model that had clusters with one that has none."""
        return self.is_latest and bool(self.model and (self.rows.used or len(self.model.ids)))

    def key_file(self) -> dict[str, bytes]:
        if self.key is None or not self.model:
            return {}
        return {
            f"model-{quote(self.key, safe='')[:100]}-{key_mark(self.key)}.avro": self.model.to_bytes()
        }


def key_mark(key: str) -> str:
    """For file names, where keys that differ only in case or past a cut must still differ."""
    return hashlib.sha256(key.encode()).hexdigest()[:12]


def model_files(model: Model, rows: RowCounts, **facts: Any) -> dict[str, bytes]:
    description = model.describe() | {"rows": rows.describe(stream=True)} | facts
    return {MODEL_FILE: model.to_bytes(), CLUSTERS_FILE: json_line(description)}


def live_labels(model: RPHashModel | None, block: Block) -> pa.Table:
    """With no model yet, `cluster`, `score` and `version` are null."""
    if model and block.width == len(model.columns):
        labels, version = LabelledBlock(block, *model.label(block)), model.version
    else:
        labels, version = (
            LabelledBlock(block, *(np.ma.masked_all(len(block), t) for t in (np.int64, float))),
            None,
        )
    table = assignments_table(labels)
    if block.keys is not None:
        table = table.append_column("key", pa.array(block.keys, pa.string()))
    return table.append_column("version", pa.repeat(pa.scalar(version, pa.int64()), len(block)))


def message_key(line: dict[str, Any]) -> str:
    """Equal for a line and for any repeat of it, so that readers of a topic can drop repeats."""
    return (
        f"{line['key'] or ''}/{line['start']}"
        if "start" in line
        else f"{line.get('file')}/{line.get('row')}"
    )
