"""What a sweep costs beside its solving, what composing a backend costs, and a policy's worth."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks.common import ALONE, certified, heading, row, side_by_side
from bethe_opt import (
    Answer,
    Backend,
    Energy,
    EnergyFolder,
    compare,
    generate,
    load_backend,
    minimize,
    report,
    solve,
)
from bethe_opt.comparison.standings import Standing
from bethe_opt.comparison.tables import number, solved_cell

_RUNS = 10
_MESH_ALONE = {"backend": "flow", "presolve": False, "persistency": False}
_SOURCES: dict[str, dict[str, Any]] = {
    "complete:n=11,W=5": {},
    "grid:size=5,W=8": {},
    "grid:size=20,W=3,kind=attractive": _MESH_ALONE,
}


@click.command()
def sweeping() -> None:
    """The wall time of a run whose solving takes next to none."""

    def seconds(backend: str, mode: str, runs: int) -> float:
        began = time.perf_counter()
        found = compare("complete:n=6", mode=mode, backends=backend, eps=3, seeds=range(runs))
        return time.perf_counter() - began - sum(run.seconds or 0.0 for run in found.rows)

    heading("Backend", "Mode", "A sweep's first two runs, s", "Each further run, s")
    seconds("auto", "certify", 1)  # compiles
    for backend in ("auto", "mplp", "toulbar2", *ALONE):
        mode = "certify" if backend == "auto" else "energy"
        first, more = seconds(backend, mode, 2), seconds(backend, mode, 2 + _RUNS)
        row(f"`{backend}`", mode, first, (more - first) / _RUNS)


class _Forward(Backend):
    def solve(self, energy: Energy, **call: Any) -> Answer:
        return load_backend("mplp").solve(energy, **call)


class _ByMinimize(Backend):
    def solve(self, energy: Energy, **call: Any) -> Answer:
        found = minimize(energy, backend="mplp", time_limit=call["stop"].remaining)
        return Answer(found.status, found.labels, found.lower_bound)


@click.command()
def composing() -> None:
    """K20 on `mplp`, and on backends that only forward to it."""

    def seconds(backend: str | Backend) -> float:
        return certified(model, backend=backend).seconds

    model = generate("complete:n=20,W=5")
    ways: dict[str, str | Backend] = {
        "`mplp`": "mplp",
        'Forwards to `load_backend("mplp").solve`': _Forward(),
        'Forwards to `minimize(backend="mplp")`': _ByMinimize(),
    }
    heading("Backend", "Seconds")
    for cells in zip(
        ways, side_by_side(*(partial(seconds, b) for b in ways.values())), strict=True
    ):
        row(*cells)


@click.command()
@click.option("--seeds", default=3, help="Models of each kind, to fit on and to test on.")
def policy(seeds: int) -> None:
    """Fit a policy to the energies that `solve` makes, and run it on those of other models."""

    def energies(name: str, first: int) -> Path:
        for family, options in _SOURCES.items():
            for spec in (f"{family},seed={seed}" for seed in range(first, first + seeds)):
                saving = EnergyFolder(folder / name, spec)
                solve(generate(spec), eps=0.01, on_energy=saving, **options)
        return folder / name

    backends = ["auto", "mplp", "toulbar2", "flow"]
    sweep = partial(compare, mode="energy", time_limit=2)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sweep(energies("seen", 0), backends=backends, output=folder / "rows.jsonl")
        fitted = report(folder / "rows.jsonl", policy=(path := folder / "policy.toml"))
        click.echo(path.read_text())
        fresh = sweep(energies("fresh", 100), backends=[*backends, path])
    click.echo(f"Fitted to {len(fitted.rows) // len(backends)} energies. On fresh ones:\n")
    heading("Backend", "Solved", "Refused", "Mean seconds")
    for standing in [*fresh.standings, fresh._rankings[0].virtual_best]:
        name = "the policy" if standing.solver == str(path) else standing.solver
        row(name, f"{standing.solved}/{standing.runs}", standing.refused, _time(standing))


@click.command()
def suite() -> None:
    """The table of docs/guides/choosing-a-backend.md, from `compare --suite`."""
    sweeps: dict[str, dict[str, str]] = {}
    for standing in compare(suite=True).standings:
        cell = f"{solved_cell(standing)}, {_time(standing)} s"
        refused = standing.refused == standing.runs
        sweeps.setdefault(standing.sweep, {})[standing.solver] = "refused" if refused else cell
    heading("Backend", *sweeps)
    for solver in sorted(next(iter(sweeps.values()))):
        row(f"`{solver}`", *(cells[solver] for cells in sweeps.values()))


def _time(standing: Standing) -> str:
    return number(standing.mean_seconds, 2)
