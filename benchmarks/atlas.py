"""Many families at one eps and one limit."""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import families
from benchmarks.common import Run, heading, row
from bethe_opt import Model, solve

EPS, LIMIT = 0.01, 20
ATLAS: dict[str, list[tuple[Any, ...]]] = {
    "random_field": [
        (64, 2, 0.5, 0.3),
        (64, 2, 0.4, 0.05),
        (16, 3, 0.3, 0.3),
        (16, 3, 0.22, 0.05),
        (24, 3, 0.4, 0.8),
    ],
    "curie_weiss": [(100, 1.5, 0.3), (500, 1.2, 0.1)],
    "hubs": [(1000, 0.3, 0.2), (20000, 0.5, 0.3)],
    "communities": [(1000, 5, 1, 0.05), (10000, 7, 1, 0.01)],
    "neighbours": [(0.3, 20), (1.0, 20)],
    "photograph": [("astronaut", 128, 1.0, 1.5), ("coffee", 128, 2.5, 1), ("chelsea", 48, 0.1, 4)],
    "volume": [(32, 0.4, 1.5)],
    "signed_network": [(200, 0.5, 0.1), (2000, 0.3, 0.1)],
    "censored_blocks": [(300, 4, 0.15, 0.05), (1000, 4, 0.15, 0.05)],
    "modularity": [(1.0,)],
    "edwards_anderson": [(10, 2, 1.0, 0.1), (16, 2, 0.7, 0), (32, 2, 0.5, 0.1), (6, 3, 0.6, 0.1)],
    "mixed_grid": [(20, 1.0, 0.25), (100, 1.0, 1.0), (10, 2.0, 0.25)],
    "sparse_glass": [(1000, 3, 0.7, 0), (10000, 4, 0.45, 0.1), (100, 3, 1.2, 0.1)],
    "sherrington_kirkpatrick": [(300, 0.4, 0.2), (80, 1.5, 0.1)],
    "triangular": [(12, 0.3, 0.1), (9, 1.0, 0.1)],
    "independent_sets": [(100, 5, 1.0), (1000, 4, 2.0)],
    "hopfield": [(100, 5, 1.5), (400, 20, 2.0)],
    "detection": [(32, 32, 0.3), (128, 192, 0.4)],
    "learned": [("breast_cancer", 0.01), ("digits", 0.01)],
}
CASES = {
    " ".join(map(str, (family, *arguments))): (family, arguments)
    for family, listed in ATLAS.items()
    for arguments in listed
}


def model_of(name: str, seed: int) -> Model:
    family, arguments = CASES[name]
    model: Model = getattr(families, family)(np.random.default_rng(seed), *arguments)
    return model


def atlas(run: Run) -> Iterator[str]:
    yield heading("Model", "Variables", "Class", "Width", "Seconds", "Most work")
    widths, attractive = [], []
    for name in run.rows(CASES):
        result = solve(model := model_of(name, run.seed), eps=EPS, time_limit=LIMIT)
        widths.append(max(result.width, EPS))
        if result.model_class == "attractive":
            attractive.append(widths[-1])
        most = max(result.route, key=lambda stage: stage.work)
        step = f"mesh ({most.backend})" if most.step == "mesh" else most.step
        cells = f"{model.n:,}", result.model_class, result.width, result.seconds, step
        yield row(f"`{name}`", *cells)
    yield (
        f"\n{widths.count(EPS)} of the {len(widths)} are certified, and {attractive.count(EPS)} of "
        f"the {len(attractive)} attractive ones. The geometric mean of the widths, with each taken "
        f"as at least eps, is {statistics.geometric_mean(widths):.2g}."
    )
