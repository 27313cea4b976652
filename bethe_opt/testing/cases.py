"""Energies small enough to enumerate, with the shapes that backends tend to get wrong."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from bethe_opt.base.arrays import Floats
from bethe_opt.energy.energy import Energy


def cases(count: int, seed: int) -> Iterator[tuple[str, Energy]]:
    """The fixed cases, then `count` random ones. Each comes submodular and not."""
    rng = np.random.default_rng(seed)
    triangle = [(0, 1), (1, 2), (0, 2)]
    yield "no variables", Energy([], [], [], 1.5)
    yield "all costs zero", Energy([[0, 0]] * 3, triangle, np.zeros((3, 2, 2)).tolist())
    yield "a frustrated triangle", Energy([[0, 0]] * 3, triangle, [np.eye(2)] * 3)
    differ = np.where(np.eye(2), np.inf, 0.0)
    yield "no allowed labelling", Energy([[0, 0]] * 3, triangle, [differ] * 3)
    yield "a variable with no allowed label", Energy([[0, 1], [np.inf] * 2], [], [])
    yield "forbidden entries", Energy([[0, 1], [0, 2], [np.inf, 3]], triangle[:2], [differ] * 2)
    for submodular in (True, False):
        kind = "submodular" if submodular else "general"
        for name, labels, edges, scale, constant in (
            ("one label each", [1, 1, 1], triangle, 1.0, 0.0),
            ("no edges", [3, 1, 2], [], 1.0, 0.0),
            ("unequal label counts", [2, 5, 1], triangle, 1.0, 0.0),
            ("parallel and reversed edges", [3, 4], [(0, 1), (1, 0), (0, 1)], 1.0, 0.0),
            ("a large constant", [3, 3, 3], triangle, 1.0, -1e6),
            ("large costs", [3, 3, 3], triangle, 1e7, 0.0),
            ("small costs", [3, 3, 3], triangle, 1e-7, 0.0),
        ):
            yield f"{name} ({kind})", _drawn(rng, labels, edges, submodular, scale, constant)
        for k in range(count):
            n = int(rng.integers(2, 7))
            pairs = [pair for pair in itertools.combinations(range(n), 2) if rng.random() < 0.8]
            labels = rng.integers(1, 5, n).tolist()
            yield f"random {k} ({kind})", _drawn(rng, labels, pairs, submodular, 1.0, rng.normal())


def _drawn(
    rng: np.random.Generator,
    labels: Sequence[int],
    edges: Sequence[tuple[int, int]],
    submodular: bool,
    scale: float,
    constant: float,
) -> Energy:
    def table(rows: int, columns: int) -> Floats:
        if not submodular:
            return rng.normal(size=(rows, columns))
        bowl = -rng.random((rows, columns)).cumsum(axis=0).cumsum(axis=1)
        level: Floats = bowl - bowl.mean(axis=0) - bowl.mean(axis=1, keepdims=True)
        return level

    unary = [scale * rng.normal(size=count) for count in labels]
    return Energy(unary, edges, [scale * table(labels[i], labels[j]) for i, j in edges], constant)


def all_energies(energy: Energy) -> Floats:
    """The energy of every labelling, with an axis for each variable."""
    total = np.full(tuple(energy.labels), energy.constant)
    index = np.indices(tuple(energy.labels), sparse=True)
    for i in range(energy.n):
        total += energy.unary(i)[index[i]]
    for e, (i, j) in enumerate(energy.edges):
        total += energy.table(e)[index[i], index[j]]
    return total
