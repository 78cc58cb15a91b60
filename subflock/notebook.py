"""A model as a table in a notebook."""

from collections.abc import Sequence
from html import escape

from subflock.wording import printable

CLUSTERS_DISPLAYED = 50
_BAR = '<span style="display:inline-block;height:.7em;background:#4878d0;width:{:.0f}px"></span>'
_LEFT = 'style="text-align:left"'


def cluster_table(headline: str, rows: Sequence[tuple[int, float, str]], more: int) -> str:
    """Each row is a cluster's id, its share of the rows and its description."""
    largest = max((share for _, share, _ in rows), default=0) or 1
    lines = [
        f"<tr><th>{cluster}</th><td>{share:.1%}</td><td {_LEFT}>{_BAR.format(100 * share / largest)}</td>"
        f"<td {_LEFT}>{escape(printable(words))}</td></tr>"
        for cluster, share, words in rows
    ]
    # The classes keep MathJax from reading dollar signs in names as formulas.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(headline)}</b>'
        f"<table>{''.join(lines)}</table>{f'and {more:,} more' if more else ''}</div>"
    )
