"""FitRPHash and FitP3C: rows to models."""

from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from subflock.io.columns.choice import ColumnChoice
from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.settings import P3CSettings
from subflock.models.p3c.steps import first_step as first_p3c_step
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.settings import ClusterCount, RPHashSettings
from subflock.models.rphash.steps import SketchStep, first_step
from subflock.models.steps import Step
from subflock.models.stream.budget import BATCH_BUDGET, Budget
from subflock.transforms.aligning import AlignColumns, may_disagree
from subflock.transforms.base import REJECTS, Keyable, RejectingTransform
from subflock.transforms.gathering import GatherRows
from subflock.transforms.merging import fires_once
from subflock.transforms.passes import AdvanceFirst, RunPasses
from subflock.transforms.read import CacheParts, part_count
from subflock.transforms.shards import SummarizeWindows
from subflock.transforms.windows import IntoOwnWindows, windowing_of


class FitRPHash(Keyable, RejectingTransform):
    """streamingRPHash: rows to an `RPHashModel` for each window and pane.

    The input may be bounded or not, under any windowing. An element is the output of `ReadVectors`,
    a `Block`, a list, a numpy row, a schema row, a dict, a data frame, an Arrow batch or an array of
    shape (rows, columns). In a stream's fixed or sliding windows with the default trigger and no
    allowed lateness, a late row becomes a `LateRow` among the rejects.

    Args:
        n_clusters: How many clusters, or "auto".
        variant: "adaptive", or "paper" for the method as published.
        metric: "euclidean" or "cosine".
        scale: Whether to divide each column by its standard deviation.
        noise: Whether scattered rows are left out as noise. "auto" implies it.
        refine: Further passes of Lloyd's iteration, for bounded input.
        seed: Shared by all workers.
        columns: For rows with named fields, the names or patterns of those to cluster on.
        exclude: Those to leave out.
        vector_field: The field that holds each row's vector.
        id_field: The field that names each row.
        weight_field: The field that holds each row's weight.
        missing: "keep" or "reject" rows with gaps; "auto" keeps them if they are common.
        text_field: The field of text from which clusters get examples and keywords.
        embed: A Sentence Transformers model's name or folder, to make vectors from that text.

    Example:
        >>> models = rows | beam.WindowInto(FixedWindows(60)) | FitRPHash(10)
        >>> by_tenant = keyed_rows | FitRPHash.PerKey("auto", metric="cosine")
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
        columns: Sequence[str] = (),
        exclude: Sequence[str] = (),
        vector_field: str | None = None,
        id_field: str | None = None,
        weight_field: str | None = None,
        missing: str = "auto",
        text_field: str | None = None,
        embed: str | None = None,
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
        self._choice = ColumnChoice(
            columns,
            exclude,
            vector_field,
            id_field,
            weight_field,
            missing,
            text_field=text_field,
            embed=embed,
        )

    def expand(self, rows: beam.PCollection) -> Any:
        step, windowing = first_step(self._settings), windowing_of(rows)
        closes_once = fires_once(rows) and not rows.windowing.allowed_lateness.micros
        if rows.is_bounded or not (windowing and closes_once) or len(step.passes) > 1:
            models, *rejects = _fitted(rows, step, self._choice, self._is_keyed)
            models = self._for_user(models, RPHashModel)
        else:
            assert isinstance(step, SketchStep)
            batches = rows | GatherRows(self._choice, keyed=self._is_keyed, timed=True)
            summaries, starts, *rejects = batches | SummarizeWindows(step, windowing)
            fitted = summaries | "Advance" >> AdvanceFirst(step)
            placed = fitted.main | "Place" >> beam.Map(
                lambda pair: (pair[0][1], (pair[0][0], pair[1]))
            )
            models = self._for_user(placed | IntoOwnWindows(windowing), RPHashModel)
            models.subflock_window_starts = starts  # For TrackClusters.
            rejects.append(fitted[REJECTS])
        return self._result(models, *rejects)


class FitP3C(RejectingTransform):
    """P3C+-MR: bounded rows, as `FitRPHash` takes them, to one `P3CModel`.

    Every pass is in the one graph, and a pass that turns out not to be needed reads nothing.

    Args:
        variant: "adaptive", or a published one: "mvb", "naive", "light" or "original".
        seed: Chooses the sample.
        columns: For rows with named fields, the names or patterns of those to cluster on.
        exclude: Those to leave out.
        vector_field: The field that holds each row's vector.
        id_field: The field that names each row, and so is not clustered.
        missing: "reject" rejects rows with gaps, which are otherwise judged on their other columns.

    Example:
        >>> pipeline | ReadVectors("customers.csv") | FitP3C() | beam.Map(lambda model: model.sql())
    """

    def __init__(
        self,
        *,
        variant: str = "adaptive",
        seed: int = 0,
        columns: Sequence[str] = (),
        exclude: Sequence[str] = (),
        vector_field: str | None = None,
        id_field: str | None = None,
        missing: str = "auto",
    ) -> None:
        super().__init__()
        self._step = first_p3c_step(P3CSettings(variant=variant, seed=seed))
        self._choice = ColumnChoice(
            columns, exclude, vector_field, id_field, missing=missing, gaps_are_harmless=True
        )

    def expand(self, rows: beam.PCollection) -> Any:
        models, *rejects = _fitted(rows, self._step, self._choice, keyed=False)
        return self._result(
            models | beam.Map(lambda pair: pair[1]).with_output_types(P3CModel), *rejects
        )


def _fitted(rows: beam.PCollection, step: Step[Any], choice: ColumnChoice, keyed: bool) -> Any:
    parts = part_count(rows) if rows.windowing.is_default() else None
    if parts and len(step.passes) > 1:
        rows |= CacheParts()
    budget = BATCH_BUDGET if rows.is_bounded else Budget()
    is_shipped = isinstance(step, SketchStep) and parts != 1
    batches = rows | GatherRows(choice, keyed=keyed)
    branches = (
        batches | AlignColumns(choice) if may_disagree(rows, choice, keyed=keyed) else (batches,)
    )
    return branches | RunPasses(step, parts, budget if is_shipped else None)
