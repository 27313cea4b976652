"""Speed and memory, beside what else could do the work."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click
import numpy as np

from benchmarks.common import Run, certified, drawn, heading, row, segmentations, side_by_side
from benchmarks.scip import solve_continuous
from bethe_opt import Model, Stop, generate, solve
from bethe_opt.local.propagation import propagate

Timer = Callable[[Model], float]

_LIMIT = 10.0
"""A rival that meets it counts as having finished then."""
_IMAGES = "size=324,W=2,noise=1", "size=1024,W=2,noise=1", "size=256,W=3,noise=2"


def ratios(run: Run) -> Iterator[str]:
    mixed, attractive = drawn("complete:n=10", 3), drawn("complete:n=10,kind=attractive", 3)
    rivals: dict[tuple[str, str], tuple[list[Model], float, Timer]] = {
        ("Attractive K10", "The published pipeline"): (
            attractive,
            0.25,
            partial(_seconds, eps=0.25, published=True, backend="pymaxflow"),
        ),
        ("Mixed K6", "SCIP"): (drawn("complete:n=6", 1), 0.01, partial(_scip, run.real(_LIMIT))),
        ("Mixed K10", "toulbar2"): (mixed, 0.01, partial(_seconds, eps=0.01, backend="toulbar2")),
        ("Mixed K10", "Ours at eps 1e-3"): (mixed, 1e-9, _seconds),
        ("11 Segmentation files", "BP"): (list(segmentations(run.data).values()), 1e-6, _bp),
    }
    yield heading("Models", "eps", "Our seconds", "Against", "Its seconds", "Its over ours")
    for name, rival in run.rows(rivals):
        models, eps, timer = rivals[name, rival]
        pairs = [side_by_side(partial(_ours, m, eps=eps), partial(timer, m)) for m in models]
        ours, theirs = np.sum(pairs, axis=0).tolist()
        yield row(name, eps, ours, rival, theirs, theirs / ours)


def _ours(model: Model, **options: Any) -> float:
    return certified(model, **options).seconds


def _seconds(model: Model, **options: Any) -> float:
    return solve(model, time_limit=_LIMIT, **options).seconds


def _scip(limit: float, model: Model) -> float:
    lower, upper, seconds = solve_continuous(model, 0.01, limit)
    ours = certified(model, eps=1e-6)
    if not lower - 1e-3 <= ours.lower <= upper + 1e-3:
        raise click.ClickException(f"SCIP's [{lower}, {upper}] disagrees with {ours!r}")
    return min(seconds, limit)


def _bp(model: Model) -> float:
    """The seconds of the bare kernel with its fastest schedule, to a tolerance of 1e-9."""
    stop = Stop()
    done = propagate(model._network, np.zeros(2 * model.m), stop, sweeps=100_000)
    assert done.converged
    return stop.elapsed


def denoising(run: Run) -> Iterator[str]:
    yield heading("Model", "Seconds", "On two threads", "BP's seconds", "Peak memory, MB")
    for spec in run.rows(f"denoising:{image}" for image in _IMAGES):
        times, peak = run.alone(partial(_denoising_times, spec))
        yield row(f"`{spec}`", *times, peak)


def _denoising_times(spec: str) -> list[float]:
    model = generate(spec)
    return side_by_side(*(partial(t, model) for t in (_ours, partial(_ours, threads=2), _bp)))
