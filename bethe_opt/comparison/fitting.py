"""Fitting a policy to rows, and testing it on instances that it was not fitted to."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.errors import InputError
from bethe_opt.comparison.grouping import grouped
from bethe_opt.comparison.rows import SOLVED, Row, Settings
from bethe_opt.comparison.scores import (
    SHIFT,
    Score,
    is_comparable,
    mean_seconds,
    scores,
    virtual_best,
)
from bethe_opt.energy.policy import CLASSES, Choice, Policy

PENALTY = 10.0
"""An unsolved run costs this many times its limit (the PAR10 of algorithm selection)."""
WORTH = 1.25
"""Leaving `auto`, or splitting a class by size, must be this many times faster on the mean."""
FEWEST = 3
"""The fewest instances on each side of a split."""
FOLDS = 10

_SETTINGS = [field.name for field in fields(Settings) if field.name not in ("sweep", "backend")]


@dataclass(frozen=True)
class Trial:
    """How one way of choosing did. A choice that has no row on a problem leaves it unsolved."""

    subject: str
    chooser: str
    problems: int
    solved: int
    mean_seconds: float | None


@dataclass(frozen=True)
class FittedPolicy:
    """The choices of a fitted policy, and its trials."""

    choices: list[Choice]
    trials: list[Trial]


@dataclass(frozen=True)
class _Problem:
    subject: str
    kind: str
    size: int
    source: str
    """Problems from one instance, or energies from one model, are held out together."""
    runs: dict[str, Score]
    comparable: bool
    """Whether backends can be told apart on it. The others are counted, but not fitted or timed."""

    def score(self, backend: str) -> Score:
        score = self.runs.get(backend)
        return score or Score(next(iter(self.runs.values())).row, False, False, 1.0, 1.0, 1.0)

    def outcome(self, backend: str) -> Score:
        """For a policy, which like `auto` has solved a problem that needed no backend."""
        score = self.score(backend)
        idle = backend in self.runs and score.row.uncalled
        return replace(score, solved=score.row.status in SOLVED) if idle else score

    def cost(self, backend: str) -> float:
        """A log time. Among unsolved runs, the better end is a little cheaper."""
        score = self.score(backend)
        if score.solved:
            return math.log(score.seconds + SHIFT)
        limit = max(run.seconds for run in self.runs.values() if run.took_part)
        first, second = (max(math.log10(gap + 1e-6) / 6 + 1, 0.0) for gap in score.shortfall)
        return math.log(PENALTY * (limit + SHIFT)) + first + second / 10


def fit(rows: Sequence[Row], refuted: Collection[str]) -> FittedPolicy:
    problems = list(_problems(rows, refuted))
    if not any(problem.comparable for problem in problems):
        raise InputError("no policy can be fitted: no honest solver took part in any of the runs")
    choices, trials = [], []
    for subject in CLASSES:
        found = [problem for problem in problems if problem.subject == subject]
        if chosen := _choices([problem for problem in found if problem.comparable]):
            choices += chosen
            trials += _trials(found, is_auto=all(choice.backend == "auto" for choice in chosen))
    return FittedPolicy(choices, trials)


def _problems(rows: Sequence[Row], refuted: Collection[str]) -> Iterator[_Problem]:
    """Other policies are no candidates, and nor is a backend that has made a false claim."""
    unsound = {row.backend for row in rows if row.key in refuted}
    candidates = [row for row in rows if row.chosen is None and row.backend not in unsound]
    candidates.sort(key=lambda row: (row.instance, row.key))
    for found in grouped(candidates, attrgetter("digest", *_SETTINGS)).values():
        runs = {score.row.backend: score for score in scores(found, refuted)}
        telling = [s.row for s in runs.values() if s.took_part and s.row.model_class]
        row = (telling or found)[0]
        subject, size = ("model", row.n) if row.mode == "certify" else ("energy", row.labels)
        source, comparable = row.origin or row.digest, bool(telling) and is_comparable(found)
        yield _Problem(subject, str(row.model_class), size or 0, source, runs, comparable)


def _choices(problems: Sequence[_Problem]) -> list[Choice]:
    choices = []
    for kind in sorted({problem.kind for problem in problems}):
        found = sorted((p for p in problems if p.kind == kind), key=lambda problem: problem.size)
        backends, costs = _costs(found)
        sizes = np.array([problem.size for problem in found])
        ranges = _ranges(costs, sizes, [problem.source for problem in found], None, depth=2)
        for k, (largest, best) in enumerate(ranges, 1):
            if k == len(ranges) or ranges[k][1] != best:
                choices.append(Choice(found[0].subject, kind, largest, backends[best]))
    return choices


def _costs(problems: Sequence[_Problem]) -> tuple[list[str], Floats]:
    """The candidates, and a row of their costs for each problem."""
    backends = sorted({name for p in problems for name, run in p.runs.items() if run.took_part})
    costs = np.array([[problem.cost(backend) for backend in backends] for problem in problems])
    return backends, costs - math.log(WORTH) * (np.array(backends) == "auto")


def _ranges(
    costs: Floats, sizes: Ints, sources: list[str], largest: int | None, depth: int
) -> list[tuple[int | None, int]]:
    """A decision tree on the size: each range's end, and the column of its best backend."""
    below = np.cumsum(costs, axis=0)
    total = below[-1]
    split = below.min(axis=1) + (total - below).min(axis=1)
    for k in sorted(np.flatnonzero(np.diff(sizes)) + 1, key=lambda k: split[k - 1]):
        if not depth or total.min() - split[k - 1] < math.log(WORTH) * min(k, len(sizes) - k):
            break
        if min(len(set(sources[:k])), len(set(sources[k:]))) >= FEWEST:
            middle = math.isqrt(int(sizes[k - 1]) * int(sizes[k]))
            return [
                *_ranges(costs[:k], sizes[:k], sources[:k], middle, depth - 1),
                *_ranges(costs[k:], sizes[k:], sources[k:], largest, depth - 1),
            ]
    return [(largest, int(total.argmin()))]


def _trials(problems: Sequence[_Problem], is_auto: bool) -> list[Trial]:
    """Cross-validation: each problem gets the choice of a fit that never saw its instance.

    A policy that leaves everything to `auto` does just as `auto` does, whatever the folds chose.
    """
    comparable = sorted((p for p in problems if p.comparable), key=lambda p: (p.kind, p.size))
    fold_of = {
        source: k % FOLDS for k, source in enumerate(dict.fromkeys(p.source for p in comparable))
    }
    if len(fold_of) < 2:
        return []
    fits = {}
    for fold in {fold_of.get(problem.source) for problem in problems}:
        seen = [problem for problem in comparable if fold_of[problem.source] != fold]
        backends, costs = _costs(seen)
        fits[fold] = Policy("", tuple(_choices(seen))), backends[costs.sum(axis=0).argmin()]
    found: dict[str, list[Score]] = defaultdict(list)
    has_auto = any("auto" in problem.runs for problem in problems)
    for p in problems:
        policy, single = fits[fold_of.get(p.source)]
        chosen = "auto" if is_auto else next(policy.candidates(p.subject, p.kind, p.size), "auto")
        found["the policy"].append(p.outcome(chosen))
        found["the single best"].append(p.outcome(single))
        if has_auto:
            found["auto"].append(p.outcome("auto"))
        found["virtual best"].append(virtual_best(list(map(p.outcome, p.runs))))
    return [_trial(name, problems, runs) for name, runs in found.items()]


def _trial(chooser: str, problems: Sequence[_Problem], runs: list[Score]) -> Trial:
    times = [run.seconds for problem, run in zip(problems, runs, strict=True) if problem.comparable]
    solved = sum(run.solved for run in runs)
    return Trial(problems[0].subject, chooser, len(runs), solved, mean_seconds(times))
