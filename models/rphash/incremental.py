"""A fit in memory that takes rows batch by batch, and works out its results only when asked."""

from functools import cached_property
from typing import Any

import numpy as np

from subflock.models.block import Block
from subflock.models.kernels.sparse import Matrix
from subflock.models.model import NOISE
from subflock.models.rphash.model import RPHashModel
from subflock.models.steps import PassAccumulator, Step

# `partial_fit` copies a batch of up to this size. A larger one would take as long to copy as to
# cluster, so only rows of the second size are copied, from all over it, to notice a change by.
_COPIED_BYTES, _WITNESS_BYTES = 4 << 20, 1 << 17


class Sketched:
    """A pass's summary, and the model that is worked out from it only when someone asks."""

    def __init__(self, step: Step[Any], block: Block, earlier: "Sketched | None" = None) -> None:
        self.step = step
        self.rows: PassAccumulator = earlier.rows if earlier else PassAccumulator()
        self.rows.add_strictly(step, block)
        # The centres behind the last labels that were read, whose numbers later models keep.
        self.numbered: np.ndarray | None = earlier.numbered if earlier else None
        self.batch: LastBatch | None = None

    @cached_property
    def model(self) -> Any:
        model: Any = self.rows.advance(self.step)
        return model if self.numbered is None else model.in_order_of(self.numbered)

    @cached_property
    def measures(self) -> tuple[np.ndarray, float]:
        """The labels and the inertia of the last batch."""
        assert self.batch
        measures = measure(self.model, self.batch.block())
        self.numbered, self.batch = self.model.centers, None
        return measures


class LastBatch:
    """Rows that may be asked about later, by when their owner may have written over them."""

    def __init__(self, block: Block) -> None:
        self._weights = None if block.weights is None else block.weights.copy()
        is_copied = block.is_sparse or block.nbytes <= _COPIED_BYTES
        self._stride = 1 if is_copied else block.nbytes // _WITNESS_BYTES
        self._copy = (block.values if is_copied else block.values[:: self._stride]).copy()
        self._values: Matrix | None = self._copy if is_copied else block.values

    def __getstate__(self) -> dict[str, Any]:
        """A large batch is the caller's, and is not saved with the estimator."""
        return vars(self) | ({} if self._stride == 1 else {"_values": None})

    def block(self) -> Block:
        if self._values is None or not (
            self._stride == 1 or np.array_equal(self._values[:: self._stride], self._copy)
        ):
            raise AttributeError(
                "the last batch was too large to copy, and has been changed or left behind since; "
                "read labels_ straight after partial_fit, or call predict"
            )
        return Block(self._values, weights=self._weights)


def measure(model: RPHashModel, block: Block) -> tuple[np.ndarray, float]:
    """The rows' labels, and the weighted sum of their squared distances, noise aside."""
    _, labels, distances = model.locate(block.values, gaps=False)
    squared = np.where(labels == NOISE, 0, distances**2)
    return labels, float((squared if block.weights is None else squared * block.weights).sum())
