"""Attribute inspection (5.6): columns that a cluster's core missed, and their proving (4.2.3)."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from subflock.models.block import Block
from subflock.models.p3c.classifiers import Boxes, Classifier
from subflock.models.p3c.published.context import Marked, PublishedStep, marked_intervals
from subflock.models.p3c.published.significance import exceeds
from subflock.models.p3c.step import S
from subflock.models.p3c.tightening import TighteningStep
from subflock.models.steps import Step
from subflock.models.summaries.histogram import Histograms
from subflock.models.summaries.supports import Interval, Supports

Suggestion = tuple[int, Marked]  # A cluster, and an interval that its core lacks.


@dataclass(frozen=True)
class _ClusterStep(PublishedStep[S]):
    cores: list[list[Interval]]
    classifier: Classifier

    def _tightening(self, found: Iterable[Suggestion]) -> TighteningStep:
        columns = [[interval.column for interval in core] for core in self.cores]
        for cluster, marked in found:
            columns[cluster].append(marked.interval.column)
        outlines = [
            [Interval(column, -np.inf, np.inf) for column in dict.fromkeys(used)]
            for used in columns
        ]
        return TighteningStep(self.context.blank, self.classifier, outlines, self.context.sample)


class InspectionStep(_ClusterStep[Histograms]):
    summary_type = Histograms

    def empty(self, width: int) -> Histograms:
        return self.context.histograms(
            len(self.cores), max(1, self.context.rows // len(self.cores))
        )

    def add(self, summary: Histograms, block: Block) -> None:
        labels, scores = self.classifier.classify(block.values)
        # The light variant leaves out rows that are in several cores (6).
        if isinstance(self.classifier, Boxes):
            labels[scores < 1] = -1
        summary.add(block.values, labels)

    def advance(self, summary: Histograms, columns: tuple[str, ...], rows: int) -> Step[Any]:
        suggestions = [
            (cluster, marked)
            for cluster, core in enumerate(self.cores)
            for marked in marked_intervals(summary, cluster, [interval.column for interval in core])
        ]
        if suggestions and self.context.is_plus:
            return _SuggestionProvingStep(self.context, self.cores, self.classifier, suggestions)
        return self._tightening(suggestions)


@dataclass(frozen=True)
class _SuggestionProvingStep(_ClusterStep[Supports]):
    summary_type = Supports

    suggestions: list[Suggestion]

    def empty(self, width: int) -> Supports:
        """Each core alone, then each suggestion with its core."""
        intervals = [interval for core in self.cores for interval in core]
        signatures = [[intervals.index(interval) for interval in core] for core in self.cores]
        for cluster, marked in self.suggestions:
            signatures.append([*signatures[cluster], len(intervals)])
            intervals.append(marked.interval)
        return Supports(intervals, signatures)

    def advance(self, summary: Supports, columns: tuple[str, ...], rows: int) -> Step[Any]:
        expected = [summary.counts[cluster] * marked.width for cluster, marked in self.suggestions]
        passing = exceeds(summary.counts[len(self.cores) :], np.array(expected), effect_size=True)
        return self._tightening(compress(self.suggestions, passing))
