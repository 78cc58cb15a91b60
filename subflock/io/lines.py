"""What jobs put out, as the same tables, lines and messages on this machine and on a runner."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import orjson
import pyarrow as pa

from subflock.io.formats.writers import json_line
from subflock.io.ownership import CLUSTERS_FILE
from subflock.models.block import LateRow, Reject
from subflock.models.labels import LabelledBlock
from subflock.models.model import Model, RowCounts
from subflock.models.rphash.model import RPHashModel
from subflock.models.stored.models import MODEL_FILE
from subflock.models.stream.keys import Key
from subflock.models.stream.windowing import iso_time
from subflock.wording import listed, short

_REASONS_KEPT = 50


def reject_line(reject: Reject) -> tuple[str, bytes]:
    """The kind of file that it goes to, and its line."""
    fields = {name: value for name, value in reject._asdict().items() if value is not None}
    return "late" if isinstance(reject, LateRow) else "rejects", json_line(fields)


def count_reason(tally: Counter[str], reason: str) -> None:
    """Counts reasons that differ only in the offending value as one."""
    kind = re.sub(r"""(['"]).*\1""", "...", reason)
    tally[kind if kind in tally or len(tally) < _REASONS_KEPT else "other reasons"] += 1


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


def live_labels_table(labels: LabelledBlock) -> pa.Table:
    """With no model yet, `cluster`, `score` and `version` are null."""
    table, block = assignments_table(labels), labels.block
    if block.keys is not None:
        table = table.append_column("key", pa.array(block.keys, pa.string()))
    version = pa.scalar(labels.version, pa.int64())
    return table.append_column("version", pa.repeat(version, len(block)))


class WindowResult(NamedTuple):
    """One key's window. `rows` also counts the stream's unused rows since the last result."""

    key: Key
    start: int
    end: int
    rows: RowCounts
    model: RPHashModel | None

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

    def event_lines(self) -> bytes:
        """A line for each event, which says all that an alert needs."""
        if not self.model:
            return b""
        sizes = dict(zip(self.model.ids.tolist(), self.model.sizes.tolist(), strict=True))
        window = {"key": self.key, "start": iso_time(self.start), "end": iso_time(self.end)}
        return b"".join(
            json_line(
                window
                | event
                | {"size": sizes.get(event["cluster"], 0), "initial": self.model.is_first}
            )
            for event in self.model.events
        )

    def news(self) -> list[str]:
        """The events in lines for people: one for each that has text, and one for the others."""
        if not self.model:
            return []
        told, clusters = [], defaultdict(list)
        for event in self.model.events:
            if event.get("examples") and not self.model.is_first:
                about = f'{listed(event["keywords"])}, such as "{short(event["examples"][0], 100)}"'
                told.append(f"{event['type']}: {event['cluster']}, about {about}")
            else:
                clusters[event["type"]].append(str(event["cluster"]))
        others = "; ".join(f"{kind}: {listed(ids)}" for kind, ids in clusters.items())
        key = "" if self.key is None else f" {short(self.key)}"
        return [f"{iso_time(self.end)}{key} {line}" for line in [others, *told] if line]

    @property
    def is_news(self) -> bool:
        return bool(self.rows.read or (self.model and self.model.events))

    @property
    def is_worth_saving(self) -> bool:
        """A silence must not replace the last model that had clusters with one that has none."""
        model = self.model
        return bool(model and model.is_latest and (self.rows.used or len(model.ids)))

    def key_file(self) -> dict[str, bytes]:
        if self.key is None or not self.model:
            return {}
        name = f"model-{quote(self.key, safe='')[:100]}-{short_hash(self.key.encode())}.avro"
        return {name: self.model.to_bytes()}


def short_hash(content: bytes) -> str:
    """For file names, where keys that differ only in case or past a cut must still differ."""
    return hashlib.sha256(content).hexdigest()[:12]


def model_files(model: Model, **facts: Any) -> dict[str, bytes]:
    return {MODEL_FILE: model.to_bytes(), CLUSTERS_FILE: json_line(model.describe() | facts)}


def messages(line: bytes, max_bytes: int) -> Iterator[tuple[str, bytes]]:
    """A line as keyed messages that a broker takes. Any repeat of the line gets the same keys.

    A window that is too long goes in several parts, each with some of its clusters.
    """
    fields, line = orjson.loads(line), line.rstrip()
    # A label may have any column of the input.
    has_window = "start" in fields and "row" not in fields
    is_window = has_window and "clusters" in fields
    if has_window:
        event = [] if is_window else [fields["type"], str(fields["cluster"])]
        key = "/".join([fields["key"] or "", fields["start"], *event])
    else:
        key = f"{fields.get('file')}/{fields.get('row')}"
    if len(line) <= max_bytes:
        yield key, line
        return
    if not is_window:
        yield key, _cut_to(fields, max_bytes)
        return
    room = max_bytes - len(json_line(fields | {"clusters": [], "part": 10**9, "parts": 10**9}))
    clusters = [_cut_to(cluster, room) for cluster in fields["clusters"]]
    each = max(1, room // (1 + max(map(len, clusters), default=0)))
    starts = range(0, max(1, len(clusters)), each)
    for part, first in enumerate(starts):
        own = {"clusters": list(map(orjson.Fragment, clusters[first : first + each]))}
        # Counts and events are in the first part alone, so that adding up the messages is right.
        blank = {"rows": dict.fromkeys(fields["rows"], 0), "events": []} if part else {}
        numbers = {"part": part, "parts": len(starts)}
        yield f"{key}/{part}" if part else key, orjson.dumps(fields | own | blank | numbers)


def _cut_to(fields: dict[str, Any], max_bytes: int) -> bytes:
    """Leaves out the longest fields until the rest fit, and lists them as `omitted`."""
    rest, omitted = dict(fields), list[str]()
    while (
        len(line := orjson.dumps(rest | ({"omitted": omitted} if omitted else {}))) > max_bytes
        and rest
    ):
        omitted.append(max(rest, key=lambda name: len(orjson.dumps(rest[name]))))
        del rest[omitted[-1]]
    return line


def scale_warning(model: Model | None) -> str | None:
    if isinstance(model, RPHashModel) and (dominant := listed(model.dominant_columns())):
        return f"Warning: {dominant} will decide nearly everything, by sheer units. Try --scale."
    return None
