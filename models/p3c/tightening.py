"""Every variant's last pass (5.7): label the rows, and shrink each interval around its members."""

from dataclasses import dataclass, replace

import numpy as np

from subflock.models.block import Block
from subflock.models.p3c.classifiers import Classifier
from subflock.models.p3c.model import P3CModel
from subflock.models.p3c.rules import Rule, rounded_out
from subflock.models.p3c.step import P3CStep
from subflock.models.summaries.bounds import Bounds
from subflock.models.summaries.supports import Interval


@dataclass(frozen=True)
class TighteningStep(P3CStep[Bounds]):
    """`outlines[k]` are cluster k's columns, each with the limits that its interval stays within."""

    summary_type = Bounds

    blank: P3CModel
    classifier: Classifier
    outlines: list[list[Interval]]
    sample: np.ndarray  # On which the rules are measured.

    def empty(self, width: int) -> Bounds:
        return Bounds.empty(len(self.outlines), width)

    def add(self, summary: Bounds, block: Block) -> None:
        limits = self.empty(block.width)
        for cluster, outline in enumerate(self.outlines):
            for column, low, high in outline:
                limits.low[cluster, column], limits.high[cluster, column] = low, high
        summary.add(block.values, self.classifier.classify(block.values)[0], limits)

    def advance(self, summary: Bounds, columns: tuple[str, ...], rows: int) -> P3CModel:
        labels, rules = self.classifier.classify(self.sample)[0], {}
        for cluster in np.argsort(-summary.counts, kind="stable").tolist():
            ends = [
                (c, float(summary.low[cluster, c]), float(summary.high[cluster, c]))
                for c, _, _ in self.outlines[cluster]
            ]
            if intervals := [rounded_out(*end) for end in ends if end[1] <= end[2]]:
                rules[cluster] = Rule.measured(intervals, self.sample, labels == cluster)
        order = np.array(list(rules), np.int64)
        return replace(
            self.blank,
            ids=np.arange(len(order)),
            sizes=summary.counts[order],
            rules=tuple(rules.values()),
            classifier=self.classifier,
            order=order,
        )
