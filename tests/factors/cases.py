"""Small factor graphs, and plain statements of the definitions to hold the solver to."""

import itertools
import os

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, logsumexp

from bethe_opt import FactorGraph

EFFORT = int(os.environ.get("BETHE_OPT_TEST_EFFORT", "1"))


def seeds(count):
    return range(count * EFFORT)


def random_graph(seed, n=4, m=5, strength=2.0, zeros=0.2, states=3, arity=3):
    """Factors on distinct sets, in any order, and one on each variable. Some labelling is allowed."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, states + 1, n)
    sets = [s for k in range(2, arity + 1) for s in itertools.combinations(range(n), k)]
    scopes = [random.permutation(sets[k]) for k in random.permutation(len(sets))[:m]]
    allowed, factors = random.integers(labels), []
    for scope in [*scopes, *np.arange(n)[:, None]]:
        table = random.normal(0, strength if len(scope) > 1 else 0.5, labels[scope])
        table[random.random(table.shape) < zeros / (1 + 3 * (len(scope) == 1))] = -np.inf
        table[tuple(allowed[scope])] = random.normal()
        factors.append((scope, table))
    return FactorGraph.from_log_tables(labels, factors)


def potts(seed, n=4, states=3, strength=2.5):
    """A complete graph with a fixed point for each state, and saddles between them."""
    random = np.random.default_rng(seed)
    pairs = itertools.combinations(range(n), 2)
    factors = [(p, strength * np.eye(states) + random.normal(0, 0.1, (states,) * 2)) for p in pairs]
    factors += [([i], random.normal(0, 0.2, states)) for i in range(n)]
    return FactorGraph.from_log_tables([states] * n, factors)


def no_point():
    """One factor has exactly one of three variables on, and another has exactly two."""
    on = np.indices((2, 2, 2)).sum(axis=0)
    factors = [((0, 1, 2), 1.0 * (on == 1)), ((0, 1, 3), 1.0 * (on == 2)), ((2, 3), np.eye(2))]
    return FactorGraph([2] * 4, factors)


def margin(table, axis):
    return np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1).sum(axis=1)


def bethe_value(graph, marginals, tables):
    value = sum(entr(q).sum() for q in marginals)
    for scope, logs, table in zip(graph.scopes, graph.log_tables, tables, strict=True):
        value += (table * np.where(table > 0, logs, 0)).sum() + entr(table).sum()
        value -= sum(entr(marginals[i]).sum() for i in scope)
    return value


def disagreement(graph, marginals, tables):
    gaps = [abs(q.sum() - 1) for q in marginals]
    for scope, table in zip(graph.scopes, tables, strict=True):
        gaps += [abs(margin(table, k) - marginals[i]).max() for k, i in enumerate(scope)]
    return max(gaps)


def best_of_many_starts(graph, starts=6):
    """The Bethe objective, maximised by SLSQP over the entries that the zeros allow."""
    cuts = np.cumsum(graph.labels)
    logs = np.concatenate((np.zeros(cuts[-1]), graph.logs))
    is_free = logs > -np.inf
    for i, state in graph.evidence:
        is_free[cuts[i] - graph.labels[i] : cuts[i]] &= np.arange(graph.labels[i]) == state
    counts = np.repeat(1 - np.bincount(graph.members, minlength=graph.n), graph.labels)
    counts = np.append(counts, np.ones(len(graph.logs)))[is_free]

    def sums(x):
        *marginals, rest = np.split(x, cuts)
        rows = [[q.sum() for q in marginals]]
        for scope, table in zip(graph.scopes, graph._shaped(rest), strict=True):
            rows += [margin(table, k) - marginals[i] for k, i in enumerate(scope)]
        return np.concatenate(rows)

    matrix = np.array([sums(x) for x in np.eye(len(logs))[is_free]]).T
    left, sizes, rows = np.linalg.svd(matrix, full_matrices=False)
    rank, logs = (sizes > 1e-9).sum(), logs[is_free]
    target = (left[: graph.n].sum(axis=0) / np.maximum(sizes, 1e-9))[:rank]
    agree = {"type": "eq", "fun": lambda x: rows[:rank] @ x - target, "jac": lambda _: rows[:rank]}
    random, best = np.random.default_rng(0), -np.inf
    for _ in range(starts):
        x = minimize(
            lambda x: -logs @ x - counts @ entr(x),
            random.random(len(logs)) ** 3,
            jac=lambda x: counts * (np.log(x + 1e-14) + 1) - logs,
            bounds=[(0, 1)] * len(logs),
            constraints=agree,
            method="SLSQP",
            options={"ftol": 1e-9, "maxiter": 80},
        ).x
        if abs(rows[:rank] @ x - target).max() < 1e-9:
            best = max(best, logs @ x + counts @ entr(x))
    return best


def log_weights(graph):
    """Of every labelling, with one axis for each variable."""
    total, grid = np.zeros(graph.labels), np.indices(graph.labels)
    for scope, logs in zip(graph.scopes, graph.log_tables, strict=True):
        total = total + logs[tuple(grid[list(scope)])]
    for i, state in graph.evidence:
        total = np.where(grid[i] == state, total, -np.inf)
    return total


def log_z(graph):
    return logsumexp(log_weights(graph))
