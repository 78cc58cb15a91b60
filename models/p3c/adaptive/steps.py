"""The adaptive variant's passes: a sample, rarely a second one, and tightening."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subflock.models.p3c.adaptive.binning import BinnedSample
from subflock.models.p3c.adaptive.outline import outlines
from subflock.models.p3c.adaptive.search import Search
from subflock.models.p3c.classifiers import Histogrammed
from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.ranges import RangesAndSample
from subflock.models.p3c.step import P3CStep
from subflock.models.p3c.tightening import TighteningStep
from subflock.models.steps import Pass, Step
from subflock.models.summaries.bounds import Bounds
from subflock.models.summaries.count_min import CountMinSketch


@dataclass(frozen=True)
class SampleStep(P3CStep[RangesAndSample]):
    summary_type = RangesAndSample

    seed: int
    repeats: CountMinSketch | None = None

    @property
    def passes(self) -> list[Pass]:
        samples = [Pass(name, RangesAndSample) for name in ("Sample", "Resample")]
        return [*samples, Pass("Tighten", Bounds)]

    def empty(self, width: int) -> RangesAndSample:
        return RangesAndSample.empty(width, self.seed, self.repeats)

    def advance(
        self, summary: RangesAndSample, columns: tuple[str, ...], rows: int
    ) -> Step[Any] | P3CModel:
        if not self.repeats and summary.sample.may_lack_common_rows():
            return replace(self, repeats=summary.sample.seen)
        sample = summary.sample.rows()
        search = Search(BinnedSample.of(sample))
        mixture = search.run().densest_first()
        statistics = {"search_cut_short": int(search.exhausted)}
        blank = P3CModel.empty("adaptive", columns, sample, summary.bounds, statistics)
        if len(mixture) == 1:
            return blank
        odds = mixture.odds
        used, places = np.unique(odds.columns, return_inverse=True)
        classifier = Histogrammed(
            used, mixture.sample.edges[used], odds.prior, odds.owners, places, odds.tables
        )
        return TighteningStep(blank, classifier, outlines(mixture), sample)
