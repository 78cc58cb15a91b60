"""A settled choice of columns, which turns any table that has them into a block."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from subflock.io.columns.kept import as_kept
from subflock.io.columns.values import (
    Faults,
    flattened,
    is_number,
    keys,
    numbers,
    precision_for,
    spells_integers,
    times,
    vectors,
    whole,
)
from subflock.io.formats.base import BARE, Chunk, Wanted
from subflock.models.block import Block, Reject, default_names, wrong_width
from subflock.models.errors import InputError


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
    kept: dict[str, str | None] = field(default_factory=dict)  # Copied out, as these types.
    typical: np.ndarray | None = None  # Set if rows with gaps are kept.
    left_out: dict[str, str] = field(default_factory=dict)  # With the reasons.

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
        roles = (self.id_field, self.weight_field, self.time_field, self.key_field, *self.kept)
        texts = dict.fromkeys(name for name in roles if name is not None)
        others = [name for name, width in self.features.items() if width]
        numbers = [name for name in self.scalars if name not in texts]
        return Wanted(numbers, list(dict.fromkeys([*others, *texts])))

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

        def noting(name: str, found: tuple[np.ndarray, Faults]) -> np.ndarray:
            for row, fault in found[1].items():
                faults.setdefault(row, f"{name or 'the row'} {fault}")
            return found[0]

        def read(name: str, width: int | None = None) -> np.ndarray:
            column = whole(table[name])
            return noting(
                name,
                _matrix(column, width)
                if width
                else numbers(column, decimal_comma=chunk.decimal_comma),
            )

        scalars = table.select(self.scalars)
        if (
            len(table)
            and len(self.scalars) == len(self.features)
            and all(map(is_number, set(scalars.schema.types)))
        ):
            values = _transposed(scalars)
        else:
            parts = [read(name, width) for name, width in self.features.items()]
            values = parts[0] if len(parts) == 1 and parts[0].ndim == 2 else np.column_stack(parts)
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
            extras=self._extras(table, chunk.decimal_comma),
            typical=self.typical,
        )
        if self.typical is not None:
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


def _matrix(column: pa.Array, width: int) -> tuple[np.ndarray, Faults]:
    values, lengths, faults = vectors(column)
    fits = lengths == width
    if fits.all():
        return values.reshape(len(column), width), faults
    matrix = np.full((len(column), width), np.nan, values.dtype)
    matrix[fits] = values[np.repeat(fits, lengths)].reshape(-1, width)
    for row in np.flatnonzero(~fits).tolist():
        faults.setdefault(
            row,
            wrong_width(lengths[row], width).removeprefix("the row ")
            if lengths[row]
            else "is missing or empty",
        )
    return matrix, faults
