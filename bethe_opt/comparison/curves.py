"""The numbers behind the plots: for each plot, a curve for each solver."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bethe_opt.comparison.examine import best_known, history
from bethe_opt.comparison.grouping import grouped
from bethe_opt.comparison.rows import Row
from bethe_opt.comparison.scores import SHIFT, Score, relative_gap
from bethe_opt.comparison.standings import VIRTUAL_BEST, Ranking, describe

Curve = list[tuple[float, float]]

PANELS = 6
"""The most plots of one kind that the page has for one sweep."""
EARLIEST = 1e-4
"""Times below this are drawn at it, as a log scale has no 0."""
NARROWEST = 1e-12
"""And likewise widths."""


@dataclass(frozen=True)
class Plot:
    name: str
    """Words for its file."""
    caption: str
    x: str
    y: str
    curves: dict[str, Curve]
    join: Literal["steps", "lines", "none"] = "steps"
    share: bool = False
    """Whether y runs from 0 to 1, in place of a log scale."""
    target: float | None = None
    unsolved: dict[str, Curve] = field(default_factory=dict)
    """Where a solver did not solve, at the time that this is scored as."""


def legend(plots: Iterable[Plot]) -> list[str]:
    """The solvers that are drawn, in the one order that every legend has."""
    drawn = (curves for plot in plots for curves in (plot.curves, plot.unsolved))
    solvers = {solver for curves in drawn for solver, curve in curves.items() if curve}
    return sorted(solvers, key=lambda solver: (solver == VIRTUAL_BEST, solver))


def profiles(ranking: Ranking) -> Iterator[Plot]:
    """Dolan and Moré's performance profile, the same in plain seconds, and the primal gap."""
    times: dict[str, list[float]] = defaultdict(list)
    ratios: dict[str, list[float]] = defaultdict(list)
    for runs in ranking.comparable.values():
        solved = {solver: score.seconds for solver, score in runs.items() if score.solved}
        for solver, seconds in solved.items():
            times[solver].append(max(seconds, EARLIEST))
            ratios[solver].append((seconds + SHIFT) / (min(solved.values()) + SHIFT))
        if solved and len(ranking.standings) > 1:
            times[VIRTUAL_BEST].append(max(min(solved.values()), EARLIEST))
    if times:
        y, x = "share of problems solved", "time, as a multiple of the fastest solver's"
        curves = _cumulative(ranking, ratios)
        yield Plot("performance profile", "Against the fastest", x, y, curves, share=True)
        curves = _cumulative(ranking, times)
        yield Plot("solved over time", "Against the clock", "seconds", y, curves, share=True)
    if gaps := _mean_gaps(ranking):
        caption = "Energy over time" if ranking.mode == "energy" else "The attained end over time"
        yield Plot(caption, caption, "seconds", "mean relative gap to the best known", gaps)


def _cumulative(ranking: Ranking, values: dict[str, list[float]]) -> dict[str, Curve]:
    end, total = 2 * max(map(max, values.values())), len(ranking.comparable)
    return {
        solver: [
            (min(found), 0.0),
            *((value, k / total) for k, value in enumerate(sorted(found), 1)),
            (end, len(found) / total),
        ]
        for solver, found in sorted(values.items())
    }


def _mean_gaps(ranking: Ranking) -> dict[str, Curve]:
    """Each solver's primal gap, averaged over the problems in which it took part."""
    falls: dict[str, Curve] = defaultdict(list)
    taken: dict[str, int] = defaultdict(int)
    for runs in ranking.comparable.values():
        best = best_known(score.row for score in runs.values())
        for solver, score in runs.items():
            taken[solver] += score.took_part
            gap = 1.0
            for seconds, _, value in history(score.row) if score.took_part else []:
                if (new := relative_gap(value, best)) < gap:
                    falls[solver].append((max(seconds, EARLIEST), gap - new))
                    gap = new
    end = 2 * max((seconds for found in falls.values() for seconds, _ in found), default=0.0)
    curves = {}
    for solver, found in sorted(falls.items()):
        gap, curve = 1.0, [(min(found)[0], 1.0)]
        for seconds, fall in sorted(found):
            gap -= fall / taken[solver]
            curve.append((seconds, max(gap, 1e-6)))
        curves[solver] = [*curve, (end, curve[-1][1])]
    return curves


def widths(ranking: Ranking) -> Iterator[Plot]:
    """Width over time, on the problems that took the solvers longest."""

    def effort(problem: str) -> float:
        return sum(score.row.seconds or 0.0 for score in ranking.table[problem].values())

    for problem in sorted(ranking.comparable, key=effort, reverse=True)[:PANELS]:
        runs = ranking.table[problem]
        curves = {
            solver: [
                (max(seconds, EARLIEST), max(value - bound, NARROWEST))
                for seconds, bound, value in history(score.row)
                if value - bound < math.inf
            ]
            for solver, score in runs.items()
            if score.took_part and not score.refuted
        }
        if any(curves.values()):
            row = next(iter(runs.values())).row
            target = row.eps if ranking.mode == "certify" else row.gap
            name, y = f"width {problem}", "upper - lower"
            yield Plot(name, problem, "seconds", y, curves, target=target)


def growth_with_n(ranking: Ranking) -> Iterator[Plot]:
    """Only the members of one generator's family are joined. Any other instance is a point."""

    def family(row: Row) -> str | None:
        return row.family and " ".join([row.family, *describe(row, _meshing(row, "eps"))])

    def others(row: Row) -> str | None:
        return None if row.family else " ".join(["Files", *describe(row, _meshing(row, "eps"))])

    for caption, runs in _grouped(ranking, family):
        for side, found in _by_side(runs).items():
            yield from _growth("n", f"{caption} {side}".strip(), found, lambda row: row.n)
    for caption, runs in _grouped(ranking, others):
        energies = ranking.mode == "energy"
        points: dict[str, Curve] = defaultdict(list)
        unsolved: dict[str, Curve] = defaultdict(list)
        for solver, score in runs:
            if size := score.row.labels if energies else score.row.n:
                point = size, max(score.seconds, EARLIEST)
                (points if score.solved else unsolved)[solver].append(point)
        if len({size for curve in (*points.values(), *unsolved.values()) for size, _ in curve}) > 1:
            x, y = "labels" if energies else _AXES["n"], "seconds to solve"
            yield Plot(f"sizes {caption}", caption, x, y, points, "none", unsolved=unsolved)


def growth_with_eps(ranking: Ranking) -> Iterator[Plot]:
    def group(row: Row) -> str:
        name = f"{row.family} with {row.n} variables" if row.family else ranking.names[row.digest]
        return " ".join([name, *describe(row, _meshing(row))])

    for caption, runs in _grouped(ranking, group):
        yield from _growth("eps", caption, runs, lambda row: row.eps and 1 / row.eps)


def _meshing(row: Row, *more: str) -> tuple[str, ...]:
    """In `energy` mode the mesh belongs to the problem, and not to the solver."""
    return (*more, "mesh") if row.mode == "energy" else more


_Runs = list[tuple[str, Score]]
_AXES = {"n": "variables, n", "eps": "1 / eps"}


def _grouped(ranking: Ranking, group: Callable[[Row], str | None]) -> list[tuple[str, _Runs]]:
    runs = [run for runs in ranking.comparable.values() for run in runs.items() if run[1].took_part]
    groups = grouped(runs, lambda run: group(run[1].row))
    return [(name, groups[name]) for name in sorted(filter(None, groups))]


def _by_side(runs: _Runs) -> dict[str, _Runs]:
    """Where a family has two sizes, such as rows and cols, a line holds one of them fixed."""

    def split(key: str) -> dict[str, _Runs]:
        setting = re.compile(rf"\b(?:{key})=\d+")
        return grouped(runs, lambda run: "".join(setting.findall(run[1].row.instance)))

    return min(split("rows|visible"), split("cols|hidden"), key=len)


def _growth(
    axis: str, caption: str, runs: _Runs, size: Callable[[Row], float | None]
) -> Iterator[Plot]:
    """Median times. A line breaks at a size where its solver did not solve most of its runs."""
    found: dict[tuple[str, float], list[Score]] = defaultdict(list)
    for solver, score in runs:
        if at := size(score.row):
            found[solver, at].append(score)
    curves: dict[str, Curve] = defaultdict(list)
    unsolved: dict[str, Curve] = defaultdict(list)
    for solver, at in sorted(found):
        scores = found[solver, at]
        median = statistics.median(s.seconds if s.solved else math.inf for s in scores)
        curves[solver].append((at, max(median, EARLIEST) if median < math.inf else math.nan))
        if median == math.inf:
            unsolved[solver].append((at, max(EARLIEST, *(s.seconds for s in scores))))
    if len({at for _, at in found}) > 1:
        name, y = f"growth {axis} {caption}", "seconds to solve"
        yield Plot(name, caption, _AXES[axis], y, curves, "lines", unsolved=unsolved)


class Section(NamedTuple):
    title: str
    note: str
    plots: Callable[[Ranking], Iterator[Plot]]


SECTIONS = [
    Section(
        "Performance profiles",
        "In the shares of problems solved, higher is better. In the gap to the best known value, "
        "which also ranks solvers that prove no bound, lower is better.",
        profiles,
    ),
    Section(
        "Width over time",
        "On the problems that took longest. The dashed line is the width asked for.",
        widths,
    ),
    Section(
        "Growth with size",
        "Lines join the medians of one family, where a solver solved most of its runs. "
        "A file is a point. A hollow mark, at the time limit, is a size that was not solved.",
        growth_with_n,
    ),
    Section(
        "Growth with 1/eps",
        "Medians. A hollow mark, at the time limit, is an eps at which most runs were not solved.",
        growth_with_eps,
    ),
]
