"""From a job's options to the settings that the transforms take."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

from subflock.io.columns.choice import ColumnChoice
from subflock.models.model import Model


def column_choice(options: Namespace, model: Model | None = None) -> ColumnChoice:
    given = {
        field.name: getattr(options, field.name)
        for field in fields(ColumnChoice)
        if field.name in options
    }
    return ColumnChoice(
        **given, gaps_are_harmless=options.command == "p3c" or bool(model and model.takes_gaps)
    )


def rphash_settings(options: Namespace) -> dict[str, Any]:
    shared = {
        name: getattr(options, name)
        for name in ("variant", "metric", "scale", "noise", "refine", "seed")
        if name in options
    }
    return {"n_clusters": options.clusters} | shared
