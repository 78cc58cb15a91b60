"""A model as a table in a notebook."""

from html import escape
from typing import Any

from subflock.wording import printable

_CLUSTERS_DISPLAYED = 50
_BAR = '<span style="display:inline-block;height:.7em;background:#4878d0;width:{:.0f}px"></span>'
_LEFT = 'style="text-align:left"'


def cluster_table(model: Any) -> str:
    """Each cluster's id, its share of the rows and its description."""
    rows = [
        (
            cluster,
            model.sizes[at] / max(1, model.rows.used),
            model.summarize_cluster(at, brief=True),
        )
        for at, cluster in enumerate(model.ids[:_CLUSTERS_DISPLAYED])
    ]
    more = len(model.ids) - len(rows)
    largest = max((share for _, share, _ in rows), default=0) or 1
    lines = [
        f"<tr><th>{cluster}</th><td>{share:.1%}</td><td {_LEFT}>{_BAR.format(100 * share / largest)}</td>"
        f"<td {_LEFT}>{escape(printable(words))}</td></tr>"
        for cluster, share, words in rows
    ]
    # The classes keep MathJax from reading dollar signs in names as formulas.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(model.headline())}</b>'
        f"<table>{''.join(lines)}</table>{f'and {more:,} more' if more else ''}</div>"
    )
