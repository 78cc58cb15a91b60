"""What a pandas or polars frame says of its own columns, so that errors can name them."""

from typing import Any

from subflock.models.errors import InputError
from subflock.wording import listed


def own_names(rows: Any) -> tuple[str, ...]:
    """A frame's column labels as text, whatever their type. Other rows have none."""
    is_frame = hasattr(rows, "select_dtypes") or hasattr(rows, "get_columns")
    return tuple(map(str, rows.columns)) if is_frame else ()


def require_numeric_columns(rows: Any) -> None:
    """Raises, with their names, if a frame has columns that hold neither numbers nor booleans."""
    if not own_names(rows):
        return
    if hasattr(rows, "select_dtypes"):
        others = list(rows.infer_objects().select_dtypes(exclude=["number", "bool"]).columns)
        cure = 'frame.select_dtypes("number")'
    else:
        kinds = rows.schema.items()
        others = [
            name for name, kind in kinds if not (kind.is_numeric() or kind.to_python() is bool)
        ]
        cure = "frame.select(polars.selectors.numeric())"
    if others:
        raise InputError(
            f"{listed(list(map(str, others)))} cannot be clustered; pass {cure}, less any ids"
        )
