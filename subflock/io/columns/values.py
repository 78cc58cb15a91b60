"""Arrow's types, and tables brought into the one form that the rest of the readers take."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

_LONGEST_KEY = 1024
_SPARK_FIELDS = ("type", "size", "indices")
_NARROW = set(
    map(pa.type_for_alias, ["float32", "float16", "bool", "int8", "uint8", "int16", "uint16"])
)

Faults = dict[int, str]  # What is wrong with the value, by its position.


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_floating(kind)
        or types.is_integer(kind)
        or types.is_decimal(kind)
        or types.is_boolean(kind)
    )


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType)


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def spells_integers(column: pa.Array) -> bool:
    """Whether this is text that int64 gives back letter for letter."""
    return is_text(column.type) and bool(
        pc.all(pc.match_substring_regex(column, r"^(0|-?[1-9][0-9]{0,17})$")).as_py()
    )


def most_match(column: pa.Array, pattern: str) -> bool:
    """Whether over half of the texts do."""
    return (pc.mean(pc.match_substring_regex(column, pattern)).as_py() or 0) > 0.5


def is_spark_vector(fields: Collection[str]) -> bool:
    """Whether a record with these fields is a dense or a sparse vector."""
    return "values" in fields and len(fields) > 1 and {*fields} <= {"values", *_SPARK_FIELDS}


def flattened(table: pa.Table) -> pa.Table:
    """Nested fields as columns with dotted names, and wrapped values as themselves."""
    if not any(map(_is_wrapped, set(table.schema.types))):
        return table
    leaves = chain.from_iterable(map(_leaves, table.column_names, table.columns))
    names, columns = zip(*leaves, strict=True)
    return pa.table(list(columns), list(names), metadata=table.schema.metadata)


def _is_wrapped(kind: pa.DataType) -> bool:
    if is_list(kind):
        return _is_wrapped(kind.value_type) or is_list(kind.value_type)
    return isinstance(kind, pa.StructType | pa.DictionaryType | pa.BaseExtensionType)


def _leaves(name: str, column: pa.Array | pa.ChunkedArray) -> Iterator[tuple[str, pa.Array]]:
    kind = column.type
    if not _is_wrapped(kind):
        yield name, column
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _leaves(name, whole(column).storage)
    elif pa.types.is_dictionary(kind):
        yield from _leaves(name, column.cast(kind.value_type))
    elif is_list(kind):
        only = _only_items(whole(column))
        yield from [(name, column)] if only is None else _leaves(name, only)
    elif is_spark_vector(kind.names):
        yield name.removesuffix(".values") + ".values", column
    elif kind.names == ["list"] and is_list(kind[0].type):  # BigQuery's {list: [{element}]}.
        yield name, column.flatten()[0]
    else:
        for field, inner in zip(kind.names, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{field}", inner)


def _only_items(column: pa.Array) -> pa.Array | None:
    """If most lists hold one item, that item of each, and null for any other list."""
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if 2 * np.count_nonzero(lengths == 1) <= np.count_nonzero(lengths):
        return None
    return column.flatten().take(pa.array(np.cumsum(lengths) - 1, mask=lengths != 1))


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One contiguous array, in a form that all of Arrow's functions take."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def from_polars(data: pl.DataFrame | pl.Series) -> Any:
    """In Arrow's older types, which all of its functions take."""
    return data.to_arrow(compat_level=pl.CompatLevel.oldest())


def without_gaps(column: pa.Array) -> pa.Array:
    """Empty text is a gap too."""
    return column.filter(pc.not_equal(column, "")) if is_text(column.type) else column.drop_null()


def precision_for(kinds: list[pa.DataType]) -> pa.DataType:
    """float32 if it holds every value of these types exactly, else float64."""
    return pa.float32() if _NARROW.issuperset(kinds) else pa.float64()


def keys(column: pa.Array) -> tuple[np.ndarray, Faults]:
    """As text, or None. A whole number is the same key however its column was typed."""
    texts = [
        value
        if value is None
        else str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for value in column.to_pylist()
    ]
    long = (row for row, text in enumerate(texts) if text and len(text) > _LONGEST_KEY)
    return np.array(texts, object), dict.fromkeys(long, f"is over {_LONGEST_KEY:,} characters long")
