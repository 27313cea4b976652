"""Cases that random energies seldom reach: costs that cancel, whole costs that a double cannot
hold, and variables that only look hidden."""

import math
from fractions import Fraction

import numpy as np
import pytest

from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Answer
from bethe_opt.energy.buckets import Scopes, buckets_in_order
from bethe_opt.energy.elimination import Elimination
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.hidden import hidden_variables
from bethe_opt.energy.incumbent import Incumbent, tolerance


def summed(unary, tables):
    """On two variables with one state, and tables in parallel."""
    scopes = Scopes.of_pairs(np.ones(2, np.int64), np.tile([0, 1], (len(tables), 1)))
    buckets = buckets_in_order(scopes, np.arange(2), Stop())
    return Elimination(buckets, np.array(tables)).forward(np.array(unary), Stop())


@pytest.mark.parametrize("large", [1e9, -1e9])
def test_elimination_charges_for_logs_that_cancel(large):
    for unary, tables in ([large, -large], [0.1]), ([0.1, 0.0], [large, -large]):
        total, error = summed(unary, tables)
        assert abs(Fraction(total) - Fraction(0.1)) <= error < 1e-3


def test_elimination_sums_nothing_to_minus_infinity():
    assert summed([0.0, 0.0], [-math.inf]) == (-math.inf, 0.0)


@pytest.mark.parametrize(("cost", "is_exact"), [(0.5, False), (1.0, True), (-(2.0**60), False)])
def test_bounds_on_the_other_labels_prove_the_best_labelling(cost, is_exact):
    energy = Energy([[2.0**61, cost], [2.0**61, 2.0**61, 0]], [], [])
    bounds = np.array([2.0**60, -np.inf, 2.0**60, 2.0**60, -np.inf])
    best = Incumbent(energy)
    best.take(Answer("unknown", label_bounds=bounds))
    assert best.proved == -math.inf
    best.take(Answer("feasible", np.array([1, 2]), label_bounds=bounds))
    assert best.proved == (cost if is_exact else math.nextafter(cost, -math.inf))


def test_an_infeasible_answer_needs_no_bound():
    best = Incumbent(Energy([[math.inf]], [], []))
    best.take(Answer("infeasible"))
    assert best.proved == math.inf


def test_a_gap_is_whole_only_while_doubles_hold_every_whole_number():
    assert tolerance(1.5, 7.0, True) == 1
    assert tolerance(1.5, -(2.0**60), True) == 1.5 + 4 * 256


@pytest.mark.parametrize(
    ("edges", "hidden"),
    [
        ([(1, 2), (1, 3)], [1]),
        ([(1, 2), (1, 3), (0, 1)], []),
        ([(1, 2), (1, 3), (1, 2)], []),
        ([(0, 2), (0, 3), (1, 2), (1, 3)], [0, 1]),
    ],
)
def test_a_hidden_variable_is_the_first_end_of_one_edge_to_each_neighbour(edges, hidden):
    energy = Energy(np.zeros((4, 2)), edges, [np.where(np.eye(2), 0, np.inf)] * len(edges))
    assert np.flatnonzero(hidden_variables(energy)).tolist() == hidden
