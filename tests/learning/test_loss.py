"""The two bounds on the loss, against exact arithmetic."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from bethe_opt.learning.loss import Loss, Mixture

exact = np.vectorize(Fraction, otypes=[object])
EDGES = np.array([(0, 1), (1, 2)])


def drawn(seed, ridge):
    """A loss, and its data's exact moments."""
    x = np.random.default_rng(seed).random((21, 3)) < 0.5
    counts = np.append(2 * x.sum(axis=0), (x[:, :2] == x[:, 1:]).sum(axis=0))
    return Loss.of(x, EDGES, ridge), exact(counts.astype(float)) / 42


@pytest.mark.parametrize(
    ("log_z", "size", "ridge"), [(1e6, 1, 0), (-1e6, 1, 0), (0, 1e6, 0), (0, 1, 1e6)]
)
def test_the_upper_end_is_rounded_up(log_z, size, ridge):
    for seed in range(8):
        (loss, moments), p = drawn(seed, ridge), np.random.default_rng(seed).normal(0, size, 5)
        true = Fraction(log_z) + exact(p) @ (Fraction(ridge) / 2 * exact(p) - moments)
        assert loss.upper(p, log_z) >= true


@pytest.mark.parametrize("shift", [0, 1e-6, -1e-6])
def test_a_tiny_ridge_charges_for_every_miss(shift):
    for seed in range(4):
        loss, moments = drawn(seed, 1e-40)
        mixture = loss.consistent(loss.data._replace(marginals=loss.data.marginals + shift))
        tables = exact(mixture.edge_marginals[0])
        misses = (
            np.append(exact(mixture.marginals), (tables[:, 0, 0] + tables[:, 1, 1]) / 2) - moments
        )
        assert loss.lower(mixture) <= 3 * math.log(2) - misses @ misses / (2 * Fraction(1e-40))


@pytest.mark.parametrize("ones", [1, 9])
def test_a_variable_with_no_edge_proves_no_more_than_its_entropy(ones):
    loss = Loss.of(np.arange(10)[:, None] < ones, EDGES[:0], 0.0)
    entropy = -0.1 * math.log(0.1) - 0.9 * math.log(0.9)
    assert loss.lower(loss.data._replace(marginals=np.full((1, 1), 0.5))) <= entropy


@pytest.mark.parametrize("edges", [EDGES[:0], EDGES[:1]], ids=len)
def test_the_entropy_is_rounded_down(edges):
    """On a forest with no misses, the least loss is the data's entropy."""
    for seed in range(8):
        x = np.random.default_rng(seed).random((64, 1 + len(edges))) < 0.4
        chances = [Decimal(int(k)) / 64 for k in np.unique(x, axis=0, return_counts=True)[1]]
        loss = Loss.of(x, edges, 1.0)
        assert loss.lower(loss.data) <= -sum(p * p.ln() for p in chances)


def test_the_component_that_makes_up_the_moments_may_have_negative_entropy():
    """The data have empty cells and the mixture has none, so that component is the data."""
    edges = np.transpose(np.triu_indices(6, 1))
    loss = Loss.of(np.array([[False] * 6, [True] * 6]), edges, 0.0)
    uniform = loss.data._replace(edge_marginals=np.full((1, 15, 2, 2), 0.25))
    assert loss.lower(uniform) <= (6 - 15) * math.log(2)


def test_any_numbers_are_made_a_mixture_exactly():
    loss, random = drawn(0, 0.0)[0], np.random.default_rng(0)
    for k in range(20, 26):
        given = Mixture(random.random(k), random.random((k, 3)), random.normal(size=(k, 2, 2, 2)))
        weights, marginals, tables = map(exact, loss.consistent(given))
        assert weights.sum() == 1
        assert (tables >= 0).all()
        assert (tables.sum(axis=(2, 3)) == 1).all()
        assert (tables[:, :, 1].sum(axis=2) == marginals[:, :2]).all()
        assert (tables[..., 1].sum(axis=2) == marginals[:, 1:]).all()
    with pytest.raises(ValueError, match="positive sum"):
        loss.consistent(given._replace(weights=np.append([1.0, 1, 1, -2], np.zeros(k - 4))))


def test_a_miss_is_the_largest_of_either_sign():
    loss = drawn(0, 0.0)[0]
    moved = loss.data._replace(marginals=loss.data.marginals + np.array([0.01, -0.1, 0]))
    assert loss.misses(moved) == pytest.approx([0.1])


def test_a_mixture_beats_its_mean_only_by_more_than_rounding():
    """On K4, two opposite states have more Bethe entropy than their mean. Copies have the same."""
    edges = np.transpose(np.triu_indices(4, 1))
    states = [Loss.of(np.full((1, 4), x), edges, 0.0).data for x in (False, True)]
    both = Mixture(*map(np.concatenate, zip(*states, strict=True)))._replace(
        weights=np.full(2, 0.5)
    )
    assert Loss(edges, both.mean(), 0.0).beats_its_mean(both)
    for seed in range(12):
        loss, weights = drawn(seed, 0.0)[0], np.random.default_rng(seed).dirichlet(np.ones(5))
        assert not loss.beats_its_mean(Mixture(weights, *(x.repeat(5, 0) for x in loss.data[1:])))
