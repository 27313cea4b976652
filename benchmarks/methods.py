"""The scheduler, on the models that the atlas certifies: with fewer methods, and with two threads."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from unittest import mock

from benchmarks import pages
from benchmarks.atlas import EPS, LIMIT, model_of
from benchmarks.common import Run, heading, row, stopping_once
from bethe_opt import Model, solve
from bethe_opt.base.clock import clock
from bethe_opt.base.work import metered
from bethe_opt.engine.scheduler import Bid, Scheduler
from bethe_opt.search.portfolio import all_methods

_NOTICEABLE = 0.05
"""A method that gained less on a model is not switched off there."""
_QUICK = 3.0
"""Nor is any on a model that takes more seconds than this."""
_FASTER = 1.5
"""A hand-picked set is stopped once it cannot be so many times as fast as `auto`."""
_LOWER_END = {"local search", "ground state"}
"""Every hand-picked set has these."""


class _Effort(NamedTuple):
    """Both are infinite for a run that did not certify."""

    seconds: float = math.inf
    work: float = math.inf


def _certified_in_the_atlas(run: Run, least_seconds: float = 0.0) -> Iterator[str]:
    """Their names, quickest first. The docs' table has them, so no time goes on the open ones."""
    times = {
        cells["Model"].strip("`"): float(cells["Seconds"])
        for cells in pages.table(run.docs, "atlas")
        if float(cells["Width"].replace(",", "")) <= EPS
    }
    return run.rows(n for n in sorted(times, key=times.__getitem__) if times[n] > least_seconds)


def _effort(model: Model, without: Collection[str], most: _Effort) -> _Effort:
    until = clock.now() + most.seconds
    with metered() as meter, stopping_once(lambda: meter.work > most.work or clock.now() > until):
        result = solve(model, eps=EPS, time_limit=LIMIT, without=without)
    return _Effort(result.seconds, meter.work) if result.status == "certified" else _Effort()


def _with_every_method(model: Model) -> tuple[_Effort, dict[str, float]]:
    """And each method's gain. The route will not do, as it calls three methods a mesh."""
    gains, usual = defaultdict[str, float](float), Scheduler.record

    def record(scheduler: Scheduler, bid: Bid, work: float, gain: float, *rest: Any) -> None:
        gains[bid.name] += gain
        usual(scheduler, bid, work, gain, *rest)

    with mock.patch.object(Scheduler, "record", record):
        return _effort(model, (), _Effort()), gains


def methods(run: Run) -> Iterator[str]:
    names = {kind.name for kind in all_methods()}
    work_ratios, tried, missed = defaultdict[str, list[float]](list), 0, 0
    yield heading("Model", "`auto`", "The best set", "Its seconds", "Ratio")
    for name in _certified_in_the_atlas(run):
        auto, gains = _with_every_method(model := model_of(name, run.seed))
        if auto.seconds == math.inf:
            continue
        ranked = sorted(gains, key=gains.__getitem__, reverse=True)
        times = {"": auto.seconds / _FASTER}
        for method in ranked if run.real(auto.seconds) <= _QUICK else ():
            if gains[method] >= _NOTICEABLE:
                times[f"all but {method}"], work = _effort(
                    model, [method], _Effort(3 * auto.seconds + 0.2, 2 * auto.work)
                )
                work_ratios[method].append(work / auto.work)
        best = [method for method in ranked if method not in _LOWER_END][:2]
        for picked in dict.fromkeys(map(tuple, (best[:1], best[1:] or best, best))):
            others, most = names - _LOWER_END - set(picked), _Effort(min(times.values()))
            times[" and ".join(picked) or "no other"] = _effort(model, others, most).seconds
        winner = min(times, key=times.__getitem__)
        tried, missed = tried + 1, missed + (auto.seconds > 3 * times[winner] + 0.2)
        if winner:
            seconds = times[winner]
            yield row(f"`{name}`", auto.seconds, winner, seconds, auto.seconds / seconds)
    yield (
        f"\nOn {tried - missed} of the {tried} models, `auto` takes at most three times as long as "
        "the best set, plus 0.2 s.\n"
    )
    yield heading("Without", "Models tried", "Twice the work, or not certified", "Half the work")
    for method, ratios in sorted(work_ratios.items()):
        yield row(method, len(ratios), sum(r > 2 for r in ratios), sum(r < 0.5 for r in ratios))


def threads(run: Run) -> Iterator[str]:
    yield heading("Model", "Times as fast on two threads")
    ratios = []
    for name in _certified_in_the_atlas(run, least_seconds=1):
        model = model_of(name, run.seed)
        # The first run pays for fresh memory, so it would flatter the second.
        _, two, one = (solve(model, eps=EPS, time_limit=LIMIT, threads=k) for k in (2, 2, 1))
        ratios.append(one.seconds / two.seconds)
        late = "" if one.status == two.status == "certified" else ", where a run met its limit"
        yield row(f"`{name}`", f"{ratios[-1]:.2f}{late}")
    if ratios:
        yield f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}."
