"""CSV and its relatives: tabs, semicolons, spaces and ARFF."""

import io
import re

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from subflock.io.columns.values import from_polars
from subflock.io.formats.base import Chunk, Wanted
from subflock.io.formats.dialect import find_dialect
from subflock.io.formats.lines import LineReader, Lines, Text
from subflock.io.formats.records import shown
from subflock.models.block import Reject, default_names

_TOTAL = re.compile(rb'[\s,;|"]*(grand )?(totals?|sum)[:"]*[\s,;|]*?[\t,;|]', re.IGNORECASE)


class DelimitedReader(LineReader):
    def __init__(self, text: Text) -> None:
        self._dialect = dialect = find_dialect(text.head)
        super().__init__(text, dialect.syntax, dialect.data_start)
        self.name = "ARFF" if dialect.comment == "%" else f"text separated by {dialect.delimiter!r}"
        self.name += " with no header" * (
            dialect.names == default_names(len(dialect.names)) and not dialect.data_start
        )

    def _decode(self, lines: Lines, wanted: Wanted | None) -> Chunk:
        names, rows = self._dialect.names, lines.rows
        faults = {
            bad: f"the row has {lines.fields[bad]} fields where {len(names)} are expected"
            for bad in np.flatnonzero(lines.fields != len(names)).tolist()
        }
        if lines.ends_file and _TOTAL.match(lines.record(-1)):
            faults[len(rows) - 1] = "the row is a total of the others"
        rejects = [
            Reject(fault, row=int(rows[bad]), record=shown(lines.record(bad)))
            for bad, fault in faults.items()
        ]
        good = np.delete(np.arange(len(rows)), list(faults))
        columns = wanted.among(names) if wanted else list(names)
        data = lines.as_csv(good, self._syntax)
        table = self._parse_numbers(data, wanted) if wanted and columns else None
        if table is None or len(table) != len(good):
            table = self._parse_text(data, columns)
        return Chunk(table, rows[good], rejects, untyped=True, delimiter=self._dialect.delimiter)

    def _parse_numbers(self, data: bytes, wanted: Wanted) -> pa.Table | None:
        """The quick way, which gives up unless every number is plainly written."""
        dialect, numbers = self._dialect, set(wanted.numbers)
        # Beside decimal commas a point groups thousands, but polars would take it for a decimal mark.
        if wanted.decimal_comma and b"." in data:
            return None
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                schema={
                    name: pl.Float64 if name in numbers else pl.String for name in dialect.names
                },
                separator=dialect.delimiter,
                decimal_comma=wanted.decimal_comma,
            )
        except pl.exceptions.PolarsError:
            return None
        return from_polars(frame).select(wanted.among(dialect.names))

    def _parse_text(self, data: bytes, columns: list[str]) -> pa.Table:
        dialect = self._dialect
        types = dict.fromkeys(columns, pa.string())
        if not data or not columns:
            return pa.schema(types).empty_table()
        return pyarrow.csv.read_csv(
            io.BytesIO(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=dialect.names
            ),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=columns),
        )
