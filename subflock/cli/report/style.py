"""How every picture looks, and how it gets into the page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from subflock.models.model import NOISE

Arguments = ParamSpec("Arguments")

INK, FAINT, GREY = "#1f2733", "#667085", "#cfd4dc"
_COLOURS = (
    "#3b6fd4", "#f08c2e", "#2e9e6b", "#d8434e", "#8a63d2", "#1fa8bd", "#d65db1", "#a0752f",
    "#8aa829", "#33478f", "#e3b505", "#7f3c5d", "#6aa9f0", "#0f6b5c", "#f0897a", "#a83200",
)  # fmt: skip
_SETTINGS: Any = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,  # A dollar sign in a name is no formula.
    "axes.edgecolor": GREY,
    "axes.labelcolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "legend.frameon": False,
    "svg.fonttype": "none",  # The browser has fonts for any script.
    "svg.hashsalt": "subflock",
    "timezone": "UTC",
}


def colour(cluster: int) -> str:
    return GREY if cluster == NOISE else _COLOURS[cluster % len(_COLOURS)]


def count_rows_on(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.0f}")


def picture(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    """Makes a function that draws a figure give it as an address for `<img>`, where nothing can run."""

    @wraps(draw)
    def address(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*arguments, **options).savefig(
                svg := io.BytesIO(),
                format="svg",
                dpi=200,
                transparent=True,
                metadata={"Date": None},
            )
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

    return address
