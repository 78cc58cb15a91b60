"""A settled choice of columns, which turns any table that has them into a block."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from subflock.io.columns.kept import as_kept
from subflock.io.columns.numbers import decimal_mark, numbers
from subflock.io.columns.texts import as_texts, embedded
from subflock.io.columns.times import times
from subflock.io.columns.values import (
    Faults,
    flattened,
    is_number,
    keys,
    precision_for,
    spells_integers,
    whole,
)
from subflock.io.columns.vectors import vectors
from subflock.io.formats.base import BARE, Chunk, Wanted
from subflock.models.block import Block, Reject, default_names
from subflock.models.errors import InputError
from subflock.wording import by_reason, listed


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout:
    """`features` gives each used column's width if it is a vector, and None if it is one number."""

    features: dict[str, int | None]
    id_field: str | None = None
    whole_ids: bool = False  # Whether ids that arrive as text were whole numbers in the sample.
    weight_field: str | None = None
    time_field: str | None = None
    time_unit: str = "s"
    key_field: str | None = None
    text_field: str | None = None
    embed: str | None = None  # The encoder that makes the one feature from the text.
    only_checks_text: bool = False  # For rows whose vectors are not needed.
    kept: dict[str, str | None] = field(default_factory=dict)  # Copied out, as these types.
    typical: np.ndarray | None = None  # Set if rows with gaps are kept.
    left_out: dict[str, str] = field(default_factory=dict)  # With the reasons.
    decimal_comma: bool = False
    # What was guessed from some of the rows, and is checked against the others.
    is_mark_open: bool = False  # No value has shown the decimal mark yet.
    expects_few_gaps: bool = False
    ignored: list[str] | None = None  # If set, any column but these may turn out to be a feature.

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(
            name for feature, width in self.features.items() for name in expand(feature, width)
        )

    @property
    def block_columns(self) -> tuple[str, ...] | None:
        return None if list(self.features) == [BARE] else self.columns

    @property
    def gap_policy(self) -> str:
        return "reject" if self.typical is None else "keep"

    @cached_property
    def scalars(self) -> list[str]:
        return [name for name, width in self.features.items() if width is None]

    @cached_property
    def wanted(self) -> Wanted:
        roles = (self.id_field, self.weight_field, self.time_field, self.key_field, self.text_field)
        texts = dict.fromkeys(name for name in (*roles, *self.kept) if name is not None)
        others = [name for name, width in self.features.items() if width and not self.embed]
        numbers = [name for name in self.scalars if name not in texts]
        return Wanted(
            numbers, list(dict.fromkeys([*others, *texts])), self.decimal_comma, self.ignored
        )

    def describe(self) -> str:
        """The choice, for people."""
        used = [
            name if width is None else f"{name or 'vectors'} ({width} values)"
            for name, width in self.features.items()
        ]
        if self.embed:
            used = [f"{self.text_field}, embedded by {self.embed} ({len(self.columns)} values)"]
        lines = [f"Using {listed(used)}."]
        if groups := [
            f"{listed(names)} ({why})" for why, names in by_reason(self.left_out).items()
        ]:
            lines.append(f"Leaving out {'; '.join(groups)}.")
        if self.typical is not None:
            lines.append(
                "Any rows with empty cells are kept, and judged on their other columns (--missing)."
            )
        return "\n".join(lines)

    def keeping_gaps(self, values: np.ndarray) -> "Layout":
        """The same, but rows with gaps are kept. `values` show what is typical of each column."""
        if not isinstance(values, np.ndarray) or not len(values):
            values = np.zeros((1, len(self.columns)))
        typical = np.ma.median(np.ma.masked_invalid(values), axis=0).filled(0)
        return replace(self, typical=typical, expects_few_gaps=False)

    def to_block(self, chunk: Chunk, file: str | None = None) -> tuple[Block, list[Reject]]:
        """The chunk's rows, less those with a value that is not what its column should hold."""
        table = flattened(chunk.table)
        present = set(table.column_names)
        if missing := [
            name for name in (*self.wanted.numbers, *self.wanted.others) if name not in present
        ]:
            raise InputError(
                f"the column {missing[0]!r} is missing"
                if missing[0]
                else "unlike the first file, it has named columns"
            )
        faults: Faults = {}
        scalars, decimal_comma = table.select(self.scalars), self.decimal_comma
        are_typed = all(map(is_number, set(scalars.schema.types)))
        if self.is_mark_open and not are_typed:
            mark = decimal_mark(
                {name: whole(scalars[name]) for name in self.scalars}, chunk.delimiter
            )
            decimal_comma = mark == "," if mark else decimal_comma

        def noting(name: str, found: tuple[np.ndarray, Faults]) -> np.ndarray:
            for row, fault in found[1].items():
                faults.setdefault(row, f"{name or 'the row'} {fault}")
            return found[0]

        def read(name: str, width: int | None = None) -> np.ndarray:
            column = whole(table[name])
            return noting(
                name,
                vectors(column).matrix(width)
                if width
                else numbers(column, decimal_comma=decimal_comma),
            )

        if self.embed and self.text_field:
            encoder = None if self.only_checks_text else self.embed
            values = noting(self.text_field, embedded(whole(table[self.text_field]), encoder))
        elif len(table) and len(self.scalars) == len(self.features) and are_typed:
            values = _transposed(scalars)
        else:
            parts = [read(name, width) for name, width in self.features.items()]
            values = parts[0] if len(parts) == 1 and parts[0].ndim == 2 else _side_by_side(parts)
        block = Block(
            values,
            self.block_columns,
            weights=read(self.weight_field).astype(np.float64) if self.weight_field else None,
            file=file,
            rows=chunk.rows,
            ids=self._ids(whole(table[self.id_field])) if self.id_field else None,
            times=noting(self.time_field, times(whole(table[self.time_field]), self.time_unit))
            if self.time_field
            else None,
            keys=noting(self.key_field, keys(whole(table[self.key_field])))
            if self.key_field
            else None,
            texts=as_texts(whole(table[self.text_field])) if self.text_field else None,
            extras=self._extras(table, decimal_comma),
            typical=self.typical,
        )
        if self.typical is not None and isinstance(values, np.ndarray):
            for row in np.flatnonzero(np.isnan(values).all(axis=1)).tolist():
                faults.setdefault(row, "every value is missing")
        bad = np.zeros(len(block), np.bool_)
        bad[list(faults)] = True
        block, rejects = block.without(bad, faults.__getitem__)
        return block, [*(reject._replace(file=file) for reject in chunk.rejects), *rejects]

    def _extras(self, table: pa.Table, decimal_comma: bool) -> pa.Table | None:
        columns = {
            name or "vector": as_kept(whole(table[name]), kind, decimal_comma)
            for name, kind in self.kept.items()
        }
        return pa.table(columns) if columns else None

    def _ids(self, column: pa.Array) -> pa.Array:
        return column.cast(pa.int64()) if self.whole_ids and spells_integers(column) else column


def expand(feature: str, width: int | None) -> tuple[str, ...]:
    """A feature's name for each of its dimensions."""
    if width is None:
        return (feature,)
    return (
        default_names(width)
        if feature == BARE
        else tuple(f"{feature}[{index}]" for index in range(width))
    )


def _transposed(table: pa.Table) -> np.ndarray:
    """Numeric columns as a matrix of rows, with no Python work for each column."""
    precision = precision_for(table.schema.types)
    if set(table.schema.types) != {precision}:
        table = table.cast(
            pa.schema([(name, precision) for name in table.column_names]), safe=False
        )
    parts = [
        batch.to_tensor(null_to_nan=True).to_numpy() for batch in table.to_batches() if len(batch)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    if not all(isinstance(part, np.ndarray) for part in parts):
        raise InputError("a wide sparse vector is clustered alone; name it with --vector_field")
    return np.column_stack(parts)
