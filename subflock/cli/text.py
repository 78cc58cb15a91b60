"""What the commands say to people."""

from typing import Any

from subflock.io.formats.writers import json_line
from subflock.io.lines import scale_warning
from subflock.models.model import Model
from subflock.models.p3c.model import P3CModel
from subflock.wording import by_reason, listed, printable


def as_json(value: Any) -> str:
    return json_line(value).decode().rstrip()


def describe_rows(rows: dict[str, int]) -> str:
    outcomes = [
        f"{count:,} {name}"
        for name, count in rows.items()
        if name != "read" and (count or name in ("used", "rejected"))
    ]
    return f"{rows['read']:,} rows read: {', '.join(outcomes)}"


def describe_model(model: Model, most: int | None = None) -> str:
    count, lines = len(model.ids), [model.headline()]
    for index in range(count)[:most]:
        share = model.sizes[index] / max(1, model.rows.used)
        lines.append(
            printable(
                f"{model.ids[index]} ({share:.1%}): {model.summarize_cluster(index, brief=bool(most))}"
            )
        )
    if most and count > most:
        lines.append(f"... and {count - most:,} more, which `subflock show` lists")
    if count and (noise := model.rows.used - model.sizes.sum()) > 0:
        lines.append(f"noise ({noise / model.rows.used:.1%})")
    return "\n".join(lines)


def describe_reasons(reasons: dict[str, int]) -> list[str]:
    return [
        f"{count:,} rejected: {printable(reason)}" for reason, count in list(reasons.items())[:3]
    ]


def where_results_are(folder: str) -> str:
    return f"Results are in {folder}, and `subflock report` draws them."


def notes(model: Model, description: dict[str, Any]) -> list[str]:
    """What a user should know about a finished run."""
    lines = describe_reasons(description["reasons"])
    if constants := by_reason(description["left_out"]).get("constant"):
        lines.append(f"Left out as constant: {listed(constants)}.")
    return lines + warnings(model)


def warnings(model: Model) -> list[str]:
    """Reasons to doubt the clusters."""
    if warning := scale_warning(model):
        return [warning]
    if isinstance(model, P3CModel) and model.statistics.get("search_cut_short"):
        return [
            "The search used up its work budget, so there may be more clusters. Try fewer --columns."
        ]
    return []
