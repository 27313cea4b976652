"""Slow, plain evaluations to check the readers and writers against."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from bethe_opt import Energy, InputError


def states(labels):
    return list(itertools.product(*map(range, labels)))


def log_weight(model, x):
    x = np.asarray(x, dtype=int)
    i, j = model.edges.T
    pairs = model.tables[np.arange(model.m), x[i], x[j]]
    return model.offset + model.unary[np.arange(model.n), x].sum() + pairs.sum()


def log_weights(model):
    """Of every state, the last variable changing fastest."""
    return np.array([log_weight(model, x) for x in states([2] * model.n)])


def log_z(model):
    return logsumexp(log_weights(model))


def energies(energy):
    return np.array([energy.evaluate(x) for x in states(energy.labels)])


def random_energy(seed, forbidden=0.0):
    """Unequal label counts, a variable of one label, a repeated pair and a constant."""
    rng = np.random.default_rng(seed)
    labels = [3, 2, 1, 4, 3]
    edges = [(0, 1), (3, 1), (0, 3), (2, 4), (4, 0), (3, 4), (1, 0)]

    def costs(*shape):
        drawn = rng.normal(0, 3, shape)
        return np.where((rng.random(shape) < forbidden) & (drawn > drawn.min()), np.inf, drawn)

    unary = [costs(count) for count in labels]
    return Energy(unary, edges, [costs(labels[i], labels[j]) for i, j in edges], rng.normal(0, 50))


def refusal(function, *arguments, **options):
    """The message of the InputError that the call must raise."""
    with pytest.raises(InputError) as caught:
        function(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)
