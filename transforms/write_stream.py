"""A stream's results as lines, and those lines to folders, topics and the log."""

import logging
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict
from apache_beam.transforms.window import GlobalWindow, GlobalWindows
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.brokers.addresses import is_broker
from subflock.io.destinations import Destinations
from subflock.io.folder import ResultFolder
from subflock.io.formats.files import write_whole
from subflock.io.formats.writers import json_line
from subflock.io.lines import WindowResult, model_files, reject_line, scale_warning, short_hash
from subflock.models.block import SkippedRows
from subflock.models.model import RowCounts
from subflock.models.stored.codecs import PLAIN, Codec, one_of, record, tuple_of
from subflock.models.stored.models import ROW_COUNTS
from subflock.models.stored.state import RPHASH_MODEL
from subflock.models.stream.keys import Key, key_order
from subflock.models.stream.windowing import NEVER, Windowing, iso_time
from subflock.transforms.messages import Connector, WriteMessages
from subflock.transforms.ordering import ReduceInOrder, Reducer, in_global_window
from subflock.transforms.windows import windowing_of

Line = tuple[
    str, bytes
]  # The name of its file or the kind of line, such as "late"; and its content.
_log = logging.getLogger("subflock")


def reject_lines(reject: Any) -> list[Any]:
    return [] if isinstance(reject, SkippedRows) else [reject_line(reject)]


def table_lines(table: Any) -> Iterator[Any]:
    return (("assignments", json_line(row)) for row in table.to_pylist())


class FormatWindows(beam.PTransform):
    """`(tracked (key, model) pairs, rejects)` to `Line`s, each of which counts the unused rows since
    the last. With `facts` about the input, the latest models' files come too, and with `events`
    a line for each event."""

    def __init__(self, facts: dict[str, Any] | None, *, events: bool = False) -> None:
        super().__init__()
        self._facts, self._events = facts, events

    def expand(self, inputs: Any) -> beam.PCollection:
        models, rejects = inputs
        windowing = windowing_of(models)
        assert windowing

        def placed(pair: Any, where: Any = beam.DoFn.WindowParam) -> Any:
            return None, windowing.deadline(where.start.micros), tuple(pair)

        counts = rejects | "Count" >> beam.ParDo(_CountRejects(windowing))
        reducer = _Format(windowing, self._facts, self._events, is_replay=models.is_bounded)
        return (models | "Place" >> beam.Map(placed), counts) | ReduceInOrder(reducer)


class _CountRejects(beam.DoFn):
    """A bundle's counts are due just before the next window closes."""

    def __init__(self, windowing: Windowing) -> None:
        self._windowing = windowing

    def start_bundle(self) -> None:
        self._counts: dict[int, RowCounts] = defaultdict(RowCounts)

    def process(self, reject: Any, stamp: Any = beam.DoFn.TimestampParam) -> None:
        closed = self._windowing.last_start(max(stamp.micros, NEVER) - self._windowing.deadline(0))
        self._counts[self._windowing.deadline(closed + self._windowing.slide) - 1] += RowCounts.of(
            [reject]
        )

    def finish_bundle(self) -> Iterator[WindowedValue]:
        for time, counts in self._counts.items():
            yield WindowedValue((None, time, counts), Timestamp(micros=time), [GlobalWindow()])


@dataclass
class _Totals:
    rows: RowCounts = field(default_factory=RowCounts)
    unplaced: RowCounts = field(default_factory=RowCounts)
    last_start: int = 0
    latest: dict[Key, WindowResult] = field(default_factory=dict)  # Only within a turn.


@dataclass
class _Format(Reducer):
    windowing: Windowing
    facts: dict[str, Any] | None
    events: bool
    is_replay: bool

    def item_codec(self) -> Codec:
        return one_of(window=(tuple, tuple_of(PLAIN, RPHASH_MODEL)), counts=(RowCounts, ROW_COUNTS))

    def state_codec(self) -> Codec:
        return record(_Totals, {"rows": ROW_COUNTS, "unplaced": ROW_COUNTS, "last_start": PLAIN})

    def new_state(self) -> _Totals:
        return _Totals()

    def add(self, key: Any, state: _Totals, time: int, items: list[Any]) -> Iterable[Line]:
        state.unplaced = sum(
            (item for item in items if isinstance(item, RowCounts)), state.unplaced
        )
        windows = (item for item in items if isinstance(item, tuple))
        for own, model in sorted(windows, key=lambda item: key_order(item[0])):
            yield from self._line(state, own, time - self.windowing.deadline(0), model)

    def advance(self, key: Any, state: _Totals, now: int) -> Iterable[Line]:
        if state.latest and self.facts is not None:
            for result in state.latest.values():
                yield from result.key_file().items()
            assert result.model
            rows = state.rows.describe(stream=True)
            yield from model_files(result.model, rows=rows, key=result.key, **self.facts).items()

    def finish(self, key: Any, state: _Totals) -> Iterable[Line]:
        if self.is_replay and state.unplaced.read:
            yield from self._line(state, None, state.last_start + self.windowing.slide, None)
        if self.is_replay:
            state.rows.require_mostly_used(
                "they are late or rejected, as a run without --runner shows"
            )

    def _line(self, state: _Totals, key: Key, start: int, model: Any) -> Iterator[Line]:
        rows = RowCounts(model.rows.used, skipped=model.rows.skipped) if model else RowCounts()
        if not state.rows.used and (warning := scale_warning(model)):
            _log.warning(warning)
        if rows.read or not model:
            rows, state.unplaced = rows + state.unplaced, RowCounts()
        state.rows, state.last_start = state.rows + rows, start
        result = WindowResult(
            key, start, start + self.windowing.window, rows, model and replace(model, rows=rows)
        )
        if result.is_worth_saving:
            state.latest.pop(key, None)
            state.latest[key] = result
        if result.is_news:
            # A window written again after a failure replaces itself, and a late pane replaces nothing.
            line = json_line(result.describe())
            marks = [] if key is None else [short_hash(key.encode())]
            marks += [] if model and model.is_latest else [short_hash(line)]
            moment = iso_time(start).replace(":", "").replace("-", "")
            name = "-".join([moment, *marks])
            yield f"windows-{name}.jsonl", line
            if self.events and (events := result.event_lines()):
                yield f"events-{name}.jsonl", events
            for news in result.news():
                _log.info(news)


class WriteLines(beam.PTransform):
    """Sends each `Line` to the place for its kind. `folders` has those of the places that are folders."""

    def __init__(
        self, destinations: Destinations, folders: Mapping[str, ResultFolder], connector: Connector
    ) -> None:
        super().__init__()
        self._destinations, self._folders, self._connector = destinations, folders, connector

    def expand(self, lines: beam.PCollection) -> Any:
        places = self._destinations.places()
        kinds = {
            kind: places.index(self._destinations.of(kind))
            for kind in ("assignments", "events", "rejects", "late")
        }
        parts = (
            lines
            | in_global_window()
            | beam.Partition(lambda line, _: kinds.get(line[0].partition("-")[0], 0), len(places))
        )
        for index, (place, own) in enumerate(zip(places, parts, strict=True)):
            if place is None or place == "-":
                _ = own | f"Print{index}" >> beam.MapTuple(_print if place else _log_line)
            elif is_broker(place):
                _ = (
                    own
                    | f"Lines{index}" >> beam.FlatMap(lambda line: line[1].splitlines())
                    | f"Write{index}" >> WriteMessages(place, self._connector)
                )
            else:
                folder = self._folders[place]
                drafts = own | f"Write{index}" >> beam.ParDo(_WriteFiles(folder))
                if not folder.is_history:
                    publish = beam.Map(
                        lambda _, drafts, folder=folder: folder.publish(drafts), AsDict(drafts)
                    )
                    _ = (
                        lines.pipeline
                        | f"End{index}" >> beam.Impulse()
                        | f"Publish{index}" >> publish
                    )
        return beam.pvalue.PDone(lines.pipeline)


def _print(_: str, line: bytes) -> None:
    write_whole(sys.stdout, line)


def _log_line(kind: str, line: bytes) -> None:
    _log.warning("%s: %s", kind, line.decode().rstrip())


class _WriteFiles(beam.DoFn):
    """Adds a bundle's files to a stream's history, or gives a replay's as `(name, draft)`."""

    def __init__(self, folder: ResultFolder) -> None:
        self._folder = folder

    def start_bundle(self) -> None:
        self._files: dict[str, list[bytes]] = defaultdict(list)
        self._suffix = f"{uuid.uuid4().int % 10**20:020}"

    def process(self, element: Any) -> None:
        name, content = element
        if "." in name:
            self._files[name] = [content]
        else:
            self._files[f"{name}-{self._suffix}.jsonl"].append(content)

    def finish_bundle(self) -> Iterator[Any]:
        drafts = {name: self._folder.draft(b"".join(lines)) for name, lines in self._files.items()}
        if not self._folder.is_history:
            yield from map(GlobalWindows.windowed_value, drafts.items())
        elif drafts:
            self._folder.mark_as_history()
            self._folder.move_in(drafts)
