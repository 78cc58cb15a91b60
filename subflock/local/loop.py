"""A stream on this machine: one Beam pipeline whose steps run fused, in this process."""

import hashlib
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import apache_beam as beam

from subflock.cli.options import JOBS
from subflock.io.brokers.addresses import is_broker
from subflock.io.brokers.clients import open_source
from subflock.io.columns.layout import Layout
from subflock.io.decoding import Decoder
from subflock.io.formats.files import absolute
from subflock.io.input import Input
from subflock.io.sources import Delivery, Replay, Source, StandardInput
from subflock.local.checkpoint import Checkpoint
from subflock.local.outputs import Destination, Outbox
from subflock.local.windows import OpenWindows
from subflock.models.model import Model, RowCounts
from subflock.pipelines.engine import Engine
from subflock.pipelines.stream.recipe import Recipe
from subflock.transforms.assign import LabelledBlock, labelled

_CHECKPOINT_SECONDS = 2.0
_SHARE_SPENT_SAVING = 0.2


class _InProcess:
    """A function that Beam's copying of the graph leaves as it is, with its sockets and state."""

    _live: ClassVar[WeakValueDictionary[int, "_InProcess"]] = WeakValueDictionary()

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._live[id(self)] = self

    def __call__(self, element: Any) -> Any:
        return self._function(element)

    def __reduce__(self) -> tuple[Any, ...]:
        return _InProcess._find, (id(self),)

    @staticmethod
    def _find(token: int) -> "_InProcess":
        return _InProcess._live[token]


class LocalStream:
    """Clusters each window or, given a model, labels each row."""

    def __init__(self, options: Namespace, source: str, model: Model | None = None) -> None:
        self._options, self._location, self._model = options, source, model
        recipe = None if model else Recipe.of(options)
        self._decoder = Decoder.of(
            options, recipe.tracking.warm_start if recipe else model, timed=not model
        )
        self._windows = recipe and OpenWindows.of(recipe, resumable=bool(options.checkpoint))
        self._destination = Destination(options)
        self.input = (
            None
            if source == "-" or is_broker(source)
            else Input.open(source, self._decoder.choice, self._decoder.model_columns, timed=True)
        )
        self._checkpoint = (
            Checkpoint(options.checkpoint, self._binding_settings()) if options.checkpoint else None
        )
        self.stopping = threading.Event()

    def _binding_settings(self) -> dict[str, Any]:
        options, model = JOBS[self._options.command].options, self._model
        settings = {
            option.name: getattr(self._options, option.name) for option in options if option.binds
        }
        settings["source"] = absolute(self._location) if self.input else self._location
        if self._windows:
            recipe = self._windows.recipe
            spans = vars(recipe.windowing) | {"half_life": recipe.tracking.half_life or 0}
            settings |= {name: f"{micros / 1e6:.12g}s" for name, micros in spans.items()}
            settings |= {"metric": recipe.step.settings.metric, "scale": recipe.step.settings.scale}
            model = recipe.tracking.baseline
        return settings | {"model": model and hashlib.sha256(model.to_bytes()).hexdigest()[:12]}

    def run(self, engine: Engine) -> Outbox:
        with self._checkpoint.locked() if self._checkpoint else nullcontext():
            self._restore(self._checkpoint.load() if self._checkpoint else {})
            poll, decode = _InProcess(self._poll), _InProcess(self._decoder.decode)
            write = _InProcess(self._outbox.add)
            work = _InProcess(self._windows.advance if self._windows else self._label)
            with closing(self._source), engine.pipeline() as pipeline:
                _ = (
                    pipeline
                    | beam.Impulse()
                    | "Poll" >> beam.FlatMap(poll)
                    | "Decode" >> beam.Map(decode)
                    | ("Cluster" if self._windows else "Assign") >> beam.FlatMap(work)
                    | "Write" >> beam.Map(write)
                )
        return self._outbox

    def _restore(self, state: dict[str, Any]) -> None:
        options, to_folder = self._options, self._destination.is_folder("assignments")
        extension = getattr(options, "output_format", "parquet") if to_folder else None
        origin = self.input.describe() if self.input else {}
        self._outbox = Outbox(state.get("output", {}), extension, self._model, origin)
        if state.get("layout"):
            self._decoder.layout = Layout.from_state(state["layout"])
        if self._windows and state:
            self._windows.restore(state["windows"])
        self._send(state.get("outbox", {}))
        self._source: Source
        if self.input:
            self._source = Replay(self.input, state.get("position"))
        elif self._location == "-":
            self._source = StandardInput(sys.stdin.buffer, state.get("position"))
        else:
            self._source = open_source(
                self._location, options.kafka_config, options.start, state.get("position")
            )

    def _label(self, delivery: Delivery) -> Iterator[Any]:
        yield RowCounts(skipped=delivery.skipped)
        for item in labelled(self._model, delivery.items):  # type: ignore[arg-type]
            yield (
                RowCounts(used=len(item.block))
                if isinstance(item, LabelledBlock)
                else RowCounts(rejected=1)
            )
            yield item

    def _poll(self, _: bytes) -> Iterator[Delivery]:
        patience = self._options.stop_after_idle
        heard_at = saved_at = time.monotonic()
        cost, unsaved, last = 0.0, True, False
        while not last:
            delivery = self._source.poll()
            now = time.monotonic()
            if delivery.items or delivery.skipped:
                heard_at, unsaved = now, True
            ended = delivery.ended or (
                patience is not None and not delivery.behind and now - heard_at >= patience / 1e6
            )
            last = ended or self.stopping.is_set()
            # The steps are fused: when the yield returns, the delivery has been through them all.
            yield replace(delivery, ended=ended or (last and not self._checkpoint))
            waited = time.monotonic() - saved_at
            due = waited >= cost / _SHARE_SPENT_SAVING and (
                self._outbox.is_urgent or (unsaved and waited >= _CHECKPOINT_SECONDS)
            )
            if (due or last) and not self._decoder.held:
                started = time.monotonic()
                self._commit()
                saved_at, unsaved = time.monotonic(), False
                cost = min(
                    saved_at - started, _CHECKPOINT_SECONDS
                )  # Waiting out an outage is no cost.

    def _commit(self) -> None:
        """Saves, then sends, then acknowledges: a crash between any two loses nothing."""
        files = self._outbox.take(with_model=self._destination.is_folder("windows"))
        if self._checkpoint:
            layout, windows = self._decoder.layout, self._windows
            state = {"position": self._source.position(), "output": self._outbox.state()}
            state |= {"layout": layout and layout.state(), "windows": windows and windows.state()}
            self._checkpoint.save(state | {"outbox": files})
        self._send(files)
        if self._checkpoint:
            self._source.acknowledge()
        else:
            self._source.release(
                min(self._windows.first_rows.values(), default=None) if self._windows else None
            )

    def _send(self, files: dict[str, bytes]) -> None:
        if files:
            self._destination.send(files, is_first=self._outbox.sequence == 1)
            if self._checkpoint:
                self._checkpoint.mark_delivered(self._outbox.sequence)
