"""Gathers each run's facts and pictures, and fills the page with them."""

from pathlib import PurePosixPath
from typing import Any

import jinja2

from subflock.cli import text
from subflock.cli.report import cluster_pictures
from subflock.cli.report.cards import cards, largest
from subflock.cli.report.history import read_reasons, read_timelines
from subflock.cli.report.sample import Sample, read_sample
from subflock.cli.report.style import colour
from subflock.cli.report.timeline_picture import timeline
from subflock.io.folder import ResultFolder, tidied_on_failure
from subflock.io.formats.saved_model import load_model
from subflock.io.ownership import CLUSTERS_FILE, REPORT_FILE, contents
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.p3c.model import P3CModel
from subflock.models.rphash.model import RPHashModel
from subflock.wording import by_reason, counted, listed, printable

_KEYS_DRAWN = 8
_EVENTS_LISTED = 100


def write_report(location: str) -> str:
    """Returns the page's path."""
    folder = ResultFolder.at(location)
    runs = folder.runs()
    if not runs:
        raise InputError(f"{location} has no {CLUSTERS_FILE}; give the folder of a finished run")
    if REPORT_FILE in contents(folder.path)[1]:
        raise InputError(f"{folder.file(REPORT_FILE)} is not a report of ours; move it away")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {
        "counted": counted,
        "listed": listed,
        "printable": printable,
        "colour": colour,
    }
    page = pages.get_template("page.html").render(name=_name(folder), runs=list(map(_facts, runs)))
    with tidied_on_failure([folder]):
        folder.move_in({REPORT_FILE: folder.draft(page.encode(errors="replace"))})
    folder.discard_drafts()
    return folder.file(REPORT_FILE)


def _name(folder: ResultFolder) -> str:
    return PurePosixPath(folder.path).name


def _facts(folder: ResultFolder) -> dict[str, Any]:
    model, description = load_model(folder.path), folder.description()
    timelines, rows = read_timelines(folder)
    sample, warnings = None, text.warnings(model)
    clusters = [cluster for line in timelines.values() for cluster in line.clusters.values()]
    clusters = clusters if timelines else model.clusters()
    shown = largest(clusters)
    has_topics = any(cluster.get("examples") for cluster in shown)
    # Text would have to be embedded again, and a stream's topics bring their own examples.
    if description.get("inputs") and clusters and not (model.embed or (timelines and has_topics)):
        try:
            ids = {str(id_) for cluster in shown if timelines for id_ in cluster["typical"]}
            sample = read_sample(model, description, ids)
        except InputError as error:
            warnings.append(
                f"The input could not be read again, so its rows are not shown: {error}"
            )
    return {
        "name": _name(folder),
        "method": "P3C+" if isinstance(model, P3CModel) else "streamingRPHash",
        "model": model,
        "has_topics": has_topics,
        "inputs": [PurePosixPath(path).name for path in description.get("inputs", [])],
        "rows": rows or description["rows"],
        "reasons": description["reasons"] if "reasons" in description else read_reasons(folder),
        "left_out": by_reason(description.get("left_out", {})),
        "warnings": warnings,
        "is_estimate": not description.get("sizes_are_exact", True),
        "keys": len(timelines),
        "timelines": [
            {
                "key": key,
                "windows": len(windows.ends),
                "picture": timeline(windows),
                "events": windows.events[-_EVENTS_LISTED:],
                "earlier": max(0, len(windows.events) - _EVENTS_LISTED),
            }
            for key, windows in list(timelines.items())[:_KEYS_DRAWN]
        ],
        "pictures": {} if timelines or not len(model.ids) else _overview(model, sample),
        "cards": cards(model, shown, sample, is_stream=bool(timelines)),
        "clusters": len(clusters),
        "sql": model.sql() if isinstance(model, P3CModel) and len(model.ids) else None,
    }


def _overview(model: Model, sample: Sample | None) -> dict[str, str]:
    """Pictures by their captions."""
    pictures = {"Rows in each cluster": cluster_pictures.sizes(model)}
    if isinstance(model, P3CModel):
        caption = (
            "Which columns make each cluster. The dark part of a cell is the range in its rule"
        )
        pictures[caption] = cluster_pictures.column_map(model, sample)
    elif sample and isinstance(model, RPHashModel):
        caption = "A map of a sample. Similar rows are near each other; long distances mean little"
        pictures[caption] = cluster_pictures.neighbour_map(model, sample)
    return pictures
