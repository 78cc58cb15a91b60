"""Chooses the columns to cluster on, from a sample of the rows and whatever the user said."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from subflock.io.columns.classifier import RARE, ColumnClassifier
from subflock.io.columns.kept import kept_type
from subflock.io.columns.kinds import Kind
from subflock.io.columns.layout import Layout
from subflock.io.columns.numbers import decimal_mark
from subflock.io.columns.texts import as_texts, embedding_width
from subflock.io.columns.times import TIME_UNITS
from subflock.io.columns.values import flattened, spells_integers
from subflock.io.columns.vectors import vectors
from subflock.io.formats.base import MIXED, Chunk
from subflock.models.block import MAX_WIDTH, Block, Reject, check_width
from subflock.models.errors import InputError, require_choice
from subflock.models.model import Model, embedding_name, encoder_of

MISSING_POLICIES = ("auto", "reject", "keep")
DECIMAL_MARKS = {"auto": None, "point": ".", "comma": ","}
# Gaps this common belong to the table; rarer ones mark a faulty row.
COMMON_GAPS = 0.02
_FEWEST_GAPS_THAT_REFUTE = 20
# In the message of an error that a look at all the rows would mend. Runners keep only the text.
REFUTED = "unlike the first rows"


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
    decimal_mark: str = "auto"
    text_field: str | None = None
    embed: str | None = None
    gaps_are_harmless: bool = False  # Then "auto" keeps a table's incomplete rows, however few.
    watched: Sequence[str] = ()  # Read besides a model's own columns, if the rows have them.

    def __post_init__(self) -> None:
        require_choice("missing", self.missing, MISSING_POLICIES)
        require_choice("decimal_mark", self.decimal_mark, DECIMAL_MARKS)
        require_choice("time_unit", self.time_unit, TIME_UNITS)
        if self.columns and self.vector_field:
            raise InputError("give either columns or vector_field, not both")
        if self.embed and not self.text_field:
            raise InputError("--embed needs --text_field, the field that holds the text")
        if self.embed and (self.columns or self.vector_field):
            raise InputError("--embed makes the vector, so leave out --columns and --vector_field")
        if any(isinstance(names, str) for names in (self.columns, self.exclude, self.keep_columns)):
            raise InputError("columns are given as a list of names, not as one string")

    def given(self) -> list[str]:
        """The names of the options that the user set."""
        default = ColumnChoice(gaps_are_harmless=self.gaps_are_harmless)
        return [
            name for name, value in vars(self).items() if value and value != vars(default)[name]
        ]

    def for_model(self, model: Model) -> "ColumnChoice":
        if self.embed and model.embed and Path(self.embed).name != Path(model.embed).name:
            raise InputError(f"the model was fitted with --embed {model.embed}; give that one")
        return replace(self, gaps_are_harmless=model.takes_gaps, watched=model.watched_columns)


def choose_layout(
    sample: Chunk,
    choice: ColumnChoice,
    *,
    model_columns: tuple[str, ...] = (),
    timed: bool = False,
    is_whole: bool = False,
    by_name_only: bool = False,
    unsuited: Mapping[str, str] | None = None,
) -> Layout:
    """Unless the sample `is_whole`, the layout says what the other rows must still bear out.

    With `by_name_only`, any sample of the same rows gives the same choice. The `unsuited` columns
    are left out, for the reasons given, unless they are asked for.
    """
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
    classifier = ColumnClassifier(sample, is_whole=is_whole, by_name_only=by_name_only)
    columns = classifier.columns
    roles: dict[str, Any] = {
        "id_field": choice.id_field or classifier.id_field(),
        "weight_field": choice.weight_field,
        "time_field": choice.time_field or (classifier.time_field() if timed else None),
        "key_field": choice.key_field,
        "text_field": choice.text_field,
    }
    left_out = {
        classifier.existing(name): f"the {role.removesuffix('_field')}"
        for role, name in roles.items()
        if name
    }
    left_out |= dict.fromkeys(classifier.matching(choice.exclude), "excluded")
    if choice.text_field:
        as_texts(columns[choice.text_field])  # Raises unless it is text.
    is_chosen = False
    if choice.embed:
        features: dict[str, int | None] = {
            embedding_name(choice.embed): embedding_width(choice.embed)
        }
        left_out = dict.fromkeys(columns, "not the text") | left_out
        del left_out[choice.text_field or ""]
    else:
        features, left_out, is_chosen = _features(
            classifier, choice, model_columns, left_out, unsuited or {}
        )
    scalars = {name: columns[name] for name, width in features.items() if width is None}
    if (total := sum(width or 1 for width in features.values())) > MAX_WIDTH:
        is_sparse = len(features) == 1 and vectors(columns[next(iter(features))]).counts is not None
        check_width(total, sparse=is_sparse)
    whole_ids = (
        sample.untyped
        and roles["id_field"] is not None
        and spells_integers(columns[roles["id_field"]])
    )
    mark = DECIMAL_MARKS[choice.decimal_mark] or decimal_mark(scalars, sample.delimiter)
    decimal_comma = mark == "," if mark else sample.delimiter == ";"
    spelled = {field.name for field in table.schema if sample.delimiter or field.type == MIXED}
    kept = {
        name: kept_type(columns[name], is_spelled=name in spelled, decimal_comma=decimal_comma)
        for name in classifier.matching(choice.keep_columns)
        if not name == roles["id_field"] == "id"
    }
    # Other rows may have numbers where these have none, or under a new name.
    doubts = {Kind.EMPTY.value, RARE, *[Kind.TEXT.value] * sample.untyped}
    ignored = [name for name, reason in left_out.items() if reason not in doubts]
    layout = Layout(
        features=features,
        kept=kept,
        **roles,
        whole_ids=whole_ids,
        time_unit=choice.time_unit,
        embed=choice.embed,
        left_out=left_out,
        decimal_comma=decimal_comma,
        is_mark_open=not (mark or is_whole),
        ignored=ignored if is_chosen and scalars and not is_whole else None,
    )
    if choice.missing == "reject" or (choice.missing == "auto" and not scalars):
        return layout
    values = layout.to_block(sample)[0].values
    if choice.missing == "auto" and not (choice.gaps_are_harmless or has_common_gaps(values, 1)):
        return replace(layout, expects_few_gaps=not is_whole)
    return layout.keeping_gaps(values)


def _features(
    classifier: ColumnClassifier,
    choice: ColumnChoice,
    model_columns: tuple[str, ...],
    left_out: dict[str, str],
    unsuited: Mapping[str, str],
) -> tuple[dict[str, int | None], dict[str, str], bool]:
    """The columns to use with their widths, the reasons for the others, and whether we chose."""
    named = classifier.matching(choice.columns) or (
        [classifier.existing(choice.vector_field)] if choice.vector_field else []
    )
    encoder = encoder_of(model_columns)
    if encoder and not named and Kind.VECTOR not in classifier.kinds.values():
        raise InputError(f"the model was fitted on text; give --text_field, and --embed {encoder}")
    used = [name for name in named if left_out.get(name) != "excluded"] or classifier.holding(
        model_columns
    )
    if used and not named:
        used += [name for name in choice.watched if name in classifier.columns]
    if is_chosen := not used:
        left_out = classifier.reasons_to_leave_out({**unsuited, **left_out})
        used = [name for name in classifier.columns if name not in left_out]
    else:
        left_out = dict.fromkeys(classifier.columns, "not asked for") | left_out
    for name in used:
        left_out.pop(name, None)
    if not used:
        found = ", ".join(f"{name} ({reason})" for name, reason in list(left_out.items())[:8])
        raise InputError(
            f"no column holds numbers to cluster: {found}. Name some with --columns, or cluster "
            "text with --text_field and --embed"
        )
    features = {
        name: classifier.width(name, is_vector=bool(choice.vector_field) and name in named)
        for name in used
    }
    return features, left_out, is_chosen


def has_common_gaps(values: np.ndarray, fewest: int = _FEWEST_GAPS_THAT_REFUTE) -> bool:
    if not np.isnan(values.min(initial=0)):  # Far quicker than a look at each row.
        return False
    return bool(np.isnan(values).any(axis=1).sum() > max(fewest, COMMON_GAPS * len(values)))


def new_features(layout: Layout, chunk: Chunk) -> list[str]:
    """The columns that these rows would have had used, and that the layout does not use."""
    if layout.ignored is None:
        return []
    table = flattened(chunk.table)
    known = {*layout.ignored, *layout.wanted.numbers, *layout.wanted.others}
    if not (others := [name for name in table.column_names if name not in known]):
        return []
    classifier = ColumnClassifier(replace(chunk, table=table.select(others)), is_whole=True)
    return [name for name in others if not classifier.reason(name)]


def verified_block(layout: Layout, chunk: Chunk, file: str) -> tuple[Block, list[Reject]]:
    """The layout's block, unless these rows refute what was guessed from the first ones."""
    if found := new_features(layout, chunk):
        raise InputError(
            f"{REFUTED}, later ones have numbers in {found[0]!r}; name the columns to use"
        )
    block, rejects = layout.to_block(chunk, file)
    if layout.expects_few_gaps and has_common_gaps(block.values):
        raise InputError(
            f"{REFUTED}, many later ones have empty cells; set `missing` to keep or to reject"
        )
    return block, rejects
