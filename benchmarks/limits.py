"""How far a run on a huge model goes past its time limit."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.common import Run, heading, row, timed
from bethe_opt import generate, minimize, solve

_CALLS: list[tuple[Callable[..., object], str, int]] = [
    (solve, "grid:size=1000,W=8", 6),
    (solve, "complete:n=4000,W=1", 8),
    (solve, "grid:size=2236,W=8", 0),
    (minimize, "grid:size=2236,W=8", 12),
]


def limits(run: Run) -> Iterator[str]:
    yield heading("Call", "Model", "Edges, millions", "Limit", "Allowed", "Taken")
    for call, spec, limit in run.rows(_CALLS):
        taken = timed(partial(call, model := generate(spec), time_limit=limit))[1]
        yield row(call.__name__, f"`{spec}`", model.m / 1e6, limit, 1.1 * limit + 2, taken)
