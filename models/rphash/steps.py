"""The passes of a streamingRPHash fit: one sketch, then any refining."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from subflock.models.block import USUAL_WEIGHT, Block
from subflock.models.errors import InputError
from subflock.models.gaps import filled
from subflock.models.kernels.normalization import Normalization
from subflock.models.kernels.rows import unit_rows
from subflock.models.kernels.sparse import is_sparse
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.fitting import fit
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.published import HeavyBuckets, SphericalHash
from subflock.models.rphash.reservoir import Reservoir
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.sketch import AdaptiveSketch
from subflock.models.steps import Pass, PassAccumulator, Step, Summary
from subflock.models.summaries.moments import Moments

S = TypeVar("S", bound=Summary)
_PAPER_STRETCH = 16384
_spherical_hash = lru_cache(maxsize=4)(SphericalHash)


def first_step(settings: RPHashSettings) -> Step[Any]:
    if settings.leaves_noise:
        return ReservoirStep(settings)
    if settings.variant == "adaptive":
        return AdaptiveStep(settings)
    return MeasureStep(settings) if settings.scale else PaperStep(settings)


@dataclass(frozen=True)
class _RPHashStep(Step[S]):
    settings: RPHashSettings

    @property
    def directional(self) -> bool:
        return self.settings.metric == "cosine"

    @property
    def takes_sparse(self) -> bool:
        return self.settings.variant == "adaptive" and not self.settings.leaves_noise

    @property
    def passes(self) -> list[Pass]:
        refining = [Pass(f"Refine{number + 1}", Moments) for number in range(self.settings.refine)]
        return [*super().passes, *refining]

    def _weighted_rows(self, block: Block) -> Candidates:
        values = filled(block)
        points = unit_rows(values) if self.directional else values
        rows = replace(
            Candidates.of_rows(points, block.weights, block.id_array()), texts=block.texts
        )
        return rows if rows.weights.all() else rows[rows.weights > 0]


class SketchStep(_RPHashStep[S]):
    """The one pass that a stream gets. Its summary can be rebuilt from its own candidates."""

    @abstractmethod
    def add_candidates(self, summary: S, rows: Candidates) -> None: ...

    def add(self, summary: S, block: Block) -> None:
        self.add_candidates(summary, self._weighted_rows(block))

    def coreset(self, summary: Any, columns: tuple[str, ...], rows: int) -> Coreset:
        _require_weight(summary.has_weight)
        return Coreset(self.settings, summary.candidates(), self._units(summary), columns, rows)

    def coreset_of(self, window: PassAccumulator) -> Coreset:
        _, columns, rows = window.progress(self)
        return self.coreset(window.majority.summary, columns, rows.used)

    def advance(
        self, summary: S, columns: tuple[str, ...], rows: int
    ) -> "RefineStep | RPHashModel":
        return refined(fit(self.coreset(summary, columns, rows)), self.settings)

    def _units(self, summary: Any) -> np.ndarray | None:
        return summary.units


class AdaptiveStep(SketchStep[AdaptiveSketch]):
    summary_type = AdaptiveSketch

    def checks(self, block: Block) -> bool:
        return block.weights is None and not self.directional and not block.is_sparse

    def empty(self, width: int) -> AdaptiveSketch:
        settings = self.settings
        return AdaptiveSketch(settings.count or 0, width, settings.seed, scaled=settings.scale)

    def add_candidates(self, summary: AdaptiveSketch, rows: Candidates) -> None:
        if is_sparse(rows.points):
            summary.add_sparse(rows)
        else:
            summary.add(rows)


class ReservoirStep(SketchStep[Reservoir]):
    summary_type = Reservoir

    def empty(self, width: int) -> Reservoir:
        settings = self.settings
        return Reservoir(settings.count or 0, width, settings.seed, scaled=settings.scale)

    def add_candidates(self, summary: Reservoir, rows: Candidates) -> None:
        summary.add(rows)

    def coreset(self, summary: Reservoir, columns: tuple[str, ...], rows: int) -> Coreset:
        coreset = super().coreset(summary, columns, rows - summary.usual_rows)
        if not summary.usual_rows:
            return coreset
        sample = coreset.candidates
        usual = sample.weights < np.sqrt(USUAL_WEIGHT)  # Sampling has raised their weights.
        sample = replace(sample, weights=np.where(usual, sample.counts, sample.weights))
        return replace(coreset, candidates=sample, usual_rows=summary.usual_rows, usual=usual)

    def add(self, summary: Reservoir, block: Block) -> None:
        numbers = block.rows if block.file else None
        if numbers is not None and block.weights is not None:
            numbers = numbers[block.weights > 0]
        summary.add(self._weighted_rows(block), numbers)


@dataclass(frozen=True)
class PaperStep(SketchStep[HeavyBuckets]):
    summary_type = HeavyBuckets

    standard: Normalization | None = None

    def empty(self, width: int) -> HeavyBuckets:
        return HeavyBuckets(self.settings.count or 0, width, self.settings.seed)

    def add_candidates(self, summary: HeavyBuckets, rows: Candidates) -> None:
        width = rows.points.shape[1]
        hash_rows, normalization = (
            _spherical_hash(width, self.settings.seed),
            self.standard or Normalization.identity(width),
        )
        for start in range(0, len(rows), _PAPER_STRETCH):
            stretch = rows[start : start + _PAPER_STRETCH]
            summary.add_rows(hash_rows(stretch.points, normalization), stretch)

    def _units(self, summary: HeavyBuckets) -> np.ndarray | None:
        return 1 / self.standard.scale if self.standard else None


class MeasureStep(_RPHashStep[Moments]):
    """The published hash cannot adapt, so scaling it takes a pass of its own."""

    summary_type = Moments

    @property
    def passes(self) -> list[Pass]:
        return [Pass("Measure", Moments), *PaperStep(self.settings).passes]

    def empty(self, width: int) -> Moments:
        return Moments.empty(1, width, scatter_axes=1)

    def add(self, summary: Moments, block: Block) -> None:
        rows = self._weighted_rows(block)
        summary.merge(Moments.of_columns(rows.points, rows.weights))

    def advance(self, summary: Moments, columns: tuple[str, ...], rows: int) -> PaperStep:
        _require_weight(summary.weights.any())
        return PaperStep(self.settings, Normalization(summary.means[0], 1 / summary.units()))


@dataclass(frozen=True)
class RefineStep(_RPHashStep[Moments]):
    """One step of Lloyd's iteration over all the rows."""

    summary_type = Moments

    model: RPHashModel

    def empty(self, width: int) -> Moments:
        return Moments.empty(1 + len(self.model.centers), width)  # The first group is the noise.

    def add(self, summary: Moments, block: Block) -> None:
        values, places, _ = self.model.locate(block.values, gaps=block.typical is not None)
        weights = np.ones(len(block)) if block.weights is None else block.weights
        summary.merge(Moments.of_groups(values, weights, 1 + places, len(summary.weights)))

    def advance(
        self, summary: Moments, columns: tuple[str, ...], rows: int
    ) -> "RefineStep | RPHashModel":
        means = unit_rows(summary.means) if self.directional else summary.means
        centers = np.where(summary.weights[1:, None] > 0, means[1:], self.model.centers)
        # Without row weights, the weights are exact row counts.
        counted = summary.weights.sum() == rows
        sizes = (
            summary.weights[1:].astype(np.int64)
            if counted and not (summary.weights % 1).any()
            else self.model.sizes
        )
        return refined(replace(self.model, centers=centers, sizes=sizes), self.settings)


def refined(model: RPHashModel, settings: RPHashSettings) -> RefineStep | RPHashModel:
    """The first of the refining passes that the settings ask for, or the model if there are none."""
    if not settings.refine:
        return model
    return RefineStep(replace(settings, refine=settings.refine - 1), model.without_coreset())


def _require_weight(has_weight: bool | np.bool_) -> None:
    if not has_weight:
        raise InputError("every row's weight is zero")
