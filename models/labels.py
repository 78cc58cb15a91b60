"""Rows with the clusters that a model gave them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from subflock.models.block import USUAL_WEIGHT, Block, Reject
from subflock.models.model import NOISE, Model


class Assignment(NamedTuple):
    """One row's cluster.

    Attributes:
        cluster: Its id; -1 is noise. None if a stream has no model yet.
        score: For RPHash, the distance from the centre. For P3C+, the probability of the label.
        id: The value of the row's id field.
        file: The file or the partition that it came from.
        row: Its number there, from 0.
        element: The row itself, if it came as an element of its own.
    """

    cluster: int
    score: float
    id: Any = None
    file: str | None = None
    row: int | None = None
    element: Any = None


class LabelledBlock(NamedTuple):
    """A block with `clusters` and `scores`, each of shape (rows,).

    `version` is that of the stream's model that labelled it. Before the first, both are masked.
    """

    block: Block
    clusters: np.ndarray
    scores: np.ndarray
    version: int | None = None

    def assignments(self) -> Iterator[Assignment]:
        """The same, row by row."""
        block, blank = self.block, [None] * len(self.block)
        ids = blank if block.ids is None else block.ids.to_pylist()
        rows = blank if block.rows is None else block.rows.tolist()
        files = [block.file] * len(block)
        return map(Assignment, self.clusters.tolist(), self.scores.tolist(), ids, files, rows)


def labelled(
    model: Model | None, items: Iterable[Block | Reject]
) -> Iterator[LabelledBlock | Reject]:
    for item in items:
        if isinstance(item, Reject):
            yield item
        elif model is None:
            yield from (item.reject(row, "no model yet") for row in range(len(item)))
        else:
            block, rejects = model.admit(item)
            yield from rejects
            if len(block):
                yield LabelledBlock(block, *model.label(block))


def live_labels(model: Any, block: Block) -> LabelledBlock:
    """By a stream's latest `RPHashModel`, if it has one. The rows have been screened.

    A row that a baseline found usual is left out, unless it is in a cluster of such rows.
    """
    if model and block.width == len(model.columns):
        (clusters, scores), version = model.label(block), model.version
    else:
        version = None
        clusters, scores = (np.ma.masked_all(len(block), kind) for kind in (np.int64, float))
    if block.weights is not None:
        takers = model.ids[model.takes_usual] if model and model.takes_usual is not None else []
        is_owned = np.isin(np.ma.filled(clusters, NOISE), takers)
        kept = np.flatnonzero(is_owned | (block.weights != USUAL_WEIGHT))
        block, clusters, scores = block.take(kept), clusters[kept], scores[kept]
    return LabelledBlock(block, clusters, scores, version)
