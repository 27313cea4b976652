import math
from fractions import Fraction

import numpy as np

from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import UNIT, add, grouped_sum
from tests.formulas.draws import draws


def test_a_step_of_a_compensated_sum_loses_nothing():
    for draw in draws(200):
        total, term = (draw.sign() * draw.size(1e-12, 1e12) for _ in range(2))
        new, lost = add(total, 0.0, term)
        assert Fraction(new) + Fraction(lost) == Fraction(total) + Fraction(term)
        assert add(total, 0.5, term) == (new, 0.5 + lost)


def test_a_caller_with_fastmath_does_not_undo_a_compensated_sum():
    fresh = kernel(add.py_func)
    careless = kernel(fastmath=True)(lambda total, term: fresh(total, 0, term))
    assert careless(1.0, 1e-20) == (1.0, 1e-20)


def test_a_group_keeps_its_small_terms_beside_large_ones_that_cancel():
    for draw in draws(10):
        large = 1e9 * draw.rng.normal(size=50)
        terms = np.concatenate((large, -large, draw.rng.random(50)))
        groups, order = np.tile(draw.rng.integers(3, size=50), 3), draw.rng.permutation(150)
        for group, found in enumerate(grouped_sum(groups[order], terms[order], 4)):
            true = math.fsum(terms[groups == group])
            assert abs(found - true) <= 4 * UNIT * true


def test_an_infinite_term_gives_an_infinite_sum():
    terms = np.array([1.0, np.inf, 2.0, 1.0, -np.inf, 2.0])
    assert grouped_sum(np.repeat([0, 1], 3), terms, 2).tolist() == [np.inf, -np.inf]
