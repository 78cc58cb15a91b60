"""What `stream` does with rows, as its options say: the same on this machine and on a runner."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from subflock.io.formats.saved_model import load_model
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.model import NOISE
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.steps import SketchStep, first_step
from subflock.models.stream.windowing import Windowing
from subflock.models.tracking.keyed import WINDOWS_IN_A_HALF_LIFE, Key, TrackingSettings
from subflock.pipelines.settings import rphash_settings


class Sifted(NamedTuple):
    """The positions in a block of the rows to cluster, by key, and what became of the others."""

    by_key: dict[Key, np.ndarray]
    rejects: list[Reject]
    skipped: int


@dataclass(frozen=True)
class Recipe:
    step: SketchStep[Any]
    windowing: Windowing
    tracking: TrackingSettings
    labels_rows: bool

    @classmethod
    def of(cls, options: Namespace) -> "Recipe":
        windowing = Windowing.of(options)
        baseline = load_model(options.outliers_of).with_noise() if options.outliers_of else None
        warm_start: Any = load_model(options.warm_start) if options.warm_start else None
        half_life = (
            WINDOWS_IN_A_HALF_LIFE * windowing.window
            if options.half_life is None
            else options.half_life
        )
        tracking = TrackingSettings(half_life, options.max_keys, warm_start, baseline)
        settings = rphash_settings(options)
        # Distances must mean what they meant to a model that is built on.
        if isinstance(model := warm_start or baseline, RPHashModel):
            settings["scale"] |= model.units is not None
            settings |= {"metric": "cosine"} if model.directional else {}
        step = first_step(RPHashSettings(**settings))
        if not isinstance(step, SketchStep):
            raise InputError(
                "the paper variant needs a second pass to scale, which a stream cannot give"
            )
        return cls(step, windowing, tracking, bool(options.labels))

    def sifted(self, block: Block) -> Sifted:
        """Of rows that have been screened. With a baseline, only its outliers are clustered."""
        places, rejects = np.arange(len(block)), []
        if baseline := self.tracking.baseline:
            admitted, refused = baseline.admit(replace(block, rows=places))
            assert admitted.rows is not None
            rejects = [block.reject(row.row or 0, row.reason) for row in refused]
            places = (
                admitted.rows[baseline.label(admitted)[0] == NOISE]
                if len(admitted)
                else admitted.rows
            )
        return Sifted(
            dict(_by_key(block, places)), rejects, len(block) - len(places) - len(rejects)
        )

    @property
    def too_many_keys(self) -> str:
        return f"its key is new, and {self.tracking.max_keys:,} keys are live (--max_keys)"


def _by_key(block: Block, places: np.ndarray) -> Iterator[tuple[Key, np.ndarray]]:
    if block.keys is None:
        yield from [(None, places)] if len(places) else []
        return
    groups = defaultdict(list)
    for place, key in zip(places.tolist(), block.keys[places].tolist(), strict=True):
        groups[key].append(place)
    yield from ((key, np.array(group)) for key, group in groups.items())
