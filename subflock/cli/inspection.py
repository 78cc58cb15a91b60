"""The inspect job: what the first rows of an input hold, and what a run would do with each column."""

import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subflock.cli.settings import column_choice, message_format
from subflock.io.brokers.addresses import is_broker
from subflock.io.brokers.clients import open_source
from subflock.io.columns.choice import ColumnChoice, choose_layout
from subflock.io.columns.kinds import Kind, kind_of
from subflock.io.columns.layout import Layout
from subflock.io.columns.numbers import numbers
from subflock.io.columns.values import flattened, whole, without_gaps
from subflock.io.columns.vectors import usual_length, vectors
from subflock.io.decoding import Decoder
from subflock.io.formats.base import SAMPLE_ROWS, Chunk
from subflock.io.formats.messages import MessageFormat, Messages
from subflock.io.input import InputPreview
from subflock.io.lines import count_reason
from subflock.io.sources import StandardInput
from subflock.models.errors import InputError

_PATIENCE_SECONDS = 10
_LINGER_SECONDS = 0.5


def inspect(options: Namespace) -> dict[str, Any]:
    """If no columns can be chosen, they are still described, and `error` says why."""
    is_stream = options.input == "-" or is_broker(options.input)
    found: dict[str, Any]
    choose: Callable[[ColumnChoice], Layout]
    if is_stream:
        sample = _first_messages(options.input, message_format(options), options.kafka_config)
        found = {"format": f"{options.message_format} messages"}
        choose = partial(choose_layout, sample, timed=True)
    else:
        preview = InputPreview.at(options.input)
        preview = preview if preview.has_embedding else preview.surveyed()
        sample, choose = preview.sample, preview.choose_layout
        found = {"format": preview.format, "files": len(preview.files), "bytes": preview.size}
        found["estimated_rows"] = preview.estimated_rows
    table, rejects = flattened(sample.table), sample.rejects
    columns = [
        {"name": name} | _describe(whole(column), sample.delimiter == ";")
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    try:
        layout = choose(column_choice(options))
    except InputError as error:
        found["error"] = str(error)
    else:
        block, rejects = layout.to_block(sample)
        rejects += block.screened(directional=False, sparse=True)[1]
        found["missing"] = layout.gap_policy
        for column in columns:
            column["used"] = column["name"] in layout.features
            column["reason"] = layout.left_out.get(column["name"])
    reasons = Counter[str]()
    for reject in rejects:
        count_reason(reasons, reject.reason)
    for column in columns:
        column["gaps"] = len(table) - column.pop("present")
    sampled = len(table) + len(sample.rejects)
    return found | {"sampled": sampled, "columns": columns, "reasons": dict(reasons.most_common())}


def inspect_stream(location: str, decoder: Decoder, kafka_config: str | None) -> Layout:
    sample = _first_messages(location, decoder.format, kafka_config)
    return choose_layout(sample, decoder.choice, timed=True)


def _first_messages(location: str, decoder: MessageFormat, kafka_config: str | None) -> Chunk:
    """Nothing is committed or acknowledged."""
    values: list[bytes] = []
    with closing(
        StandardInput(sys.stdin.buffer, None)
        if location == "-"
        else open_source(location, kafka_config, "earliest", None)
    ) as source:
        deadline, ended = time.monotonic() + _PATIENCE_SECONDS, False
        while not ended and len(values) < SAMPLE_ROWS and time.monotonic() < deadline:
            delivery = source.poll()
            ended = delivery.ended
            values += [v for m in delivery.items if isinstance(m, Messages) for v in m.values]
            if values:
                deadline = min(deadline, time.monotonic() + _LINGER_SECONDS)
    if not values:
        raise InputError(f"no message came from {location}")
    return decoder.decode(values[:SAMPLE_ROWS], None)


def _describe(column: pa.Array, decimal_comma: bool) -> dict[str, Any]:
    """`present` counts the rows that have a value."""
    kind = kind_of(column)
    described: dict[str, Any] = {"type": kind.value}
    present: Any
    if kind is Kind.NUMBER:
        values = numbers(column, decimal_comma=decimal_comma)[0]
        present = np.count_nonzero(~np.isnan(values))
    elif kind is Kind.VECTOR:
        values, lengths, *_ = vectors(column)
        present, described["width"] = np.count_nonzero(lengths), usual_length(lengths)
    else:
        column = without_gaps(column)
        values, present = np.empty(0), len(column)
    if len(finite := values[np.isfinite(values)]):
        described["range"] = [finite.min().item(), finite.max().item()]
    elif kind is Kind.TIME and not pa.types.is_duration(column.type):
        described["range"] = [end.cast(pa.string()).as_py() for end in pc.min_max(column).values()]
    elif kind is Kind.TEXT:
        described |= {"distinct": len(column.unique()), "example": column[0].as_py()[:40]}
    return described | {"present": int(present)}
