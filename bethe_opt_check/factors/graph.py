"""The factor graph, its reduction to the stated core, and a value that the core attains."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bethe_opt_check.container import Record, require
from bethe_opt_check.interval import Array, Interval, down, exp, log, positive_sums, total, up
from bethe_opt_check.model import Model
from bethe_opt_check.work import PASS, spend

_MOST_ENTRIES = 250_000_000


class Graph(NamedTuple):
    """As the certificate packs it. In `logs`, minus infinity is a zero."""

    labels: Array
    arity: Array
    members: Array
    logs: Array
    evidence: Array


@dataclass
class Factor:
    scope: list[int]
    logs: Array
    allowed: Array
    """False at a zero, whose entry in `logs` is finite and means nothing."""


class Core(NamedTuple):
    unary: list[Array]
    factors: list[Factor]


def read_graph(record: Record) -> Graph:
    labels = record.ints("labels", None, least=1, below=_MOST_ENTRIES)
    arity = record.ints("arity", None, below=_MOST_ENTRIES)
    members = record.ints("members", int(arity.sum()), below=len(labels))
    evidence = record.ints("evidence", None, 2, below=_MOST_ENTRIES)
    require(evidence[:, 1] < labels[evidence[:, 0]], "the evidence names a state that is not there")
    spend(labels.sum() + PASS * (len(labels) + len(members)) / 4)
    return Graph(labels, arity, members, record.floats("logs", None, zeros=True), evidence)


def _tables(packed: Array, shapes: list[tuple[int, ...]]) -> Iterator[Array]:
    require(sum(map(math.prod, shapes)) == len(packed), "the tables do not fit their scopes")
    place = 0
    for shape in shapes:
        yield packed[place : (place := place + math.prod(shape))].reshape(shape)


def _along(values: Array, axis: int, arity: int) -> Array:
    return values.reshape([-1 if k == axis else 1 for k in range(arity)])


def _others(axis: int, arity: int) -> tuple[int, ...]:
    return tuple(k for k in range(arity) if k != axis)


class Reduction:
    """log Z_B of the graph is that of the tables held here, plus a number within `constant`."""

    def __init__(self, graph: Graph) -> None:
        """Factors on one set of variables are merged, and states that zeros rule out are dropped."""
        self._terms = [Interval(0.0)]
        sizes, merged = graph.labels.tolist(), dict[tuple[int, ...], Factor]()
        for key in (), *((i,) for i in range(len(sizes))):
            shape = [sizes[i] for i in key]
            merged[key] = Factor(list(key), np.zeros(shape), np.ones(shape, bool))
        parts = np.split(graph.members, np.cumsum(graph.arity))[:-1]
        scopes = [[i for i in part.tolist() if sizes[i] > 1] for part in parts]
        shapes = [tuple(sizes[i] for i in scope) for scope in scopes]
        for scope, table in zip(scopes, _tables(graph.logs, shapes), strict=True):
            require(len(set(scope)) == len(scope), "a factor names one variable twice")
            allowed = np.asarray(table.transpose(np.argsort(scope)) > -np.inf)
            logs = np.where(allowed, table.transpose(np.argsort(scope)), 0.0)
            if old := merged.get(key := tuple(sorted(scope))):
                allowed = allowed & old.allowed
                logs = self._settled(Interval(logs) + old.logs, allowed)
            merged[key] = Factor(list(key), logs, allowed)
        singles, constant = [merged.pop((i,)) for i in range(len(sizes))], merged.pop(())
        self._terms.append(Interval(constant.logs))
        self.factors = [merged[key] for key in sorted(merged, key=lambda key: (len(key), key))]
        live = [single.allowed for single in singles]
        for i, state in graph.evidence.tolist():
            live[i] &= np.arange(sizes[i]) == state
        self._propagate(live)
        self.is_feasible = bool(constant.allowed) and all(states.any() for states in live)
        self.unary = {i: single.logs[live[i]] for i, single in enumerate(singles)}
        for factor in self.factors:
            kept = np.ix_(*(live[i] for i in factor.scope))
            factor.logs, factor.allowed = factor.logs[kept], factor.allowed[kept]

    @property
    def constant(self) -> Interval:
        return Interval(*np.array([(term.lo, term.hi) for term in self._terms]).T).sum()

    def _settled(self, table: Interval, allowed: Array | bool = True) -> Array:
        """Go on with the lower ends, and charge for the rest."""
        self._charge(table - table.lo, allowed)
        return np.asarray(table.lo)

    def _charge(self, difference: Interval, allowed: Array | bool = True) -> None:
        spend(2 * PASS + 2 * np.size(difference.lo))
        if np.any(allowed):
            least = np.min(difference.lo, where=allowed, initial=np.inf)
            self._terms.append(
                Interval(least, np.max(difference.hi, where=allowed, initial=-np.inf))
            )

    def _propagate(self, live: list[Array]) -> None:
        """Arc consistency."""
        around: list[list[int]] = [[] for _ in live]
        for a, factor in enumerate(self.factors):
            for i in factor.scope:
                around[i].append(a)
        waiting = set(range(len(self.factors)))
        while waiting:
            factor = self.factors[waiting.pop()]
            arity, allowed = len(factor.scope), factor.allowed
            spend(arity * (PASS + allowed.size) / 16)
            for axis, i in enumerate(factor.scope):
                allowed = allowed & _along(live[i], axis, arity)
            for axis, i in enumerate(factor.scope):
                if ((supported := allowed.any(axis=_others(axis, arity))) != live[i]).any():
                    live[i] = np.asarray(supported)
                    waiting.update(around[i])

    def follow(self, steps: Array) -> None:
        degree = np.bincount([i for f in self.factors for i in f.scope], minlength=len(self.unary))
        for a, i, is_summed in steps.tolist():
            factor = self.factors[a]
            axis = factor.scope.index(i)
            logs, allowed = (np.moveaxis(x, axis, -1) for x in (factor.logs, factor.allowed))
            factor.scope.remove(i)
            degree[i] -= 1
            factor.allowed = np.asarray(allowed.any(axis=-1))
            if is_summed:
                require(degree[i] == 0, "a variable is summed out, but is in another factor")
                sums = Interval(logs) + self.unary.pop(i)
                factor.logs = self._settled(_log_sums(sums, allowed), factor.allowed)
                continue
            require(allowed == factor.allowed[..., None], "a table's zeros do not split")
            best = np.unravel_index(np.where(allowed, logs, -np.inf).argmax(), logs.shape)
            own, factor.logs = logs[best[:-1]] - logs[best], np.asarray(logs[..., best[-1]])
            self._charge(Interval(logs) - own - factor.logs[..., None], allowed)
            self.unary[i] = self._settled(Interval(self.unary[i]) + own)

    def core(self, record: Record) -> Core:
        """The stated tables on what is left. How far they are from those held here is charged."""
        left = [factor for factor in self.factors if factor.scope]
        number = {i: k for k, i in enumerate(sorted({i for f in left for i in f.scope}))}
        self._terms += [Interval(factor.logs) for factor in self.factors if not factor.scope]
        for i in self.unary.keys() - number.keys():
            spend(8 * PASS)
            self._terms.append(
                _log_sums(Interval(self.unary[i]), np.ones(len(self.unary[i]), bool))
            )
        unary = list(_tables(record.floats("unary", None), [self.unary[i].shape for i in number]))
        for i, stated in zip(number, unary, strict=True):
            self._charge(Interval(self.unary[i]) - stated)
        tables = _tables(record.floats("logs", None, zeros=True), [f.logs.shape for f in left])
        factors = []
        for factor, stated in zip(left, tables, strict=True):
            require((stated > -np.inf) == factor.allowed, "the core has other zeros")
            logs = np.where(factor.allowed, stated, 0.0)
            self._charge(Interval(factor.logs) - logs, factor.allowed)
            factors.append(Factor([number[i] for i in factor.scope], logs, factor.allowed))
        return Core(unary, factors)


def _log_sums(logs: Interval, allowed: Array) -> Interval:
    """Over the last axis. A row with nothing allowed gets a number that means nothing."""
    allowed = allowed | ~allowed.any(axis=-1, keepdims=True)
    top = np.max(logs.lo, axis=-1, where=allowed, initial=-np.inf)
    weights = (logs - top[..., None]).map(lambda x, side: np.where(allowed, exp(x, side), 0.0))
    sums: Interval = weights.map(lambda x, side: log(positive_sums(x, side), side))
    return sums + Interval(top)


def as_model(core: Core) -> Model:
    """Each factor after a pair's first goes to a copy of its second variable."""
    require(
        [factor.logs.shape == (2, 2) for factor in core.factors], "it is not binary and pairwise"
    )
    edges, ties = dict[tuple[int, ...], Array](), dict[tuple[int, ...], Array]()
    for factor in core.factors:
        if (pair := tuple(factor.scope)) in edges:
            pair = pair[0], len(core.unary) + len(ties)
            ties[factor.scope[1], pair[1]] = np.where(np.eye(2), 0.0, -np.inf)
        edges[pair] = np.where(factor.allowed, factor.logs, -np.inf)
    unary, edges = np.concatenate((core.unary, np.zeros((len(ties), 2)))), edges | ties
    return Model(unary, np.array(list(edges)), np.array(list(edges.values())), np.zeros(1))


def least_value(core: Core) -> float:
    """Below the value of every point that the zeros allow. A table's entropy is at least 0, and a
    variable's is below its number of states."""
    terms = [unary.min() for unary in core.unary]
    for factor in core.factors:
        terms += [factor.logs[factor.allowed].min(), -sum(factor.logs.shape)]
    return total(np.array(terms), -1)


def most_paid(core: Core, record: Record) -> float:
    """At least what the factors pay for their states, less what the variables earn by them. At a
    point of the local polytope that is 0."""
    shapes = [core.unary[i].shape for factor in core.factors for i in factor.scope]
    prices = iter(list(_tables(record.floats("prices", None), shapes)))
    earned, most = [np.zeros(len(unary)) for unary in core.unary], []
    for factor in core.factors:
        spend(factor.logs.size * factor.logs.ndim / 4)
        paid = np.zeros(())
        for i, own in zip(factor.scope, prices, strict=False):
            paid, earned[i] = up(np.add.outer(paid, own)), down(earned[i] + own)
        most.append(paid[factor.allowed].max())
    return total(np.array(most + [-own.min() for own in earned]), 1)


def attained_by_core(core: Core, record: Record) -> float:
    """At most the core's log Z_B: the objective at a point of the local polytope."""
    whole = record.field("total", int)
    require(0 < whole < 2**53, "'total' is out of range")
    packed = [record.ints(name, None, below=whole + 1) for name in ("states", "tables")]
    states = list(_tables(packed[0], [unary.shape for unary in core.unary]))
    tables = _tables(packed[1], [factor.logs.shape for factor in core.factors])
    counts = [np.ones(len(unary)) for unary in core.unary]
    require([q.sum(dtype=float) == whole for q in states], "a marginal does not add up to 1")
    for factor, table in zip(core.factors, tables, strict=True):
        require(factor.allowed | (table == 0), "a zero has some probability")
        spend(table.size * table.ndim / 16)
        for axis, i in enumerate(factor.scope):
            margin = table.sum(axis=_others(axis, table.ndim), dtype=float)
            require(margin == states[i], "a table disagrees with a marginal")
            counts[i] -= 1
    mass = np.concatenate(packed)
    logs = np.concatenate([*core.unary, *(factor.logs for factor in core.factors)], axis=None)
    count = np.concatenate([*counts, np.ones(len(packed[1]))])[mass > 0]
    p = Interval(down(mass[mass > 0] / whole), up(mass[mass > 0] / whole))
    return total((p * (logs[mass > 0] - p.map(log) * count)).lo, -1)
