"""Ferromagnets, against BP from the ground state."""

from collections.abc import Iterator
from functools import partial

from benchmarks.common import Run, heading, row, side_by_side
from bethe_opt import Model, Stop, generate, solve
from bethe_opt.local.propagation import propagate

_SPECS = (
    "torus:size=64,J=0.2",
    "torus:size=64,J=0.34",
    "torus:size=64,J=1",
    "torus:size=64,J=0.3,h=0.01",
    "torus:size=64,J=0.5,couplings=gaussian",
    "torus:size=512,J=0.44",
    "cubic:size=32,J=0.25",
    "regular:n=20000,J=0.7",
    "torus:size=32,J=0.3465736",
)


def ferromagnets(run: Run) -> Iterator[str]:
    """Random couplings are made attractive by their size."""
    yield heading("Model", "Width", "Seconds", "BP", "Ratio")
    for spec in run.rows(_SPECS):
        drawn, widths = generate(spec), list[float]()
        model = Model(drawn.theta, drawn.edges, abs(drawn.weights))
        ours, bp = side_by_side(partial(_solve, model, widths), partial(_bp, model))
        yield row(f"`{spec}`", widths[-1], ours, bp, ours / bp)


def _solve(model: Model, widths: list[float]) -> float:
    result = solve(model, eps=1e-6, time_limit=10)
    widths.append(result.width)
    return result.seconds


def _bp(model: Model) -> float:
    network, stop = model._network, Stop()
    propagate(network, network.coupling / 2, stop, sweeps=20_000)
    return stop.elapsed
