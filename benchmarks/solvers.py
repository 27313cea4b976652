"""The backends beside one another."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import Run, heading, row, side_by_side
from bethe_opt import Energy, build_energy, compare, generate, minimize
from bethe_opt.comparison.tables import number, solved_cell
from bethe_opt.formats.energies import read_problem


def suite(run: Run) -> Iterator[str]:
    sweeps: dict[str, dict[str, str]] = {}
    for standing in compare(suite=True, time_limit=run.real(2)).standings:
        cell = f"{solved_cell(standing)}, {number(standing.mean_seconds, 2)} s"
        refused = standing.refused == standing.runs
        if standing.runs:
            sweeps.setdefault(standing.sweep, {})[standing.solver] = "refused" if refused else cell
    yield heading("Backend", *sweeps)
    for solver in sorted({solver for cells in sweeps.values() for solver in cells}):
        yield row(f"`{solver}`", *(cells.get(solver, "") for cells in sweeps.values()))


def cuts(run: Run) -> Iterator[str]:
    backends = "flow", "graphcut", "pymaxflow"
    yield heading("Model", "Mesh", "eps", "Table entries", *(f"`{name}`" for name in backends))
    for spec, mesh, eps in run.rows(
        [
            ("complete:n=10,kind=attractive", "chord", 0.01),
            ("complete:n=10,kind=attractive", "grad-adaptive-minsum", 0.5),
            ("denoising:size=64,W=4,noise=2", "chord", 200),
        ]
    ):
        energy = build_energy(generate(spec), mesh=mesh, eps=eps).energy
        times = side_by_side(*(partial(_seconds, energy, backend) for backend in backends))
        yield row(f"`{spec}`", mesh, eps, energy.shape.entries, *times)


def _seconds(energy: Energy, backend: str) -> float:
    return minimize(energy, backend=backend).seconds


def classes(run: Run) -> Iterator[str]:
    backends = "auto", "mplp", "milp", "cpsat", "toulbar2"
    energies = {
        "Strong fields": generate(
            "regular:n=5000,degree=4,J=1,couplings=gaussian,h=1.5,fields=gaussian"
        ),
        "Grids_18": energy_in(run.data / "binary/Grids_18.uai"),
        "CSP_11": energy_in(run.data / "multilabel/CSP_11.uai"),
        "linkage_14": energy_in(run.data / "factor-graphs/linkage_14.uai.xz"),
        "c880": energy_in(run.data / "factor-graphs/c880.isc.cnf.uai.xz"),
        "Colouring": _colouring(110, degree=5, colours=4),
    }
    yield heading("Energy", *(f"`{backend}`" for backend in backends))
    for name in run.rows(energies):
        found = (minimize(energies[name], backend=b, time_limit=3) for b in backends)
        yield row(
            name,
            *(_cell(r.status == "optimal", r.seconds, r.energy - r.lower_bound) for r in found),
        )


def _colouring(n: int, degree: int, colours: int) -> Energy:
    """Each vertex pays from 0 to 9 for each colour, and neighbours must differ."""
    edges = generate(f"regular:n={n},degree={degree}").edges
    prices = np.random.default_rng(0).integers(0, 10, (n, colours))
    return Energy(list(prices), edges, [np.where(np.eye(colours), np.inf, 0)] * len(edges))


def _cell(finished: bool, seconds: float, gap: float) -> float | str:
    return seconds if finished else f"gap {gap:.2g}" if gap < np.inf else "no labelling"


def energy_in(path: Path) -> Energy:
    kind = "qubo" if path.name.startswith(("bqp", "gka")) else "maxcut"
    return read_problem(path, kind=kind if path.parent.name == "quadratic" else None).energy
