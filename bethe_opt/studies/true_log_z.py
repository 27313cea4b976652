"""An interval on the true log Z. Methods take turns, and docs/theory/true-log-z.md proves each."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.checks import positive, whole
from bethe_opt.base.errors import InputError, Interrupted
from bethe_opt.base.stop import Stop
from bethe_opt.engine.parameters import PARAMETERS, PARTITION
from bethe_opt.engine.scheduler import Bid, Scheduler
from bethe_opt.factors.graph import FactorGraph, pairwise_only, require_any_model
from bethe_opt.factors.pairwise import as_model
from bethe_opt.factors.presolve import presolve
from bethe_opt.model.model import Model
from bethe_opt.search.interval import interval_text, text_table
from bethe_opt.studies.partition.clamping import pulls
from bethe_opt.studies.partition.graphs import GraphMethods
from bethe_opt.studies.partition.methods import Methods
from bethe_opt.studies.partition.spins import Ends

MOST_CLAMPED = 12

Status = Literal["certified", "time_limit", "stalled", "interrupted", "infeasible"]
_MEANINGS = {
    "certified": "the width is within eps",
    "time_limit": "more time would narrow it",
    "stalled": "no method can narrow it within the memory limit and rounding",
    "interrupted": "this is what had been proved",
    "infeasible": "no state has positive weight, so Z = 0",
}


@dataclass(frozen=True)
class LogZBounds:
    """lower <= log Z <= upper, in natural logs, whatever the status."""

    lower: float
    """Finite, unless the model has zeros and no state that they allow was found."""
    upper: float
    clamped: tuple[int, ...]
    """The variables that `clamp` chose."""
    seconds: float
    status: Status = "stalled"
    """`certified`: the ends are within eps. `stalled`: the methods can do no more, within the
    memory limit and rounding. `infeasible`: Z = 0, and both ends are -inf."""
    lower_method: str = ""
    """The name of the method that gave `lower`."""
    upper_method: str = ""
    eps: float = 1e-6

    @property
    def width(self) -> float:
        """upper - lower, or 0 if Z = 0."""
        return 0.0 if self.upper == -math.inf else self.upper - self.lower

    def to_dict(self) -> dict[str, object]:
        """What `bethe-opt logz --json` prints."""
        return {**asdict(self), "width": self.width}

    def __str__(self) -> str:
        lower = self.lower_method or "nothing: no state that the zeros allow was found"
        return text_table(
            [
                ("log Z", interval_text(self.lower, self.upper, self.eps)),
                ("", f"the true log partition function in natural log, width {self.width:.3g}"),
                ("status", f"{self.status}: {_MEANINGS[self.status]}"),
                ("lower", f"by {lower}"),
                ("upper", f"by {self.upper_method}"),
                ("time", f"{self.seconds:.3g} s"),
            ]
        )


def log_z_bounds(
    model: Model | FactorGraph,
    *,
    clamp: int = 0,
    eps: float = 1e-6,
    time_limit: float | None = 60,
    memory_limit: float | None = None,
    seed: int = 0,
) -> LogZBounds:
    """Bound the true log Z, and narrow the interval until it is within `eps` or time is up.

    The ends meet where variable elimination fits. `clamp` makes the search by clamping begin with
    that many strongly coupled variables. Without a time limit, the bounds grow until memory is
    full. Ctrl-C raises `Interrupted`, with the interval so far as its `result`.
    """
    require_any_model(model)
    if whole("clamp", clamp) > MOST_CLAMPED:
        raise InputError(f"clamp is limited to {MOST_CLAMPED}, as each variable doubles the work")
    interval, stop = _Interval(positive("eps", eps)), Stop(time_limit, memory_limit)
    chosen, seed = np.empty(0, np.int64), whole("seed", seed)
    if clamp:
        chosen = _strongest(pairwise_only(model, "clamp"), min(clamp, model.n))
    try:
        if isinstance(model, Model):
            _narrow(interval, Methods(model, chosen, stop, seed), model, stop)
        elif reduced := presolve(model, interval.eps):
            interval.shift, core = (reduced.constant, reduced.error), reduced.core
            is_pairwise = core.n and core.is_binary_pairwise
            methods = (
                Methods(as_model(core)[0], chosen, stop, seed)
                if is_pairwise
                else GraphMethods(core, stop, seed)
            )
            _narrow(interval, methods, model, stop)
        else:
            interval.narrow("zeros", Ends(upper=-math.inf))
    except KeyboardInterrupt:
        stop.interrupted = True

    status: Status = "certified" if interval.is_closed else stop.reason or "stalled"
    if interval.upper == -math.inf:
        status = "infeasible"
    result = LogZBounds(
        interval.lower,
        interval.upper,
        tuple(chosen.tolist()),
        stop.elapsed,
        status,
        interval.lower_method,
        interval.upper_method,
        interval.eps,
    )
    if stop.interrupted:
        raise Interrupted(result)
    return result


@dataclass
class _Interval:
    eps: float
    lower: float = -math.inf
    upper: float = math.inf
    lower_method: str = ""
    upper_method: str = ""
    is_exact: bool = False
    """Whether only rounding holds the ends apart."""
    shift: tuple[float, float] | None = None
    """What presolve took out of a factor graph, and its error."""

    @property
    def is_closed(self) -> bool:
        return self.upper <= self.lower + self.eps

    @property
    def gap(self) -> float:
        return 0.0 if self.is_closed or self.is_exact else self.upper - self.lower

    def narrow(self, method: str, ends: Ends) -> None:
        ends = ends.shifted(*self.shift) if self.shift else ends
        method = "elimination" if ends.is_exact else method
        if ends.lower > self.lower:
            self.lower, self.lower_method = float(ends.lower), method
        if ends.upper < self.upper:
            self.upper, self.upper_method = float(ends.upper), method
        self.is_exact |= ends.is_exact


class _Turns:
    """A method's steps, as turns on the scheduler. Each is expected to cost what the last did."""

    def __init__(self, name: str, steps: Iterator[Ends], hope: float, interval: _Interval) -> None:
        self._name, self._steps, self._hope, self._interval = name, steps, hope, interval
        self._has_more, self._has_run = True, False

    def bid(self) -> Bid | None:
        is_ahead = self._name in (self._interval.lower_method, self._interval.upper_method)
        hope = self._hope / (1.0 if is_ahead or not self._has_run else PARTITION.behind)
        if not self._has_run and self._name != "elimination":
            hope = PARTITION.certain / 2  # so that there are ends if elimination does not finish
        return Bid(self._name, PARAMETERS.turn_work, hope) if self._has_more else None

    def run(self) -> None:
        self._has_more, self._has_run = False, True  # A step that halts is the last.
        if (ends := next(self._steps, None)) is not None:
            self._interval.narrow(self._name, ends)
            self._has_more = True


def _narrow(
    interval: _Interval, methods: Methods | GraphMethods, model: Model | FactorGraph, stop: Stop
) -> None:
    for name, ends in methods.at_once():
        interval.narrow(name, ends)
        if interval.is_closed or interval.is_exact:
            return
    likely = PARTITION.likely
    few = min(max(model.n / PARTITION.clamped, 1), PARTITION.most_clamping)
    hopes = {
        "elimination": PARTITION.certain if model.m <= PARTITION.huge else likely / few,
        "tree-reweighting": likely / PARTITION.tiring,
        "clamping": likely / few,
    }
    runs = [
        _Turns(name, steps, hopes.get(name, likely), interval)
        for name, steps in methods.long_runs().items()
    ]
    for _ in Scheduler().turns(runs, lambda: interval.gap, interval.eps, stop):
        pass


def _strongest(model: Model, count: int) -> Ints:
    """Each time, the variable that its remaining edges pull hardest."""
    t00, t01, t10, t11 = model.tables.reshape(-1, 4).T
    with np.errstate(invalid="ignore"):
        strengths = np.nan_to_num(((t00 - t01) + (t11 - t10)) / 4)
    chosen: list[int] = []
    for _ in range(count):
        totals = pulls(model.n, model.edges, strengths)
        totals[chosen] = -1.0
        chosen.append(int(totals.argmax()))
        strengths[(model.edges == chosen[-1]).any(axis=1)] = 0.0
    return np.array(chosen, np.int64)
