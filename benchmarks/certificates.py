"""What certificates cost, and a long trial of the solver and the checker against each other."""

import itertools
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.common import Run, drawn, heading, row, segmentations, timed
from benchmarks.factor_graphs import graph_in
from benchmarks.photographs import segmentation
from bethe_opt import BetheOptError, Model, generate, read, solve
from bethe_opt_check import check


def _workloads(data: Path) -> Iterator[tuple[str, float, list[Any]]]:
    yield "11 Segmentation files", 1e-4, list(segmentations(data).values())
    for family in ("n=10,W=5", "n=20,W=10"):
        yield f"`complete:{family}`, three draws", 1e-4, drawn(f"complete:{family}", 3)
    for spec in ("torus:size=256,J=0.3,h=0.01", "denoising:size=256,W=2,noise=1"):
        yield f"`{spec}`", 1e-4, [generate(spec)]
    for name in ("Grids_11", "Grids_12", "DBN_11"):
        yield name, 0.1, [read(data / "binary" / f"{name}.uai")]
    for name in ("ObjectDetection_74", "Promedus_24"):
        yield name, 1e-3, [graph_in(data / "factor-graphs" / f"{name}.uai.xz")]
    for name in ("camera", "coins"):
        yield f"{name}, W 5", 0.1, [segmentation(name, 5.0)]


def certificates(run: Run) -> Iterator[str]:
    yield heading(
        "Models", "eps", "Plain", "Recording", "Ratio", "Checking", "MB", "Widest", "Status"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "proof.npz"
        for name, eps, models in run.rows(_workloads(run.data)):
            seconds, size, width, statuses = np.zeros(3), 0.0, 0.0, set()
            for model in models:
                plain = timed(partial(solve, model, eps=eps))[1]
                recording = timed(partial(solve, model, eps=eps, certificate=path))[1]
                verdict, checking = timed(partial(check, path, model))
                seconds += plain, recording, checking
                size = max(size, path.stat().st_size / 1e6)
                width = max(width, verdict.upper - verdict.lower)
                statuses.add(verdict.reason or verdict.status)
            plain, recording, checking = seconds.tolist()
            costs = plain, recording, recording / plain, checking, size
            yield row(name, eps, *costs, width, ", ".join(sorted(statuses)))


def adversary(seed: int) -> tuple[Model, dict[str, Any]]:
    """A small model with ties, creases, extreme sizes or zeros, and the options to solve it with."""
    rng = np.random.default_rng(seed)

    def one_of(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    n = one_of(1, 2, 3, 4, 4, 4, 5, 5, 5, 6, 6, 7, 8)
    edges = np.array(list(itertools.combinations(range(n), 2)), np.int64).reshape(-1, 2)
    edges = rng.permuted(edges[rng.random(len(edges)) < one_of(0.5, 0.8, 1, 1)], axis=1)
    m, strength = len(edges), one_of(1e-9, 2, 3, 5, 5, 8, 8, 12, 12, 30, 100, 2e3, 1e6, 1e12)
    weights = (
        one_of(rng.uniform(-1, 1, m), rng.uniform(-1, 1, m), rng.choice([-1.0, 1.0], m)) * strength
    )
    weights = one_of(weights, weights, np.abs(weights), -np.abs(weights))
    theta = rng.uniform(-1, 1, n) * one_of(0, 1e-300, 1e-12, 1e-6, 0.02, 0.5, 2, 2, strength)
    theta = one_of(theta, theta, theta, np.abs(theta), np.round(theta))
    for values in (weights, theta):
        outliers = rng.random(len(values)) < one_of(0, 0, 0, 0.2)
        values[outliers] = rng.choice([0, 1e-20, 40, -40, 800, -1e5, 1e14], outliers.sum())
    model = Model(theta, edges, weights, one_of(0, 1.5, -1e9))
    if rng.random() < 0.25:
        unary, tables = model.unary.copy(), model.tables + one_of(0, 1) * rng.normal(size=(m, 2, 2))
        unary[rng.random((n, 2)) < one_of(0, 0, 0.08)] = -np.inf
        tables[rng.random((m, 2, 2)) < one_of(0, 0.03, 0.1, 0.2)] = -np.inf
        for tie in np.flatnonzero(rng.random(m) < one_of(0, 0.2)):
            tables[tie, [0, 1], one_of([0, 1], [1, 0])] = -np.inf
        model = Model.from_log_tables(unary, edges, tables, model.offset)
    options = one_of(
        *[{}] * 8,
        *[{"presolve": False}] * 2,
        {"persistency": False},
        {"bounds": "bbp"},
        {"bounds": "none"},
        one_of({"backend": "mplp"}, {"backend": "sdp"}),
        {"locate": 1e-3},
        {"threads": 2},
    )
    return model, {"eps": one_of(0.1, 1e-3, 1e-3, 1e-6, 1e-9), "seed": seed % 5, **options}


def fault_of(model: Model, options: dict[str, Any], path: Path) -> str | None:
    """Solve and check. The checker's interval must be the solver's, to within rounding."""
    try:
        result = solve(model, certificate=path, **options)
    except BetheOptError as error:
        return f"the solver failed: {error}"
    verdict = check(path, model)
    if verdict.status != "verified":
        return f"{verdict.status}: {verdict.reason or verdict.assumptions}"
    if result.upper == verdict.upper == -math.inf:
        return None
    logs = np.concatenate((model.unary, model.tables, [model.offset]), axis=None)
    rounding = 1e-11 * (1 + np.abs(logs[np.isfinite(logs)]).sum() + 30 * np.isinf(logs).sum())
    if verdict.lower < result.lower - rounding or verdict.upper > result.upper + rounding:
        return f"the checker proves only {verdict}, and the solver [{result.lower}, {result.upper}]"
    if verdict.lower > result.upper or verdict.upper < result.lower:
        return f"the checker's {verdict} refutes the solver's [{result.lower}, {result.upper}]"
    return None


@click.command()
@click.option("--count", default=100_000, show_default=True)
@click.option("--first", default=0, show_default=True, help="The seed of the first model.")
@click.option("--time-limit", default=0.05, show_default=True, help="For each solve.")
def certificate_trials(count: int, first: int, time_limit: float) -> None:
    """Solve and check many awkward small models. The exit status is 1 if there is any fault."""
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            model, options = adversary(seed)
            fault = fault_of(
                model, options | {"time_limit": time_limit}, Path(folder) / "proof.npz"
            )
            tally["faults" if fault else "verified"] += 1
            if fault:
                click.echo(f"seed {seed}: {fault}")
            if tally.total() % 1000 == 0 or tally.total() == count:
                click.echo(f"{tally['verified']:,} verified, {tally['faults']:,} faults")
    if tally["faults"]:
        raise SystemExit(1)
