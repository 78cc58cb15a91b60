"""Chooses the columns to cluster on, from a sample of the rows and whatever the user said."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from subflock.io.columns.classifier import ColumnClassifier
from subflock.io.columns.kept import kept_type
from subflock.io.columns.layout import Layout
from subflock.io.columns.values import (
    TIME_UNITS,
    flattened,
    spells_integers,
    whole,
)
from subflock.io.formats.base import Chunk
from subflock.models.block import check_width
from subflock.models.errors import InputError, require_choice
from subflock.models.model import Model

MISSING_POLICIES = ("auto", "reject", "keep")
# Gaps this common belong to the table; rarer ones mark a faulty row.
_COMMON_GAPS = 0.02


@dataclass(frozen=True)
class ColumnChoice:
    """What the user said about columns. `columns` and `exclude` take names and shell patterns."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    vector_field: str | None = None
    id_field: str | None = None
    weight_field: str | None = None
    missing: str = "auto"
    keep_columns: Sequence[str] = ()
    time_field: str | None = None
    time_unit: str = "s"
    key_field: str | None = None
    gaps_are_harmless: bool = False  # Then "auto" keeps a table's incomplete rows, however few.
    watched: Sequence[str] = ()  # Read besides a model's own columns, if the rows have them.

    def __post_init__(self) -> None:
        require_choice("missing", self.missing, MISSING_POLICIES)
        require_choice("time_unit", self.time_unit, TIME_UNITS)
        if self.columns and self.vector_field:
            raise InputError("give either columns or vector_field, not both")
        if any(isinstance(names, str) for names in (self.columns, self.exclude, self.keep_columns)):
            raise InputError("columns are given as a list of names, not as one string")

    def given(self) -> list[str]:
        """The names of the options that the user set."""
        default = ColumnChoice(gaps_are_harmless=self.gaps_are_harmless)
        return [
            name for name, value in vars(self).items() if value and value != vars(default)[name]
        ]

    def for_model(self, model: Model) -> "ColumnChoice":
        return replace(self, gaps_are_harmless=model.takes_gaps, watched=model.watched_columns)


def choose_layout(
    sample: Chunk,
    choice: ColumnChoice,
    *,
    model_columns: tuple[str, ...] = (),
    timed: bool = False,
    by_name_only: bool = False,
) -> Layout:
    """With `by_name_only`, any sample of the same rows gives the same choice."""
    table = flattened(sample.table)
    if not len(table):
        raise InputError(
            f"no row can be read: {sample.rejects[0].reason}"
            if sample.rejects
            else "there are no rows"
        )
    if len(set(table.column_names)) < table.num_columns:
        raise InputError(
            f"two columns are named {Counter(table.column_names).most_common(1)[0][0]!r}"
        )
    check_width(table.num_columns)
    columns = {
        name: whole(column) for name, column in zip(table.column_names, table.columns, strict=True)
    }
    classifier = ColumnClassifier(columns, sample, by_name_only)
    roles: dict[str, Any] = {
        "id_field": choice.id_field or classifier.id_field(),
        "weight_field": choice.weight_field,
        "time_field": choice.time_field or (classifier.time_field() if timed else None),
        "key_field": choice.key_field,
    }
    left_out = {
        classifier.existing(name): f"the {role.removesuffix('_field')}"
        for role, name in roles.items()
        if name
    }
    left_out |= dict.fromkeys(classifier.matching(choice.exclude), "excluded")
    named = classifier.matching(choice.columns) or (
        [classifier.existing(choice.vector_field)] if choice.vector_field else []
    )
    used = [name for name in named if left_out.get(name) != "excluded"] or classifier.holding(
        model_columns
    )
    if used and not named:
        used += [name for name in choice.watched if name in columns]
    if used:
        left_out = dict.fromkeys(columns, "not asked for") | left_out
    else:
        left_out = classifier.reasons_to_leave_out(left_out)
        used = [name for name in columns if name not in left_out]
    for name in used:
        left_out.pop(name, None)
    if not used:
        found = ", ".join(f"{name} ({reason})" for name, reason in list(left_out.items())[:8])
        raise InputError(f"no column holds numbers to cluster: {found}. Name some with --columns")
    features = {
        name: classifier.width(name, is_vector=name == choice.vector_field) for name in used
    }
    check_width(sum(width or 1 for width in features.values()))
    whole_ids = (
        sample.untyped
        and roles["id_field"] is not None
        and spells_integers(columns[roles["id_field"]])
    )
    is_spelled = sample.untyped and set(table.schema.types) == {pa.string()}
    kept = {
        name: kept_type(columns[name], is_spelled=is_spelled, decimal_comma=sample.decimal_comma)
        for name in classifier.matching(choice.keep_columns)
        if not name == roles["id_field"] == "id"
    }
    layout = Layout(
        features=features,
        kept=kept,
        **roles,
        whole_ids=whole_ids,
        time_unit=choice.time_unit,
        left_out=left_out,
    )
    return _with_gap_policy(layout, sample, choice)


def _with_gap_policy(layout: Layout, sample: Chunk, choice: ColumnChoice) -> Layout:
    policy = choice.missing
    if policy == "reject" or (policy == "auto" and not layout.scalars):
        return layout
    values = layout.to_block(sample)[0].values
    incomplete = np.isnan(values).any(axis=1).sum()
    if (
        policy == "auto"
        and not choice.gaps_are_harmless
        and incomplete <= max(1, _COMMON_GAPS * len(values))
    ):
        return layout
    typical = (
        np.ma.median(np.ma.masked_invalid(values), axis=0).filled(0)
        if len(values)
        else np.zeros(values.shape[1])
    )
    return replace(layout, typical=typical)
