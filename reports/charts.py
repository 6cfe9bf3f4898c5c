"""Charts as SVG, in one style."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

ACCENT = "#2f6fb3"
_STYLE: Any = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "factloom",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "axes.prop_cycle": matplotlib.cycler(color=[ACCENT, "#d9822b"]),  # pyright: ignore[reportAttributeAccessIssue]
    "legend.frameon": False,
    "axes.facecolor": "none",
    "xtick.color": "#7b8591",
    "ytick.color": "#7b8591",
}


@contextmanager
def drawing(width: float = 3.6, height: float = 2.3) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE):
        yield Figure((width, height), layout="constrained")


def svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def histogram(series: Mapping[str, Any], label: str) -> str:
    with drawing() as figure:
        axes, edges = figure.subplots(), np.histogram_bin_edges(np.concatenate(list(series.values())), 20)
        for name, values in series.items():
            axes.hist(values, edges, label=name, alpha=1 if len(series) == 1 else 0.6, rwidth=0.92)
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        return _finished(figure, label, len(series))


def curves(steps: Sequence[int], series: Mapping[str, Sequence[float]]) -> str:
    with drawing() as figure:
        axes = figure.subplots()
        for name, values in series.items():
            axes.plot(steps, values, label=name, marker="." if len(steps) < 30 else "", linewidth=1.3)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        return _finished(figure, "step", len(series))


def _finished(figure: Any, label: str, series: int) -> str:
    figure.axes[0].set_xlabel(label)
    if series > 1:
        figure.axes[0].legend()
    return svg(figure)
