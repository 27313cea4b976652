"""`map` on max-cut and QUBO, beside the simulated annealer of dwave-samplers."""

import itertools
import statistics
from collections.abc import Iterator

import numpy as np

from benchmarks.common import Run, heading, row, stopping_once
from benchmarks.solvers import energy_in
from bethe_opt import Energy, minimize
from bethe_opt.base.clock import clock

_SEEDS, _LIMIT = 3, 10.0


def max_cut(run: Run) -> Iterator[str]:
    yield heading("File", "`map` proves it", "`map` finds it", "The annealer finds it")
    for path in run.rows(sorted((run.data / "quadratic").iterdir())):
        best = minimize(energy := energy_in(path), time_limit=2 * _LIMIT)
        times = (
            statistics.median(finder(energy, best.energy, seed, _LIMIT) for seed in range(_SEEDS))
            for finder in (_ours, _theirs)
        )
        yield row(path.name, best.seconds if best.status == "optimal" else "not proved", *times)

    pairs = np.random.default_rng(0).permutation(np.column_stack(np.triu_indices(800, 1)))[:19176]
    energy = Energy([[0, 0]] * 800, pairs, [np.eye(2) - 1] * len(pairs))
    found = minimize(energy, time_limit=_LIMIT)
    theirs = min(value for _, value in _anneals(energy, 0, _LIMIT))
    yield (
        f"\nOn a random graph of {energy.n} vertices and {len(pairs):,} edges, in {_LIMIT:g} s each, "
        f"`map` has a cut of {-found.energy:,.0f} under a bound of {-found.lower_bound:,.0f}, which is "
        f"{found.lower_bound / found.energy - 1:.1%} more. The annealer's cut is {-theirs:,.0f}."
    )


def _ours(energy: Energy, least: float, seed: int, limit: float) -> float:
    def watch(_: float, value: float) -> None:
        if value <= least:
            times.append(clock.now() - began)

    times, began = list[float](), clock.now()
    with stopping_once(lambda: bool(times)):
        minimize(energy, seed=seed, time_limit=limit, callback=watch)
    return min(times, default=limit)


def _theirs(energy: Energy, least: float, seed: int, limit: float) -> float:
    return next((when for when, value in _anneals(energy, seed, limit) if value <= least), limit)


def _anneals(energy: Energy, seed: int, limit: float) -> Iterator[tuple[float, float]]:
    """The seconds so far and the energy, for each anneal with the default settings."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    a, b, c, d = energy.table_costs.reshape(-1, 4).T
    i, j = energy.edges.T
    linear = np.diff(energy.unary_costs)[::2]
    linear += np.bincount(i, c - a, energy.n) + np.bincount(j, b - a, energy.n)
    bqm = dimod.BQM.from_numpy_vectors(linear, (i, j, a - b - c + d), 0.0, "BINARY")
    sampler = SimulatedAnnealingSampler()  # type: ignore[no-untyped-call, unused-ignore]
    began = clock.now()
    for turn in itertools.count(10**6 * seed):
        sample = sampler.sample(bqm, seed=turn).first.sample
        seconds = clock.now() - began
        yield seconds, energy.evaluate([sample[k] for k in range(energy.n)])
        if seconds > limit:
            return
