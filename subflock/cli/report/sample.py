"""Some of a run's rows, read again from its input and labelled by its model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from subflock.io.cache import Decoded
from subflock.io.columns.choice import ColumnChoice
from subflock.io.columns.kinds import Kind, kind_of
from subflock.io.columns.layout import Layout
from subflock.io.columns.values import flattened, whole
from subflock.io.formats.base import Span
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import find_files, wrap_read_errors
from subflock.io.input import Input
from subflock.io.parts import Part
from subflock.models.block import Block
from subflock.models.errors import InputError
from subflock.models.kernels.threads import run_ahead
from subflock.models.model import Model
from subflock.wording import short

_ARRAYS = ("values", "labels", "scores", "draws", "is_named")
_TYPICAL_ROWS = 5
_ROWS, _VALUES = 20_000, 8_000_000
_CHUNKS_READ = 32
_TEXT_COLUMNS = 4


@dataclass(frozen=True)
class Sample:
    """`notes` has a name for each row, then its text columns. `draws` are uniform from 0 to 1."""

    values: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    draws: np.ndarray
    is_named: np.ndarray
    notes: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: np.ndarray) -> "Sample":
        arrays = {name: getattr(self, name)[which] for name in _ARRAYS}
        return Sample(**arrays, notes={name: column[which] for name, column in self.notes.items()})

    def __add__(self, other: "Sample") -> "Sample":
        arrays = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _ARRAYS
        }
        notes = {name: np.append(column, other.notes[name]) for name, column in self.notes.items()}
        return Sample(**arrays, notes=notes)

    def fair(self) -> "Sample":
        """Without the rows that were kept only for being typical."""
        return self[np.argsort(self.draws)[: _capacity(self.values)]]

    def typical(self, cluster: int) -> "Sample":
        members = np.flatnonzero((self.labels == cluster) & self.is_typical)
        return self[members[np.argsort(self.scores[members], kind="stable")]]

    @cached_property
    def is_typical(self) -> np.ndarray:
        """Whether each row is among the nearest to its centre. Repeats of a row count once."""
        firsts = np.unique(self.labels + 1j * self.scores, return_index=True)[1]
        found = np.zeros(len(self), np.bool_)
        found[firsts] = ranks_within(self.labels[firsts], self.scores[firsts]) < _TYPICAL_ROWS
        return found

    def named(self, names: list[str]) -> "Sample":
        places = [self._places[name] for name in names if name in self._places]
        return self[np.array(places, np.int64)]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(next(iter(self.notes.values())))}


def read_sample(model: Model, description: dict[str, Any], ids: set[str]) -> Sample:
    """A large input is read in stretches from all over it. Rows with these ids are always kept."""
    layout, rng, sample = _layout(model, description), np.random.default_rng(0), None
    for block, _ in run_ahead(_tasks(description["inputs"], layout)):
        if not len(block := model.admit(block)[0]):
            continue
        if block.is_sparse:
            raise InputError("they are sparse, and too wide to draw")
        is_named = np.zeros(len(block), np.bool_)
        if ids and block.ids is not None:
            is_named[:] = [str(id_) in ids for id_ in block.ids.to_pylist()]
        found = Sample(block.values, *model.label(block), rng.random(len(block)), is_named, {})
        kept = _worth_keeping(found)
        found = replace(found[kept], notes=_notes(block.take(kept), layout))
        sample = found if sample is None else (both := sample + found)[_worth_keeping(both)]
    if sample is None:
        raise InputError("none of its rows fits the model")
    return sample


def ranks_within(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's place, from 0, among those with its label."""
    order = np.lexsort((values, labels))
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def _capacity(values: np.ndarray) -> int:
    return min(_ROWS, _VALUES // values.shape[1])


def _worth_keeping(rows: Sample) -> np.ndarray:
    keep = rows.is_typical | rows.is_named
    keep[np.argsort(rows.draws)[: _capacity(rows.values)]] = True
    return np.flatnonzero(keep)


def _layout(model: Model, description: dict[str, Any]) -> Layout:
    """The run's own columns, and those that tell people what a row is. Excluded ones stay out."""
    left_out = description["left_out"]
    id_field = next((name for name, reason in left_out.items() if reason == "the id"), None)
    choice = ColumnChoice(id_field=id_field, missing=description["missing"])
    source = Input.open(max(description["inputs"][:100], key=_size), choice, model.columns)
    table = flattened(source.sample.table)
    telling = [
        name
        for name, reason in left_out.items()
        if name in table.column_names
        and reason not in ("excluded", "the id")
        and (reason == "a label" or kind_of(whole(table[name])) is Kind.TEXT)
    ]
    return replace(source.layout, id_field=id_field, kept=dict.fromkeys(telling[:_TEXT_COLUMNS]))


def _size(path: str) -> int:
    """The first shards of an input can be empty."""
    return find_files(path)[0].size


def _tasks(paths: list[str], layout: Layout) -> Iterator[Callable[[], Decoded]]:
    paths = paths[:: -(-len(paths) // (8 * _CHUNKS_READ))]
    share = max(1, _CHUNKS_READ // len(paths))
    for path in paths:
        with wrap_read_errors(path):
            spans = open_reader(path).cut(min(share, 8)) if share > 1 else [Span()]
        for span in spans:
            part = Part(spans=((path, span),), layout=layout)
            yield from islice(part.tasks(), share // len(spans))


def _notes(block: Block, layout: Layout) -> dict[str, np.ndarray]:
    assert block.file and block.rows is not None
    if layout.id_field:
        columns = {layout.id_field: block.ids.to_pylist()}
    else:
        columns = {
            "file and row": [f"{PurePosixPath(block.file).name}: {row}" for row in block.rows]
        }
    columns |= block.extras.to_pydict() if block.extras is not None else {}
    return {
        name: np.array(
            ["" if value is None else short(str(value), 160) for value in column], object
        )
        for name, column in columns.items()
    }
