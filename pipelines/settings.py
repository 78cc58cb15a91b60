"""What each job is to do, as typed values. The local stream takes these too, so they need no Beam."""

from dataclasses import dataclass
from typing import Any

from subflock.io.decoding import Decoder
from subflock.io.destinations import Destinations
from subflock.io.input import Input
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.p3c.settings import P3CSettings
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.rphash.steps import SketchStep, first_step
from subflock.models.stream.keys import KeyLimit
from subflock.models.stream.windowing import Windowing
from subflock.models.tracking.keyed import TrackingSettings
from subflock.models.tracking.state import lifetime


@dataclass(frozen=True, kw_only=True)
class FileJob:
    """Fits a model to files with the settings in `work`, or labels them with the model in it."""

    input: Input
    work: RPHashSettings | P3CSettings | Model
    output: str
    output_format: str = "parquet"
    parts: int | None = None
    assigns: bool = True


@dataclass(frozen=True, kw_only=True)
class StreamSettings:
    """How a stream is clustered."""

    rphash: RPHashSettings
    windowing: Windowing
    tracking: TrackingSettings
    max_keys: int
    is_keyed: bool = False

    def __post_init__(self) -> None:
        self.key_limit()
        if not isinstance(self.step, SketchStep):
            raise InputError(
                "the paper variant needs a second pass to scale, which a stream cannot give"
            )

    @property
    def step(self) -> Any:
        return first_step(self.rphash)

    @property
    def keeps_usual(self) -> bool:
        """Whether a baseline's usual rows are tested for change too. They must not use up the keys."""
        return bool(self.tracking.baseline and not (self.rphash.count or self.is_keyed))

    def key_limit(self) -> KeyLimit:
        kept = lifetime(self.tracking.half_life, self.windowing.slide)
        return KeyLimit(self.max_keys, self.windowing, kept)


@dataclass(frozen=True, kw_only=True)
class StreamJob:
    """Clusters a stream with the settings in `work`, or labels it with the model in it."""

    source: str
    replay: Input | None  # The source, if it is files.
    waits_for_all_rows: bool  # Of a replay: whether no row is late, however far out of order.
    decoder: Decoder
    work: StreamSettings | Model
    destinations: Destinations
    output_format: str = "parquet"
    kafka_config: str | None = None
    start: str = "earliest"
    expansion_service: str | None = None
    checkpoint: str | None = None
    bindings: dict[str, Any]  # What must not change between the runs of one checkpoint.
    stop_after_idle: int | None = None
