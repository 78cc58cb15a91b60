"""The passes that find cluster cores: ranges, histograms (5.1), intervals (5.2) and proving (5.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subflock.models.errors import InputError
from subflock.models.p3c.classifiers import Boxes
from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.published.context import Context, PublishedStep, marked_intervals
from subflock.models.p3c.published.cores import (
    MAX_PROVING_PASSES,
    Apriori,
    Signature,
    without_redundant,
)
from subflock.models.p3c.published.em import MAX_EM_PASSES, CoreMomentsStep
from subflock.models.p3c.published.inspection import InspectionStep
from subflock.models.p3c.ranges import RangesAndSample
from subflock.models.p3c.step import P3CStep
from subflock.models.steps import Pass, Step
from subflock.models.summaries.bounds import Bounds
from subflock.models.summaries.histogram import Histograms
from subflock.models.summaries.moments import Moments
from subflock.models.summaries.supports import Supports

MAX_CORES = 500
MAX_RELEVANT_COLUMNS = 300
_SAMPLE_ROWS = 16_384


@dataclass(frozen=True)
class RangeStep(P3CStep[RangesAndSample]):
    summary_type = RangesAndSample

    variant: str
    seed: int

    @property
    def passes(self) -> list[Pass]:
        # EM has two passes to start from, and one more for the minimum volume ball.
        em_passes = 0 if self.variant == "light" else MAX_EM_PASSES + 3
        return [
            Pass("Ranges", RangesAndSample),
            Pass("Histograms", Histograms),
            *(Pass(f"ProveCores{number + 1}", Supports) for number in range(MAX_PROVING_PASSES)),
            *(Pass(f"EM{number + 1}", Moments) for number in range(em_passes)),
            Pass("InspectColumns", Histograms),
            Pass("ProveColumns", Supports),
            Pass("Tighten", Bounds),
        ]

    def empty(self, width: int) -> RangesAndSample:
        return RangesAndSample.empty(width, self.seed)

    def advance(self, summary: RangesAndSample, columns: tuple[str, ...], rows: int) -> Step[Any]:
        sample = summary.sample.rows()
        blank = P3CModel.empty(self.variant, columns, sample, summary.bounds, {})
        low, high = (
            np.nan_to_num(end[0], posinf=0, neginf=0)
            for end in (summary.bounds.low, summary.bounds.high)
        )
        return HistogramStep(Context(blank, rows, low, high, sample[:_SAMPLE_ROWS]))


class HistogramStep(PublishedStep[Histograms]):
    summary_type = Histograms

    def empty(self, width: int) -> Histograms:
        return self.context.histograms()

    def advance(
        self, summary: Histograms, columns: tuple[str, ...], rows: int
    ) -> Step[Any] | P3CModel:
        apriori = Apriori.start(marked_intervals(summary), rows, effect_size=self.context.is_plus)
        return _prove_or_refine(self.context, apriori)


@dataclass(frozen=True)
class ProvingStep(PublishedStep[Supports]):
    summary_type = Supports

    apriori: Apriori
    candidates: list[Signature]

    def empty(self, width: int) -> Supports:
        return Supports(self.apriori.intervals, self.candidates)

    def advance(
        self, summary: Supports, columns: tuple[str, ...], rows: int
    ) -> Step[Any] | P3CModel:
        supports = dict(zip(self.candidates, summary.counts.tolist(), strict=True))
        return _prove_or_refine(self.context, self.apriori.proving(supports))


def _prove_or_refine(context: Context, apriori: Apriori) -> Step[Any] | P3CModel:
    if candidates := apriori.candidates():
        return ProvingStep(context, apriori, candidates)
    maximal = apriori.maximal()
    signatures = without_redundant(maximal) if context.is_plus else maximal
    context = context.noting(maximal_signatures=len(maximal), cluster_cores=len(signatures))
    if not signatures:
        return context.blank
    cores = [[apriori.intervals[index] for index in signature] for signature in signatures]
    relevant = np.unique([interval.column for core in cores for interval in core])
    if len(cores) > MAX_CORES or len(relevant) > MAX_RELEVANT_COLUMNS:
        raise InputError(
            f"this variant found {len(cores):,} cluster cores in {len(relevant):,} columns; "
            f"it can refine {MAX_CORES} in {MAX_RELEVANT_COLUMNS}. "
            "The default variant, adaptive, has no such limit"
        )
    boxes = Boxes(
        relevant, *(np.full((len(cores), len(relevant)), end) for end in (-np.inf, np.inf))
    )
    for box, core in enumerate(cores):
        for column, low, high in core:
            boxes.low[box, relevant == column], boxes.high[box, relevant == column] = low, high
    if context.variant == "light":
        return InspectionStep(context, cores, boxes)
    return CoreMomentsStep(context, cores, boxes)
