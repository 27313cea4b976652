"""Models for the solver's tests, and references that share no code with it."""

import csv
import itertools

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, xlogy

from bethe_opt import Model


def complete(theta, weights):
    edges = list(itertools.combinations(range(len(theta)), 2))
    return Model(theta, edges, np.broadcast_to(weights, len(edges)))


BP_FAILS = {
    "saddle": (complete([0] * 4, 4), 12.012635),
    "wrong well": (complete([-2, 1, -1, -1, 4], [6, 8, 4, 2, 8, 4, 0, 6, 8, 4]), 26.000749),
    "no convergence": (complete([-1, -1, 1, 1], [6, -6, 8, -6, -6, 8]), 9.923375),
}


def awkward(seed, *, attractive=False, most=6):
    """Dense or sparse, weak or strong, and often with wells that tie or nearly tie."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(3, most + 1))
    edges = np.array(list(itertools.combinations(range(n), 2)))
    edges = edges[rng.random(len(edges)) < rng.choice([0.7, 1.0, 1.0])]
    strength = rng.choice([2.0, 5.0, 5.0, 12.0, 30.0])
    weights = rng.uniform(-strength, strength, len(edges))
    if rng.random() < 0.2:
        weights = np.sign(weights) * strength
    theta = rng.uniform(-1, 1, n) * rng.choice([0.0, 1e-6, 0.02, 2.0, 2.0])
    return Model(theta, edges, np.abs(weights) if attractive else weights, rng.normal())


def log_z(model):
    x = np.array(list(itertools.product([0, 1], repeat=model.n)), int).reshape(2**model.n, model.n)
    i, j = model.edges.T
    singles = model.unary[np.arange(model.n), x].sum(axis=1)
    return model.offset + logsumexp(
        singles + model.tables[np.arange(model.m), x[:, i], x[:, j]].sum(1)
    )


def bethe_values(model, q):
    """-F for each row of q. Any xi in its range gives a value below log Z_B, so bisection is safe."""
    i, j = model.edges.T
    a, b, w = q[:, i], q[:, j], model.weights
    low, high = np.maximum(a + b - 1, 0), np.minimum(a, b)
    for _ in range(55):
        xi = (low + high) / 2
        small = xi * (1 - a - b + xi) < np.exp(w) * (a - xi) * (b - xi)
        low, high = np.where(small, xi, low), np.where(small, high, xi)
    mu = np.maximum([1 - a - b + xi, b - xi, a - xi, xi], 0)
    pairs = (w / 2 * (mu[0] + mu[3]) - xlogy(mu, mu).sum(axis=0)).sum(axis=1)
    degrees = np.bincount(model.edges.ravel(), minlength=model.n)
    singles = q @ model.theta + (xlogy(q, q) + xlogy(1 - q, 1 - q)) @ (degrees - 1)
    return model.constant + pairs + singles


def dense_search(model, points):
    """The greatest -F found by a grid, and then a descent from its best point."""
    axis = np.sin(np.linspace(0.01, np.pi / 2 - 0.01, points)) ** 2
    q = np.array(list(itertools.product(axis, repeat=model.n)))
    start = q[bethe_values(model, q).argmax()]
    steps = np.vstack((np.zeros(model.n), 1e-6 * np.eye(model.n)))

    def objective(z):
        values = -bethe_values(model, expit(z + steps))
        return values[0], (values[1:] - values[0]) / 1e-6

    return -minimize(
        objective, np.log(start / (1 - start)), jac=True, method="L-BFGS-B", tol=1e-13
    ).fun


def table_of(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def overlap(*results):
    return max(r.lower for r in results) <= min(r.upper for r in results)
