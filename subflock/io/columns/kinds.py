"""What a column holds, judged from a sample of it."""

from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns.numbers import numbers
from subflock.io.columns.values import is_list, is_number, is_text, most_match, without_gaps
from subflock.io.columns.vectors import is_packed, packed_type, vectors

_VALUES_JUDGED = 1000
_SHORTEST_PACKED = 32  # Bytes or letters.
_FEW = 20  # A column with up to this many distinct values holds categories, such as "36 months".
_NUMBER = r"[-+]?\.?\d[-+.\deE]*"
_OPENING = r"([A-Za-z][\w.]*)?[\[{(]\s*"
_VECTOR = (
    rf"^\s*({_OPENING})+{_NUMBER}(\),\s*|[\s,;:]+)({_OPENING})?({_NUMBER}|\.\.\.|nan)"
    rf"|^\s*({_NUMBER}[\s,;|]+){{8}}"
)
# A number with a unit or a bound, such as 12.5kg, 3 km, 250ms or <0.01, but not 12A or 3rd.
_QUANTITY = (
    r"^\s*([<>~≤≥]\s*[-+]?[\d.,]+|[-+]?(\d+[.,]\d+\s?|\d[\d.,]*\s)[^\d\s.,:_-]{1,6}"
    r"|[^\d\s]{1,3}\s[\d.,]*\d[.,]\d+|[-+]?\d+([a-mµ][a-z]{1,2}|[°KM]\S?))\s*$"
)


class Kind(Enum):
    NUMBER = "number"
    VECTOR = "vector"
    TIME = "timestamp"
    TEXT = "text"
    EMPTY = "no values"
    UNREAD = "numbers in a form that cannot be read"
    OTHER = "not numbers"


def kind_of(column: pa.Array) -> Kind:
    """Text is a number or a vector if most of its values are; the rest will be rejected."""
    if column.null_count == len(column):
        return Kind.EMPTY
    if is_number(column.type) or pa.types.is_duration(column.type):
        return Kind.NUMBER
    if pa.types.is_temporal(column.type):
        return Kind.TIME
    column = without_gaps(column)
    column = column[:: -(-len(column) // _VALUES_JUDGED) or 1]
    if is_list(column.type) or pa.types.is_struct(column.type):
        return _kind_of_lists(column)
    if is_text(column.type) and (kind := _kind_of_text(column)) is not Kind.TEXT:
        return kind
    if _may_be_floats(column) and (stored := packed_type(column)):
        return Kind.VECTOR if stored == "float32" else Kind.UNREAD
    return Kind.TEXT if is_text(column.type) else Kind.OTHER


def _may_be_floats(column: pa.Array) -> bool:
    """Short codes, and long ones that start alike, can decode to usual numbers by chance."""
    if not is_packed(column) or pc.max(pc.binary_length(column)).as_py() < _SHORTEST_PACKED:
        return False
    return not is_text(column.type) or len(pc.utf8_slice_codeunits(column, 0, 4).unique()) > 1


def _kind_of_lists(column: pa.Array) -> Kind:
    found = vectors(column)
    if 2 * len(found.faults) < np.count_nonzero(found.lengths):
        return Kind.VECTOR
    innermost = column.type
    while is_list(innermost):
        innermost = innermost.value_type
    return (
        Kind.UNREAD if pa.types.is_floating(innermost) or innermost == column.type else Kind.OTHER
    )


def _kind_of_text(column: pa.Array) -> Kind:
    values, faults = numbers(column)
    read = values[~np.isnan(values)]
    if len(read) >= len(faults):
        return Kind.NUMBER if len(read) else Kind.EMPTY
    unread = column.take(list(faults))
    if most_match(unread, _VECTOR):
        return Kind.VECTOR
    if most_match(unread, r"^\s*\d{4}-\d\d-\d\d"):
        return Kind.TIME
    if len(unread.unique()) > _FEW:
        return Kind.UNREAD if most_match(unread, _QUANTITY) else Kind.TEXT
    # Many numbers among a few words, such as "below the limit", are measurements.
    return Kind.UNREAD if len(np.unique(read)) > _FEW else Kind.TEXT
