"""Rows arranged as problems against solvers, and the ranking of the solvers."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from bethe_opt.base.sizes import format_bytes
from bethe_opt.comparison.examine import attained
from bethe_opt.comparison.grouping import grouped
from bethe_opt.comparison.names import family_of, short_names
from bethe_opt.comparison.rows import FAILED, Row
from bethe_opt.comparison.scores import Score, is_comparable, mean_seconds, scores, virtual_best

VIRTUAL_BEST = "virtual best"

# Settings that make a solver of their own where they differ, and those that make another problem.
_SHARED = ("threads", "time_limit", "cpu_time", "memory_limit")
_SOLVER = {
    "certify": ("mesh", "bounds", "presolve", "persistency", "published", *_SHARED),
    "energy": ("gap", *_SHARED),
}
_PROBLEM = {"certify": ("eps", "seed"), "energy": ("mesh", "eps", "bounds", "seed")}


@dataclass(frozen=True)
class Standing:
    """How one solver did in one sweep."""

    sweep: str
    mode: str
    rank: int
    solver: str
    runs: int
    solved: int
    refused: int
    failed: int
    false_claims: int
    mean_seconds: float | None
    """The shifted geometric mean of the runs that count; an unsolved one counts as its limit."""
    primal_integral: float | None
    """Energy over time, from 0 (the best known value at once) to 1 (nothing, ever)."""
    median_width: float | None
    peak_memory: float | None
    uncalled: int = 0
    """Runs in which this backend was never called, or others did its work. They earn no credit."""
    best: int = 0
    """Runs that ended on the best value known."""
    excess: float | None = None
    """The mean relative distance from the last value to the best known, from 0 to 1."""
    gap: float | None = None
    """And likewise to the run's own bound."""
    group: str = ""
    """The family or class, for a standing in a part of the sweep."""
    spent_seconds: float | None = None
    """As `mean_seconds`, but of the times that the runs really took."""


class Ranking:
    """The rows of one sweep in one mode: `table[problem][solver]`, with the solvers ranked."""

    def __init__(self, rows: list[Row], refuted: Collection[str]) -> None:
        self.sweep, self.mode, self.rows = rows[0].sweep, rows[0].mode, rows
        self._solver_settings = _varying(rows, _SOLVER[self.mode])
        problem_settings = _varying(rows, _PROBLEM[self.mode])
        self.names, self.left_out = short_names(rows)
        problems = grouped(
            rows, lambda row: " ".join([self.names[row.digest], *describe(row, problem_settings)])
        )
        self.table = {
            problem: {self.solver(score.row): score for score in scores(found, refuted)}
            for problem, found in problems.items()
        }
        self.comparable = {
            p: self.table[p] for p, found in problems.items() if is_comparable(found)
        }
        """The part of the table on which backends can be told apart."""
        self.standings = self._rank(self.table)
        picks = {problem: virtual_best(runs.values()) for problem, runs in self.table.items()}
        self.virtual_best = self._standing(VIRTUAL_BEST, picks, bool(self.comparable))
        """As if the best solver had been picked for each problem, after the fact."""
        self.groups = {
            "family": self._grouped(family_of),
            "class": self._grouped(lambda row: row.model_class),
        }

    @property
    def title(self) -> str:
        kind = "whole certifications" if self.mode == "certify" else "single energies"
        return f"{self.sweep} ({kind})" if self.sweep else kind.capitalize()

    @property
    def shared(self) -> dict[str, Any]:
        """The settings that all the rows share."""
        names = (*_PROBLEM[self.mode], *_SOLVER[self.mode])
        varying = _varying(self.rows, names)
        values = ((n, getattr(row, n)) for n in names if n not in varying for row in self.rows)
        return {name: value for name, value in values if value is not None}

    @property
    def conditions(self) -> str:
        return ", ".join(
            [*self.left_out, *describe(replace(self.rows[0], **self.shared), self.shared)]
        )

    def solver(self, row: Row) -> str:
        return " ".join([row.backend, *describe(row, self._solver_settings)])

    def _grouped(self, group_of: Callable[[Row], str | None]) -> dict[str, list[Standing]]:
        def group(problem: str) -> str:
            known = filter(None, (group_of(score.row) for score in self.table[problem].values()))
            return next(known, "unknown")

        return {
            name: [replace(standing, group=name) for standing in self._rank(problems)]
            for name, problems in sorted(grouped(self.table, group).items())
        }

    def _rank(self, problems: Collection[str]) -> list[Standing]:
        """By problems solved, then by how near the rest came, and only then by time."""
        runs: dict[str, dict[str, Score]] = defaultdict(dict)
        for problem in problems:
            for solver, score in self.table[problem].items():
                runs[solver][problem] = score
        counted = [problem for problem in problems if problem in self.comparable] or problems

        def merit(standing: Standing) -> tuple[object, ...]:
            found = [runs[standing.solver][p] for p in counted if p in runs[standing.solver]]
            solved, missing = sum(score.solved for score in found), len(counted) - len(found)
            shortfall = [round(sum(s.shortfall[k] for s in found) + missing, 10) for k in (0, 1)]
            if self.mode == "energy":  # Beside a large constant, a real excess is a tiny share.
                shortfall[0] = math.fsum(s.excess for s in found) + missing
            speed = standing.mean_seconds if solved else 0.0
            integral = math.inf if standing.primal_integral is None else standing.primal_integral
            values = sum(attained(score.row) for score in found)
            is_refuted = standing.false_claims > 0
            return is_refuted, -solved, *shortfall, speed, integral, values, standing.solver

        some = any(problem in self.comparable for problem in problems)
        unranked = [self._standing(solver, found, some) for solver, found in runs.items()]
        return [
            replace(standing, rank=rank)
            for rank, standing in enumerate(sorted(unranked, key=merit), 1)
        ]

    def _standing(self, solver: str, runs: dict[str, Score], comparable_only: bool) -> Standing:
        """The means leave out refusals, and problems for which no backend was called."""
        found = runs.values()
        counted = [
            score
            for problem, score in runs.items()
            if score.took_part and (problem in self.comparable or not comparable_only)
        ]
        widths = [s.row.width for s in counted if s.row.width < math.inf and not s.refuted]
        return Standing(
            sweep=self.sweep,
            mode=self.mode,
            rank=0,
            solver=solver,
            runs=len(found),
            solved=sum(score.solved for score in found),
            refused=sum(score.row.status == "refused" for score in found),
            failed=sum(score.row.status in FAILED for score in found),
            false_claims=sum(score.refuted for score in found),
            mean_seconds=mean_seconds([score.seconds for score in counted]),
            spent_seconds=mean_seconds([score.row.seconds or 0.0 for score in counted]),
            primal_integral=_mean([score.integral for score in counted]),
            median_width=statistics.median(widths) if widths else None,
            peak_memory=max((score.row.peak_memory or 0 for score in counted), default=None),
            uncalled=sum(score.row.uncalled for score in found),
            best=sum(score.excess == 0 for score in found),
            excess=_mean([score.excess for score in counted]),
            gap=_mean([score.gap for score in counted]),
        )


def _mean(values: list[float]) -> float | None:
    return statistics.fmean(values) if values else None


def rankings(rows: Iterable[Row], refuted: Collection[str]) -> list[Ranking]:
    groups = grouped(rows, lambda row: (row.sweep, row.mode))
    return [Ranking(sorted(group, key=_place), refuted) for group in groups.values()]


def _place(row: Row) -> tuple[object, ...]:
    """An order that does not depend on which run finished first, with seed 2 before seed 10."""
    name = re.sub(r"\d+", lambda digits: digits[0].zfill(20), row.instance)
    problem = row.family, row.n or 0, name, -(row.eps or 0), row.seed
    return *problem, row.backend, row.mesh or "", row.key


def describe(row: Row, settings: Iterable[str]) -> list[str]:
    """`name=value` for each of these settings that applies to the row."""
    texts = []
    for name in settings:
        value = getattr(row, name)
        if name == "memory_limit" and value:
            texts.append(f"{name}={format_bytes(value).replace(' ', '')}")
        elif isinstance(value, float):
            texts.append(f"{name}={value:.12g}")
        elif isinstance(value, bool):
            texts.append(f"{name}={str(value).lower()}")
        elif value is not None:
            texts.append(f"{name}={value}")
    return texts


def _varying(rows: list[Row], settings: Iterable[str]) -> list[str]:
    def values(name: str) -> set[object]:
        found = {getattr(row, name) for row in rows}
        return found if name in ("time_limit", "cpu_time", "mesh") else found - {None}

    return [name for name in settings if len(values(name)) > 1]
