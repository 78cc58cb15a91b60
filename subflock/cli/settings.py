"""From a command's options to the typed settings that the jobs take."""

import math
from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from subflock.cli.options import JOBS
from subflock.io.brokers.addresses import is_broker
from subflock.io.columns.choice import ColumnChoice
from subflock.io.decoding import Decoder
from subflock.io.destinations import Destinations
from subflock.io.formats.files import absolute
from subflock.io.formats.messages import MessageFormat
from subflock.io.formats.saved_model import load_model
from subflock.io.formats.writers import json_line
from subflock.io.input import Input
from subflock.io.lines import short_hash
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.p3c.settings import P3CSettings
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.settings import RPHashSettings
from subflock.models.stream.windowing import Windowing
from subflock.models.tracking.keyed import WINDOWS_IN_A_HALF_LIFE, TrackingSettings
from subflock.pipelines.settings import FileJob, StreamJob, StreamSettings

_LONGEST_DEFAULT_LATENESS = 5_000_000


def _given(options: Namespace, settings: type) -> dict[str, Any]:
    return {
        field.name: getattr(options, field.name)
        for field in fields(settings)
        if field.name in options
    }


def column_choice(options: Namespace, model: Model | None = None) -> ColumnChoice:
    """A `model` to assign with or to start from decides the columns."""
    choice = ColumnChoice(
        **_given(options, ColumnChoice), gaps_are_harmless=options.command == "p3c"
    )
    return choice.for_model(model) if model else choice


def message_format(options: Namespace) -> MessageFormat:
    return MessageFormat.of(
        options.message_format, options.schema, options.schema_registry, options.kafka_config
    )


def rphash_settings(options: Namespace) -> RPHashSettings:
    if options.text_field and options.variant == "paper":
        raise InputError(
            "the paper variant keeps no rows, and so no text; leave out one of the two"
        )
    given = _given(options, RPHashSettings)
    if options.embed:
        given["metric"] = "cosine"
    return RPHashSettings(n_clusters=options.clusters, **given)


def file_job(
    options: Namespace, work: RPHashSettings | P3CSettings | Model, surveyed_bytes: float
) -> FileJob:
    model = work if isinstance(work, Model) else None
    return FileJob(
        input=Input.open(
            options.input,
            column_choice(options, model),
            model.columns if model else (),
            surveyed_bytes=surveyed_bytes,
        ),
        work=work,
        output=options.output,
        output_format=options.output_format,
        parts=options.parts,
        assigns=not getattr(options, "no_assign", False),
    )


def stream_job(options: Namespace, source: str, model: Model | None) -> StreamJob:
    work = model or _stream_settings(options)
    known = work.tracking.warm_start if isinstance(work, StreamSettings) else model
    choice, columns = column_choice(options, known), known.columns if known else ()
    is_replay = source != "-" and not is_broker(source)
    # A replay cannot start over, so its columns are chosen from all the rows.
    replay = (
        Input.open(source, choice, columns, timed=True, surveyed_bytes=math.inf)
        if is_replay
        else None
    )
    given: dict[str, Any] = _given(options, StreamJob) | {"source": source}
    return StreamJob(
        **given,
        replay=replay,
        waits_for_all_rows=getattr(options, "lateness", None) is None,
        decoder=Decoder(message_format(options), choice, columns, timed=not model),
        work=work,
        destinations=Destinations(
            options.output,
            options.rejects,
            *(getattr(options, name, None) for name in ("labels", "events")),
        ),
        bindings=_bindings(options, work) | {"source": absolute(source) if is_replay else source},
    )


def _stream_settings(options: Namespace) -> StreamSettings:
    size = options.window
    lateness = (
        min(size // 10, _LONGEST_DEFAULT_LATENESS) if options.lateness is None else options.lateness
    )
    windowing = Windowing(size, size if options.slide is None else options.slide, lateness)
    baseline = load_model(options.outliers_of).with_noise() if options.outliers_of else None
    warm_start: Any = load_model(options.warm_start) if options.warm_start else None
    half_life = WINDOWS_IN_A_HALF_LIFE * size if options.half_life is None else options.half_life
    rphash = rphash_settings(options)
    # Distances must mean what they meant to a model that is built on.
    if isinstance(model := warm_start or baseline, RPHashModel):
        metric = "cosine" if model.directional else rphash.metric
        rphash = replace(rphash, metric=metric, scale=rphash.scale or model.units is not None)
    tracking = TrackingSettings(half_life, warm_start, baseline)
    return StreamSettings(
        rphash=rphash,
        windowing=windowing,
        tracking=tracking,
        max_keys=options.max_keys,
        is_keyed=bool(options.key_field),
    )


def _bindings(options: Namespace, work: StreamSettings | Model) -> dict[str, Any]:
    """These names and values are stored in checkpoints."""
    bound = {o.name: getattr(options, o.name) for o in JOBS[options.command].options if o.binds}
    model = work if isinstance(work, Model) else work.tracking.baseline
    if isinstance(work, StreamSettings):
        windowing = work.windowing
        spans = {
            "window": windowing.window,
            "slide": windowing.slide,
            "lateness": windowing.lateness,
            "half_life": work.tracking.half_life,
        }
        bound |= {name: f"{micros / 1e6:.12g}s" for name, micros in spans.items()}
        bound |= {"metric": work.rphash.metric, "scale": work.rphash.scale}
    return bound | {
        "model": model and short_hash(json_line([model.columns, model.ids, model.sizes]))
    }
