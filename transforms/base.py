"""What the public transforms share: rejects, keys, metrics and durations."""

import base64
import logging
import os
from collections.abc import Callable, Sequence
from copy import copy
from datetime import timedelta
from typing import Any, NamedTuple, ParamSpec, Self, TypeVar

import apache_beam as beam
from apache_beam.coders import FastPrimitivesCoder
from apache_beam.metrics import Metrics

import subflock.transforms.coders  # noqa: F401 - Importing it registers the coders.
from subflock.io.formats.saved_model import load_model
from subflock.models.block import Reject, SkippedRows
from subflock.models.model import Model, RowCounts
from subflock.models.stream.keys import Key

Parameters = ParamSpec("Parameters")
Transform = TypeVar("Transform", bound="Keyable")
Duration = float | timedelta
ModelOrPath = Model | str | os.PathLike[str]

REJECTS = "rejects"
_LOGGED_REJECTS = 100  # In each bundle.
_KEY_CODER = FastPrimitivesCoder().as_deterministic_coder("subflock's keys")
_log = logging.getLogger("subflock")


def micros(duration: Duration) -> int:
    return round((duration.total_seconds() if isinstance(duration, timedelta) else duration) * 1e6)


def loaded(model: Any) -> Any:
    """A model, given as itself or by its path, as workers need it. Anything else stays as it is."""
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    return model.without_coreset() if isinstance(model, Model) else model


def flatten_all(collections: Sequence[beam.PCollection], label: str) -> beam.PCollection:
    """One alone is not flattened, which would store it on some runners."""
    return collections[0] if len(collections) == 1 else collections | label >> beam.Flatten()


def count_rows(rows: RowCounts) -> None:
    """Beam metrics: `rows_read`, and `rows_used`, `rows_rejected`, `rows_late` or `rows_skipped`."""
    for name, count in rows.describe(stream=True).items():
        if count:
            Metrics.counter("subflock", f"rows_{name}").inc(count)


def key_text(key: Any) -> Key:
    """Inside the transforms a key is text or None, whatever the user's own type of key."""
    if key is None or (type(key) is str and not key.startswith("\0")):
        return key
    return "\0" + base64.b16encode(_KEY_CODER.encode(key)).decode()


def user_key(text: Key) -> Any:
    return _KEY_CODER.decode(base64.b16decode(text[1:])) if text and text[0] == "\0" else text


class Keyable(beam.PTransform):
    """A transform that also comes in a form for `(key, value)` pairs."""

    _is_keyed = False

    @classmethod
    def PerKey(
        cls: Callable[Parameters, Transform], *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Transform:
        """The same transform with the same parameters, applied to each key on its own.

        Its input and its output are `(key, value)` pairs. A key is anything that Beam can group by.
        """
        transform = cls(*args, **kwargs)
        transform._is_keyed = True
        transform.label = f"{transform.label}.PerKey"
        return transform

    def _for_user(self, pairs: beam.PCollection, value_type: type) -> beam.PCollection:
        if not self._is_keyed:
            return pairs | "Values" >> beam.Map(lambda pair: pair[1]).with_output_types(value_type)
        with_own_keys = beam.Map(lambda pair: (user_key(pair[0]), pair[1]))
        return pairs | "Keys" >> with_own_keys.with_output_types(tuple[Any, value_type])  # type: ignore[valid-type]


class WithRejects(NamedTuple):
    """A transform's `output`, and the `rejects` for the rows that it could not use."""

    output: beam.PCollection
    rejects: beam.PCollection


class RejectingTransform(beam.PTransform):
    """A transform that gives each row that it cannot use a `Reject`, and goes on."""

    _returns_rejects = False

    def with_rejects(self) -> Self:
        """Makes the transform return `(output, rejects)`. Otherwise rejects are logged.

        Example:
            >>> models, rejects = rows | FitRPHash(10).with_rejects()
        """
        transform = copy(self)
        transform._returns_rejects = True
        return transform

    def _result(
        self, output: beam.PCollection, *rejects: beam.PCollection, counted: bool = True
    ) -> Any:
        joined = flatten_all(rejects, "Rejects")
        tally = _TallyRejects(counts=counted, logs=not self._returns_rejects)
        joined = joined | "TallyRejects" >> beam.ParDo(tally).with_output_types(Reject)
        return WithRejects(output, joined) if self._returns_rejects else output


class _TallyRejects(beam.DoFn):
    def __init__(self, *, counts: bool, logs: bool) -> None:
        self._counts, self._logs = counts, logs

    def start_bundle(self) -> None:
        self._logged = 0

    def process(self, reject: Any) -> list[Any]:
        if self._counts:
            count_rows(RowCounts.of([reject]))
        if self._logs and not isinstance(reject, SkippedRows):
            self._logged += 1
            if self._logged <= _LOGGED_REJECTS:
                origin = {"file": reject.file, "row": reject.row, "id": reject.id}
                known = {name: value for name, value in origin.items() if value is not None}
                _log.warning("rejected a row: %s %s", reject.reason, known or "")
        return [reject]

    def finish_bundle(self) -> None:
        if (more := self._logged - _LOGGED_REJECTS) > 0:
            _log.warning("rejected %d more rows; use with_rejects() to get them all", more)
