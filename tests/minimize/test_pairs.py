"""The pairs' terms of the semidefinite bound, on wide tables and where rounding has one sign."""

import numpy as np
import pytest

from bethe_opt import Energy
from bethe_opt_backends.sdp.layout import lay_out
from bethe_opt_backends.sdp.pairs import settle
from tests.minimize.test_squares import LONG, assert_below

LARGE, HALF = 2.0**30, 2.0**-23
"""A number, and half the step from it to the next."""


def assert_settled(tables, messages, across, tolerance):
    """The tables are on a star, whose hub has their rows. Every feature is 1."""
    count, rows, columns = tables.shape
    unary = [np.zeros(rows), *np.zeros((count, columns))]
    layout = lay_out(Energy(unary, [(0, i + 1) for i in range(count)], tables))[0]
    messages = np.broadcast_to(messages, (count, rows + columns))
    features, slack = np.ones(len(layout.unary)), np.zeros(layout.block[-1], np.float32)
    settled = settle(layout, messages.flatten(), np.full(count, across), features, slack)
    terms = tables.astype(LONG) + messages[:, :rows, None] + messages[:, None, rows:] - 2 * across
    floors = terms.min(axis=(1, 2))
    assert_below(settled.floor, floors.sum(), tolerance)
    held = np.append(
        terms.min(axis=2).sum(axis=0), terms.min(axis=1) + floors.sum() - floors[:, None]
    )
    assert_below(settled.floor + settled.shared.astype(LONG), held, tolerance)


@pytest.mark.parametrize("shape", [(2, 3, 8), (2, 9, 17), (1, 2, 27)])
def test_every_column_of_a_table_wider_than_a_vector_counts(shape):
    random = np.random.default_rng(0)
    assert_settled(random.normal(size=shape), random.normal(size=sum(shape[1:])), 0.3, 1e-12)


def test_terms_that_vanish_in_a_long_sum_are_charged():
    for table in [1], [0, 1]:
        tables = np.multiply.outer([LARGE, *[1.02 * HALF] * 99], table)
        assert_settled(tables[:, :, None], 0.0, 0.0, 1e-3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_floor_is_low_enough_where_every_step_rounds_up(sign):
    random, small = np.random.default_rng(0), 1.02 * HALF
    for _ in range(12):
        large = sign * LARGE * random.uniform(1.11, 1.12, (15, 1))
        assert_settled(large[:, :, None], small, -small / 2, 1e-3)
    for side in np.eye(2):
        assert_settled(np.full((15, 1, 1), small), large * side, 0.0, 1e-3)
