import itertools
import math

import numpy as np
import pytest

from bethe_opt import InputError, Model, free_energy, free_energy_gradient
from bethe_opt.model.free_energy import edge_marginals

NO = -np.inf
TREE = [(0, 1), (2, 1), (1, 3), (4, 3)]
LOOPS = [*TREE, (0, 2), (4, 0)]


def drawn(edges, seed, zeros=()):
    rng = np.random.default_rng(seed)
    tables = rng.normal(0, 2, (len(edges), 2, 2))
    for cell in zeros:
        tables[cell] = NO
    return Model.from_log_tables(rng.normal(0, 1, (5, 2)), edges, tables, 3.5)


def log_weight(model, x):
    pairs = model.tables[np.arange(model.m), x[model.edges[:, 0]], x[model.edges[:, 1]]]
    return model.offset + model.unary[np.arange(model.n), x].sum() + pairs.sum()


STATES = np.array(list(itertools.product((0, 1), repeat=5)))
ZEROS = [(), [(0, 1, 1)], [(0, 0, 1), (1, 1, 0), (3, 0, 0)], [(2, 0, 0), (2, 1, 1)]]
ZEROS += [[(1, 0, 0), (1, 0, 1)], [(1, 0, 1), (1, 1, 1), (1, 1, 0)]]


@pytest.mark.parametrize("zeros", ZEROS)
def test_on_a_tree_the_true_marginals_give_log_z_and_the_true_tables(zeros):
    model = drawn(TREE, 1, zeros)
    weights = np.exp([log_weight(model, x) for x in STATES])
    p = weights / weights.sum()
    on, off = p @ STATES, p @ (1 - STATES)
    assert -free_energy(model, on / (on + off)) == pytest.approx(math.log(weights.sum()), abs=1e-12)
    with np.errstate(divide="ignore"):
        tables = edge_marginals(model, np.log(on) - np.log(off))
    for (i, j), table in zip(TREE, tables, strict=True):
        true = np.bincount(2 * STATES[:, i] + STATES[:, j], p, 4)
        assert table.ravel() == pytest.approx(true, abs=1e-13)


@pytest.mark.parametrize("zeros", ZEROS)
def test_at_a_corner_it_is_minus_the_log_weight(zeros):
    model = drawn(LOOPS, 2, zeros)
    for x in STATES:
        assert -free_energy(model, x) == pytest.approx(log_weight(model, x), abs=1e-12)


def test_marginals_that_break_a_zero_have_infinite_free_energy():
    model = Model.from_log_tables(np.zeros((2, 2)), [(0, 1)], [[[0, 0], [0, NO]]])
    assert free_energy(model, [0.7, 0.3 + 1e-9]) == math.inf
    assert free_energy(model, [0.7, 0.3]) == pytest.approx(
        0.7 * math.log(0.7) + 0.3 * math.log(0.3)
    )


@pytest.mark.parametrize("q", [[0.2, 0.9, 0.5, 0.4, 0.7], [0.2, 1.0, 0.5, 0.0, 0.0]])
def test_the_gradient_matches_differences_and_is_infinite_at_the_ends(q):
    model, q = drawn(LOOPS, 3), np.array(q)
    for i, slope in enumerate(free_energy_gradient(model, q)):
        if q[i] in (0, 1):
            assert slope == (math.inf if q[i] else -math.inf)
        else:
            step = 1e-6 * np.eye(5)[i]
            rise = free_energy(model, q + step) - free_energy(model, q - step)
            assert slope == pytest.approx(rise / 2e-6, abs=1e-7)


@pytest.mark.parametrize("function", [free_energy, free_energy_gradient])
@pytest.mark.parametrize(
    ("q", "cause"),
    [
        ([0.5] * 4, r"q must have shape \(5\)"),
        ([0.5, 1.5, 0, 0, 0], r"q\[1\] is not between 0 and 1"),
        ([0.5, 0, math.nan, 0, 0], r"q\[2\] is NaN"),
    ],
)
def test_bad_marginals_are_named(function, q, cause):
    with pytest.raises(InputError, match=cause):
        function(drawn(TREE, 0), q)


def test_other_misuse_is_named():
    with pytest.raises(InputError, match="must be a Model"):
        free_energy("grid.uai", [0.5])
    with pytest.raises(InputError, match="zeros"):
        free_energy_gradient(drawn(TREE, 0, ZEROS[1]), [0.1] * 5)


def test_a_model_without_variables_has_only_its_constant():
    assert free_energy(Model([], [], [], 2.0), []) == -2.0
    assert free_energy_gradient(Model([], [], []), []).shape == (0,)
