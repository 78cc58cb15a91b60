"""Columns that are copied from the input to the output, in one type as far as their values allow."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns.values import is_text, spells_integers

_WHOLE, _DECIMAL = str(pa.int64()), str(pa.float64())


def kept_type(sample: pa.Array, *, is_spelled: bool, decimal_comma: bool) -> str | None:
    """Arrow's name for the type of number that the column holds, if it must be settled by us.

    `is_spelled` means that the format has only text.
    """
    has_text = is_spelled and pc.any(pc.not_equal(sample, "")).as_py()
    kind = str((as_kept(sample, _WHOLE, decimal_comma) if has_text else sample).type)
    return kind if kind in (_WHOLE, _DECIMAL) else None


def as_kept(column: pa.Array, kind: str | None, decimal_comma: bool) -> pa.Array:
    """No value is lost: if one does not fit the type, the column gets a wider one or stays text."""
    if kind is None:
        return column
    if not is_text(column.type):
        with suppress(pa.ArrowException):
            return column.cast(pa.type_for_alias(kind))
        return column
    text = pc.if_else(pc.equal(column, ""), None, column)
    if kind == _WHOLE and spells_integers(text):
        return text.cast(pa.int64())
    # Leading zeros and a long run of digits mark a code, which a float would change.
    point = "," if decimal_comma else r"\."
    form = rf"^-?(0|[1-9]\d{{0,14}})({point}\d+)?([eE][-+]?\d{{1,2}})?$"
    if pc.all(pc.match_substring_regex(text, form)).as_py():
        return pc.replace_substring(text, ",", ".").cast(pa.float64())
    return pa.nulls(len(text), pa.type_for_alias(kind)) if text.null_count == len(text) else column
