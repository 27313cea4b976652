"""How far the solver reaches, beyond the atlas."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.atlas import model_of
from benchmarks.common import Run, drawn, heading, row
from bethe_opt import generate, read, solve

_SPARSE = (
    "sparse_glass 1000 3 0.7 0",
    "censored_blocks 1000 4 0.15 0.05",
    "sparse_glass 10000 4 0.45 0.1",
)
_FAMILIES = {
    "regular:n=16,degree=3,W=10": 1e-6,
    "complete:n=12,W=10": 1e-6,
    "complete:n=20,W=5": 1e-3,
    "complete:n=40,W=5": 1e-3,
    **{f"sk:n=50,beta={beta},field=0.1": 1e-3 for beta in (0.4, 0.8, 1.2, 2)},
    "sk:n=100,beta=0.8": 0.01,
    "regular:n=200,J=0.7,couplings=pm": 0.01,
}
_SINGLES = {
    "learned/fitted-wine.LG": 1e-3,
    "learned/fitted-cancer.LG": 1e-3,
    "learned/digits-10.LG": 0.01,
    "learned/digits-20.LG": 0.01,
    **{f"binary/DBN_{k}.uai": 1e-3 for k in range(11, 17)},
    **{f"binary/Grids_{k}.uai": 0.1 for k in range(11, 19)},
    "denoising:size=256,W=4,noise=2": 0.1,
}


def sparse(run: Run) -> Iterator[str]:
    yield heading("Model", "Lower end", "Width", "Seconds", "Peak memory, MB")
    for name in run.rows(_SPARSE):
        cells, peak = run.alone(partial(_sparse_cells, name, run.seed))
        yield row(f"`{name}`", *cells, peak)


def _sparse_cells(name: str, seed: int) -> tuple[str, float, float]:
    result = solve(model_of(name, seed), eps=0.1, memory_limit=2e9)
    return f"{result.lower:.4f}", result.width, result.seconds


def dense(run: Run) -> Iterator[str]:
    yield heading("Models", "eps", "Certified", "Widest", "Median seconds", "Most seconds")
    for family, eps in run.rows(_FAMILIES.items()):
        results = [solve(model, eps=eps, time_limit=10) for model in drawn(family, 5)]
        done = f"{sum(result.status == 'certified' for result in results)} of {len(results)}"
        widest, seconds = max(r.width for r in results), [r.seconds for r in results]
        yield row(f"`{family}`", eps, done, widest, statistics.median(seconds), max(seconds))


def frontier(run: Run) -> Iterator[str]:
    yield heading("Model", "eps", "Lower end", "Width", "Seconds")
    for name, eps in run.rows(_SINGLES.items()):
        result = solve(generate(name) if ":" in name else read(run.data / name), eps=eps)
        yield row(f"`{Path(name).name}`", eps, f"{result.lower:.4f}", result.width, result.seconds)
