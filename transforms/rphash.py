"""FitRPHash: streamingRPHash as a Beam transform."""

from typing import Any

import apache_beam as beam

from subflock.io.columns.choice import ColumnChoice
from subflock.models.errors import InputError
from subflock.models.rphash.settings import ClusterCount, RPHashSettings
from subflock.models.rphash.steps import first_step
from subflock.transforms.passes import RunPasses
from subflock.transforms.rejects import RejectingTransform


class FitRPHash(RejectingTransform):
    """Rows to a `PCollection[RPHashModel]`, with a model for each window and pane.

    The input may be bounded or unbounded, under any windowing. An element is the output of
    `ReadVectors`, a list, a numpy row, a schema row, a dict, a 2-d array or an Arrow batch.

    Args:
        n_clusters: How many clusters, or "auto".
        variant: "adaptive", or "paper" for the method as published.
        metric: "euclidean" or "cosine".
        scale: Whether to divide each column by its standard deviation.
        noise: Whether scattered rows are left out as noise. "auto" implies it.
        refine: Further passes of Lloyd's iteration, for bounded input.
        seed: Shared by all workers.
        **choice: For rows with named fields: `columns`, `exclude`, `vector_field`, `id_field`,
            `weight_field` or `missing`.
    """

    def __init__(
        self,
        n_clusters: ClusterCount,
        *,
        variant: str = "adaptive",
        metric: str = "euclidean",
        scale: bool = False,
        noise: bool = False,
        refine: int = 0,
        seed: int = 0,
        **choice: Any,
    ) -> None:
        super().__init__()
        self._settings = RPHashSettings(
            n_clusters=n_clusters,
            variant=variant,
            metric=metric,
            scale=scale,
            noise=noise,
            refine=refine,
            seed=seed,
        )
        self._choice = ColumnChoice(**choice)
        if self._choice.key_field:
            raise InputError(
                "FitRPHash makes one model for each window; `subflock stream` has keys"
            )

    def expand(self, rows: beam.PCollection) -> Any:
        return self._result(*(rows | RunPasses(first_step(self._settings), self._choice)))
