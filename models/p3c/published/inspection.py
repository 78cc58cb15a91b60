"""Attribute inspection (5.6): columns that a cluster's core missed, and their proving (4.2.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subflock.models.block import Block
from subflock.models.p3c.classifiers import Boxes, Classifier
from subflock.models.p3c.published.context import Context, PublishedStep, interval_of
from subflock.models.p3c.published.significance import exceeds, marked_runs
from subflock.models.p3c.tightening import TighteningStep
from subflock.models.steps import Step
from subflock.models.summaries.histogram import Histograms
from subflock.models.summaries.supports import Interval, Supports


@dataclass(frozen=True)
class InspectionStep(PublishedStep[Histograms]):
    summary_type = Histograms

    cores: list[list[Interval]]
    classifier: Classifier

    def empty(self, width: int) -> Histograms:
        return self.context.histograms(
            len(self.cores), max(1, self.context.rows // len(self.cores))
        )

    def add(self, summary: Histograms, block: Block) -> None:
        labels, scores = self.classifier.classify(block.values)
        # The light variant leaves out rows that are in several cores (6).
        summary.add(
            block.values,
            np.where(scores < 1, -1, labels) if isinstance(self.classifier, Boxes) else labels,
        )

    def advance(self, summary: Histograms, columns: tuple[str, ...], rows: int) -> Step[Any]:
        suggestions = [
            (
                cluster,
                interval_of(summary, column, run),
                (run[1] - run[0]) / summary.counts.shape[2],
            )
            for cluster, core in enumerate(self.cores)
            for column in np.setdiff1d(
                np.flatnonzero(summary.high > summary.low), [i.column for i in core]
            ).tolist()
            for run in marked_runs(summary.counts[cluster, column])
        ]
        if suggestions and self.context.is_plus:
            return _SuggestionProvingStep(self.context, self.cores, self.classifier, suggestions)
        return _tightening(self.context, self.cores, self.classifier, suggestions)


Suggestion = tuple[int, Interval, float]  # A cluster, an interval and its width.


@dataclass(frozen=True)
class _SuggestionProvingStep(PublishedStep[Supports]):
    summary_type = Supports

    cores: list[list[Interval]]
    classifier: Classifier
    suggestions: list[Suggestion]

    def empty(self, width: int) -> Supports:
        """Each core alone, then each suggestion with its core."""
        intervals = [interval for core in self.cores for interval in core]
        places = [[intervals.index(interval) for interval in core] for core in self.cores]
        extended = [
            [*places[cluster], len(intervals) + index]
            for index, (cluster, _, _) in enumerate(self.suggestions)
        ]
        return Supports(
            [*intervals, *(interval for _, interval, _ in self.suggestions)], [*places, *extended]
        )

    def add(self, summary: Supports, block: Block) -> None:
        summary.add(block.values)

    def advance(self, summary: Supports, columns: tuple[str, ...], rows: int) -> Step[Any]:
        expected = np.array(
            [summary.counts[cluster] * width for cluster, _, width in self.suggestions]
        )
        passing = exceeds(summary.counts[len(self.cores) :], expected, effect_size=True)
        proven = [
            suggestion
            for suggestion, passes in zip(self.suggestions, passing, strict=True)
            if passes
        ]
        return _tightening(self.context, self.cores, self.classifier, proven)


def _tightening(
    context: Context, cores: list[list[Interval]], classifier: Classifier, found: list[Suggestion]
) -> TighteningStep:
    columns = [[interval.column for interval in core] for core in cores]
    for cluster, interval, _ in found:
        columns[cluster].append(interval.column)
    outlines = [
        [Interval(column, -np.inf, np.inf) for column in dict.fromkeys(used)] for used in columns
    ]
    return TighteningStep(context.blank, classifier, outlines, context.sample)
