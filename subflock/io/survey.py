"""One table that stands for all the rows of an input, from which to choose its columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns.values import flattened, is_text, whole
from subflock.io.formats.base import MIXED, Chunk
from subflock.io.formats.records import column_of

_FEWEST_ROWS_TAKEN = 50  # From each chunk.


def surveyed(chunks: Iterable[Chunk], share: float = 1) -> Chunk:
    """This share of each chunk's rows, and some of the first that have a value in each column."""
    pieces: list[Chunk] = []
    filled: set[str] = set()
    for chunk in chunks:
        table = flattened(chunk.table)
        if (count := max(_FEWEST_ROWS_TAKEN, int(share * len(table)))) < len(table):
            rows = np.arange(count)
            for name in set(table.column_names) - filled:
                if len(present := np.flatnonzero(_has_value(table[name]))):
                    rows = np.union1d(rows, present[:_FEWEST_ROWS_TAKEN])
                    filled.add(name)
            table = _taken(table, rows)
        pieces.append(replace(chunk, table=table))
    return _joined([piece for piece in pieces if len(piece.table)] or pieces[:1])


def _taken(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """Arrow cannot take from `MIXED` text, so that goes by way of plain text."""
    columns = [whole(column).take(rows).cast(column.type) for column in table.columns]
    return pa.table(columns, schema=table.schema)


def _has_value(column: pa.ChunkedArray) -> np.ndarray:
    present = pc.not_equal(whole(column), "") if is_text(column.type) else column.is_valid()
    return present.fill_null(False).to_numpy(zero_copy_only=False)


def _joined(pieces: Sequence[Chunk]) -> Chunk:
    """Columns are matched by name. One whose types differ is read value by value, as JSON's is."""
    if len(pieces) == 1:
        return pieces[0]
    tables = [piece.table for piece in pieces]
    try:
        table = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        names = dict.fromkeys(name for table in tables for name in table.column_names)
        table = pa.table({name: column_of(_values(tables, name)) for name in names})
    untyped = any(piece.untyped for piece in pieces)
    return replace(pieces[0], table=table, rows=np.arange(len(table)), untyped=untyped)


def _values(tables: list[pa.Table], name: str) -> list[object]:
    values: list[object] = []
    for table in tables:
        values += table[name].to_pylist() if name in table.schema.names else [None] * len(table)
    return values


def partitions_of(path: str) -> dict[str, str | None]:
    """The columns that Hive's `name=value` folders give to the rows of a file."""
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in re.findall(r"/(\w[-\w%. ]*)=([^/]*)(?=/)", path)
    }


def with_partitions(chunk: Chunk, path: str) -> Chunk:
    table = chunk.table
    for name, value in partitions_of(path).items():
        if name not in table.schema.names:
            values = pa.repeat(pa.scalar(value, pa.string()), len(chunk.rows)).cast(MIXED)
            table = (
                table.append_column(name, values) if table.num_columns else pa.table({name: values})
            )
    return replace(chunk, table=table)
