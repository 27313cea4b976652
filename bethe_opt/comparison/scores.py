"""How one run did, beside the other runs on its problem."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from bethe_opt.base.rounding import ROUNDING
from bethe_opt.comparison.examine import attained, best_known, history
from bethe_opt.comparison.rows import SOLVED, Row

SHIFT = 0.01
"""Seconds added to every time in a mean or a ratio, so that noise in tiny times decides nothing."""


@dataclass(frozen=True)
class Score:
    row: Row
    refuted: bool
    solved: bool
    excess: float
    """How far its last value is from the best known, from 0 to 1. A solved run has 0."""
    gap: float
    """And likewise from its own bound."""
    integral: float

    @property
    def took_part(self) -> bool:
        return self.row.status != "refused" and not self.row.uncalled

    @property
    def seconds(self) -> float:
        """An unsolved run counts as its limit."""
        return max(self.row.seconds or 0.0, 0.0 if self.solved else self.row.time_limit or 0.0)

    @property
    def shortfall(self) -> tuple[float, float]:
        """What matters most comes first: an energy's labelling, or a certification's width."""
        return (self.excess, self.gap) if self.row.mode == "energy" else (self.gap, self.excess)


def scores(runs: Collection[Row], refuted: Collection[str]) -> list[Score]:
    """For the runs on one problem, in their order."""
    best = best_known(runs)
    horizon = max(max(row.time_limit or 0, row.seconds or 0, SHIFT) for row in runs)
    return [_score(row, row.key in refuted, best, horizon) for row in runs]


def _score(row: Row, refuted: bool, best: float, horizon: float) -> Score:
    if row.uncalled:
        return Score(row, refuted, False, 1.0, 1.0, 1.0)
    solved, value = row.status in SOLVED and not refuted, attained(row)
    if row.mode == "energy":  # Values are summed afresh, and so differ only if labellings do.
        rounding = 4 * math.ulp(best) if best < math.inf else 0.0
        solved &= value <= best + (row.gap or 0.0) + rounding
    else:
        rounding = row.rounding or ROUNDING * abs(best)
    excess = relative_gap(value, best + rounding)
    gap = 1.0 if refuted else relative_gap(value, history(row)[-1][1])
    shortfall = (0.0, 0.0) if solved else (excess, gap)
    return Score(row, refuted, solved, *shortfall, primal_integral(row, best, horizon))


def is_comparable(runs: Iterable[Row]) -> bool:
    """False if the search got by without calling any of the backends that were named."""
    named = [row for row in runs if row.names_a_backend and row.status != "refused"]
    return not (named and all(row.uncalled for row in named))


def virtual_best(runs: Collection[Score]) -> Score:
    best = min(runs, key=lambda s: (s.refuted, not s.solved, *s.shortfall, s.seconds))
    return replace(best, integral=min(score.integral for score in runs))


def relative_gap(value: float, target: float) -> float:
    """How far a value is above a target, from 0 to 1."""
    if value == math.inf or target == -math.inf:
        return 1.0
    return 0.0 if value <= target else min(1.0, (value - target) / max(abs(value), abs(target)))


def primal_integral(row: Row, best: float, horizon: float) -> float:
    """The mean over time of the gap to the best known value (Berthold's measure)."""
    area, since, gap = 0.0, 0.0, 1.0
    for seconds, _, value in history(row):
        seconds = min(seconds, horizon)
        area, since, gap = area + gap * (seconds - since), seconds, relative_gap(value, best)
    return (area + gap * (horizon - since)) / horizon


def mean_seconds(times: Collection[float]) -> float | None:
    """The shifted geometric mean."""
    if not times:
        return None
    return max(math.exp(sum(math.log(t + SHIFT) for t in times) / len(times)) - SHIFT, 0.0)
