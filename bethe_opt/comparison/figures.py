"""Drawing the plots, for the page or each in a file of its own."""

import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bethe_opt.base.errors import InputError
from bethe_opt.base.outputs import PICTURE, whole_file
from bethe_opt.comparison.curves import SECTIONS, Plot, legend
from bethe_opt.comparison.standings import VIRTUAL_BEST, Ranking
from bethe_opt.comparison.tables import printable

MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★", "P": "✚"}
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
_COLOURS += ["#6a3d9a", "#8c564b", "#222222", "#8a9a00", "#e7298a"]

# Users' names are never read as TeX, and a PDF has no Type 3 fonts, which publishers refuse.
_SETTINGS = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42}
_HOLLOW: dict[str, Any] = {"linestyle": "none", "markerfacecolor": "none", "markersize": 7}


class Style(NamedTuple):
    colour: str
    marker: str


def styles_of(rankings: Sequence[Ranking]) -> dict[str, Style]:
    """The two lists have coprime lengths, so a pair comes back only after 77 solvers."""
    solvers = sorted({standing.solver for ranking in rankings for standing in ranking.standings})
    styles = {
        solver: Style(_COLOURS[k % len(_COLOURS)], list(MARKERS)[k % len(MARKERS)])
        for k, solver in enumerate(solvers)
    }
    return {VIRTUAL_BEST: Style("#c3c8ce", ""), **styles}


def save_figures(rankings: Sequence[Ranking], folder: Path) -> None:
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    styles = styles_of(rankings)
    taken: set[str] = set()
    for ranking in rankings:
        for plot in (plot for section in SECTIONS for plot in section.plots(ranking)):
            words = [ranking.sweep[:40] or ranking.mode] if len(rankings) > 1 else []
            stem = "-".join(re.findall(r"[a-z0-9]+", " ".join([*words, plot.name]).lower()))
            name = stem[:100] if stem[:100] not in taken else f"{stem[:100]}-{len(taken)}"
            taken.add(name)
            for format in ("pdf", "svg"):
                path = folder / f"{name}.{format}"
                with whole_file(path, PICTURE) as draft, open(draft, "wb") as file:
                    draw(plot, styles, file, format, alone=True)


def draw(
    plot: Plot, styles: Mapping[str, Style], file: IO[bytes], format: str, alone: bool
) -> None:
    """A plot that stands alone has its own title and legend. On the page they are HTML."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.2, 3.0))
        axes = figure.add_axes((0.165, 0.16, 0.8, 0.81), xscale="log")
        lines = {s: _line(axes, plot, s, styles[s]) for s in legend([plot])}
        for solver, points in plot.unsolved.items():
            colour, marker = styles[solver]
            axes.plot(*zip(*points, strict=True), color=colour, marker=marker, **_HOLLOW)
        if plot.unsolved:
            lines["not solved"] = Line2D([], [], color="#777777", marker="o", **_HOLLOW)
        if plot.share:
            axes.set_ylim(-0.02, 1.04)
        else:
            axes.set_yscale("log")
        if plot.target and plot.target > axes.get_ylim()[0] / 1e3:  # or it would flatten the rest
            dashed = axes.axhline(plot.target, color="#777777", linewidth=0.8, linestyle="--")
            lines["the width asked for"] = dashed
        _mark(axes.xaxis, plot.x, whole=plot.join != "steps")
        _mark(axes.yaxis, plot.y)
        axes.grid(color="#e6e8eb", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color("#8b929a")
        if alone:
            axes.set_title(textwrap.fill(printable(plot.caption), 56), fontsize=9)
            _legend(axes, lines)
        undated = {"Date" if format == "svg" else "CreationDate": None}
        figure.savefig(
            file, format=format, metadata=undated, bbox_inches="tight" if alone else None
        )


def _line(axes: Axes, plot: Plot, solver: str, style: Style) -> Line2D:
    curve, backdrop = plot.curves.get(solver, []), solver == VIRTUAL_BEST
    few = len(curve) <= 8 or plot.join != "steps"
    return axes.plot(
        [x for x, _ in curve],
        [y for _, y in curve],
        color=style.colour,
        marker=style.marker,
        markersize=4.5,
        markevery=None if few else [len(curve) // 2, len(curve) - 1],
        linewidth=4.0 if backdrop else 1.3,
        linestyle="none" if plot.join == "none" else "solid",
        drawstyle="steps-post" if plot.join == "steps" else "default",
        alpha=0.9,
        zorder=1.9 if backdrop else 2,
    )[0]


def _legend(axes: Axes, lines: Mapping[str, Line2D]) -> None:
    """The names are set afterwards, as matplotlib may drop one that begins with an underscore."""
    handles, blanks = list(lines.values()), [" "] * len(lines)
    legend = axes.legend(
        handles, blanks, loc="upper left", bbox_to_anchor=(1.02, 1.0), fontsize=8, frameon=False
    )
    for text, name in zip(legend.get_texts(), lines, strict=True):
        text.set_text(textwrap.fill(printable(name), 32))


def _mark(axis: Axis, label: str, whole: bool = False) -> None:
    """Label an axis with plain numbers, also where a log scale spans less than a decade."""
    axis.set_label_text(label, fontsize=9)
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        if high / low < 6:
            axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
        elif high / low < 100:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        else:
            axis.set_major_locator(ticker.LogLocator(numticks=7))
        axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_tick_params(labelsize=8, color="#8b929a")
