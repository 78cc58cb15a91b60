"""Reads numbers out of Arrow columns, and out of text as spreadsheets show them."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns.values import Faults, is_number, is_text, precision_for
from subflock.models.errors import InputError

# Words for a missing value, and spreadsheets' error cells in any language.
_GAP = r"^(|na|n/a|-?nan|null|none|<na>|\\n|[-–—?.]|#+|#n/?[avd]|#\S+[!?]|err:\d+)$"  # noqa: RUF001
_CURRENCY = (
    r"\s*([a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|brl|[snd][eok]k|pln|kr\.?|zł|kč)\s*"
)
# Each rule rewrites one way to dress a number. Points and commas are left for later.
_DRESS = [
    ("^true$", "1"),
    ("^false$", "0"),
    ("\u2212|^\u2013(\\d)", "-${1}"),
    (r"^(?:np\.\w+|tensor|decimal)\('?([^')]*)'?\)$", "${1}"),
    (rf"^({_CURRENCY}-|-{_CURRENCY})$", "0"),  # Accountants write zero so.
    (rf"{_CURRENCY}|^'", ""),
    (r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}"),
    (r"\s*%$", "e-2"),
    (r"(\d)[\s'\u2019](\d{3})\b", "${1}_${2}"),
    (r"(_\d{3})[\s'\u2019](\d{3})\b", "${1}_${2}"),
]


def _written_with(decimal: str, group: str) -> str:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{group}_]\d{{2,3}})*[{group}_]\d{{3}})"
    return rf"^[-+]?{whole}([{decimal}]\d*)?(e[-+]?\d+)?$"


_FORMS = {".": _written_with(".", ","), ",": _written_with(",", ".")}


def numbers(column: pa.Array, *, decimal_comma: bool = False) -> tuple[np.ndarray, Faults]:
    """Gaps become NaN. So does anything else that is no number, and that is a fault.

    `decimal_comma` counts only where the column's own values leave the mark open.
    """
    if pa.types.is_duration(column.type):
        ticks = np.timedelta64(1, "s") / np.timedelta64(1, column.type.unit)
        return numbers(column.cast(pa.int64()))[0] / ticks, {}
    if is_number(column.type) or pa.types.is_null(column.type):
        values = column.cast(precision_for([column.type]), safe=False)
        return values.to_numpy(zero_copy_only=False), {}
    if not is_text(column.type):
        wrong = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False)).tolist()
        return np.full(len(column), np.nan), dict.fromkeys(wrong, f"is {column.type}, not a number")
    plain = column
    if decimal_comma:
        plain = pc.replace_substring(pc.replace_substring(plain, ".", "x"), ",", ".")
    if 0 in pc.binary_length(plain).to_numpy(zero_copy_only=False):
        plain = pc.if_else(pc.equal(plain, ""), None, plain)
    with suppress(pa.ArrowInvalid):  # Most columns need no more than this.
        return plain.cast(pa.float64()).to_numpy(zero_copy_only=False), {}
    text = _undressed(column)
    mark = _proven_mark(text) or ("," if decimal_comma else ".")
    digits = text.str.replace_all("[,_]" if mark == "." else "[._]", "").str.replace(",", ".")
    is_written = text.str.contains(_FORMS[mark] + "|^[-+]?inf(inity)?$")
    values = digits.cast(pl.Float64, strict=False).set(~is_written.fill_null(False), None)
    wrong = (values.is_null() & ~text.str.contains(_GAP)).arg_true().to_list()
    return values.to_numpy(writable=True), {
        row: f"is {value.strip()[:40]!r}, not a number"
        for row, value in zip(wrong, column.take(pa.array(wrong, "int64")).to_pylist(), strict=True)
    }


def _undressed(column: pa.Array) -> pl.Series:
    text = pl.Series(column).str.strip_chars().str.to_lowercase()
    dressed = text.str.contains(r"[^-+.,\de]|\d-$").arg_true()
    if not len(dressed):
        return text
    plain = pl.first().str.normalize("NFKC")
    for pattern, replacement in _DRESS:
        plain = plain.str.replace_all(pattern, replacement)
    return text.scatter(dressed, text[dressed].to_frame().select(plain).to_series())


def _proven_mark(text: pl.Series) -> str | None:
    """The decimal mark of most of the values that can be read with only one."""
    points, commas = (text.str.contains(form) for form in _FORMS.values())
    lead = int((points & ~commas).sum()) - int((commas & ~points).sum())
    return "." if lead > 0 else "," if lead else None


def decimal_mark(columns: Mapping[str, pa.Array], delimiter: str) -> str | None:
    """The decimal mark of a table's columns of numbers, or None if no value shows or needs one.

    Raises:
        InputError: If values such as `1.512` could as well be thousands as decimals.
    """
    texts = {name: column for name, column in columns.items() if is_text(column.type)}
    if not texts:
        return None
    values = pa.chunked_array([column.cast(pa.large_string()) for column in texts.values()])
    marked = values.filter(pc.or_(*(pc.match_substring(values, mark) for mark in _FORMS)))
    if not len(marked):
        return None
    if mark := _proven_mark(_undressed(marked[:1000])) or _proven_mark(_undressed(marked)):
        return mark
    for name, column in texts.items():
        text = _undressed(column)
        if not len(open_ := text.filter(text.str.contains(r"^[-+]?\d+[.,]\d{3}(e-2)?$"))):
            continue
        mark, other = (",", ".") if "," in open_[0] else (".", ",")
        # A writer of decimals gives every value three of them, or drops the zeros at the end.
        is_grouped = text.str.contains(r"^[-+]?[1-9]\d*$").any() and open_.str.ends_with("0").any()
        if mark == ("," if delimiter == ";" else "."):
            if not (is_grouped and delimiter):
                return mark
        elif is_grouped or delimiter in (",", ""):
            return other
        raise InputError(
            f"in the column {name!r}, {open_[0]} could have a decimal mark or a thousands "
            "separator; say which with --decimal_mark point or comma"
        )
    return None
