"""Seeded models with zeros, and references that share no code with the product."""

import itertools

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, xlogy

from bethe_opt import Model

NO = -np.inf
EXCLUSION = [[0, 0], [0, NO]]
IMPLICATION = [[0, 0], [NO, 0]]
EQUAL = [[0, NO], [NO, 0]]
UNEQUAL = [[NO, 0], [0, NO]]


def ring(n):
    return [(i, (i + 1) % n) for i in range(n)]


def uniform(theta, edges, table, offset=0.0):
    unary = np.asarray(theta, float)[:, None] * [0, 1]
    return Model.from_log_tables(unary, edges, [table] * len(edges), offset)


def drawn(seed, n, m, *, zeros=0.15, ties=0.15, unary_zeros=0.03, scale=1.0):
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(list(itertools.combinations(range(n), 2)))[:m]
    unary, tables = rng.normal(0, scale, (n, 2)), rng.normal(0, scale, (m, 2, 2))
    unary[rng.random((n, 2)) < unary_zeros] = NO
    for table in tables:
        if rng.random() < ties:
            table += EQUAL if rng.random() < 0.5 else UNEQUAL
        else:
            table[rng.random((2, 2)) < zeros] = NO
    return Model.from_log_tables(unary, rng.permuted(pairs, axis=1), tables, rng.normal())


def log_z(model):
    x = np.array(list(itertools.product((0, 1), repeat=model.n)))
    i, j = model.edges.T
    pairs = model.tables[np.arange(model.m), x[:, i], x[:, j]].sum(axis=1)
    return model.offset + logsumexp(model.unary[np.arange(model.n), x].sum(axis=1) + pairs)


class Polytope:
    """The local polytope, with a coordinate for each state and pair of states that is allowed."""

    def __init__(self, model):
        n, m = model.n, model.m
        singles, pairs = np.arange(2 * n).reshape(n, 2), 2 * n + np.arange(4 * m).reshape(m, 2, 2)
        rows = np.zeros((n + 4 * m, 2 * n + 4 * m))
        rows[np.arange(n)[:, None], singles] = 1
        for e, (i, j) in enumerate(model.edges):
            for a in (0, 1):
                row = n + 4 * e + 2 * a
                rows[row, pairs[e, a]] = rows[row + 1, pairs[e, :, a]] = 1
                rows[row, singles[i, a]] = rows[row + 1, singles[j, a]] = -1
        logs = np.concatenate((model.unary, model.tables), axis=None)
        counts = np.repeat(1 - np.bincount(model.edges.ravel(), minlength=n), 2)
        self.allowed = logs > NO
        self.rows, self.sums = rows[:, self.allowed], 1.0 * (np.arange(len(rows)) < n)
        self.logs, self.offset = logs[self.allowed], model.offset
        self.counts = np.concatenate((counts, np.ones(4 * m)))[self.allowed]

    def vertex(self, costs):
        """The point of least cost, or None if the polytope is empty."""
        return linprog(costs, A_eq=self.rows, b_eq=self.sums).x

    def possible(self):
        """Which coordinates can be positive, and a point at which they all are."""
        size = len(self.logs)
        eye, none = np.eye(size), np.zeros((len(self.rows), size))
        found = linprog(  # Scale a point up until every positive coordinate reaches 1.
            np.concatenate((np.zeros(size + 1), -np.ones(size))),
            A_ub=np.hstack((-eye, np.zeros((size, 1)), eye)),
            b_ub=np.zeros(size),
            A_eq=np.hstack((self.rows, -self.sums[:, None], none)),
            b_eq=np.zeros(len(self.rows)),
            bounds=[(0, None)] * (size + 1) + [(0, 1)] * size,
        ).x
        return found[size + 1 :] > 0.5, found[:size] / found[size]

    def best(self, starts=6):
        """The greatest -F that SLSQP finds within the polytope's affine hull."""
        live, centre = self.possible()
        _, values, basis = np.linalg.svd(self.rows[:, live])
        basis = basis[(values > 1e-9).sum() :].T
        logs, counts, rng = self.logs[live], self.counts[live], np.random.default_rng(0)

        def energy(t):
            x = np.maximum(centre[live] + basis @ t, 1e-15)
            return counts @ xlogy(x, x) - logs @ x, basis.T @ (counts * (1 + np.log(x)) - logs)

        inside = {"type": "ineq", "fun": lambda t: centre[live] + basis @ t, "jac": lambda _: basis}
        found = [energy(np.zeros(basis.shape[1]))[0]]
        for _ in range(starts if basis.size else 0):
            corner = self.vertex(rng.normal(size=len(centre)))
            t = 0.9 * basis.T @ (corner - centre)[live]
            options = {"ftol": 1e-13, "maxiter": 300}
            t = minimize(energy, t, jac=True, constraints=inside, options=options).x
            # Step towards the centre until the point is truly inside.
            outside = np.max(-(basis @ t) / centre[live])
            found.append(energy(t / max(outside, 1.0))[0])
        return self.offset - min(found)
