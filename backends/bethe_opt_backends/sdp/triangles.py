"""The relaxation of an energy with two labels: max-cut's, with triangle inequalities.

With spins s, of which the last is 1, the energy is a constant plus s^T C s. Three spins with signs
have a product sum a s_i s_j + b s_i s_k + a b s_j s_k of at least -1. Taking multiples of those and
a diagonal from C leaves a matrix, and if that is semidefinite the rest is a bound.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bethe_opt.base.arrays import Floats, Ints, owners
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import UNIT
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Energy
from bethe_opt_backends.sdp.squares import (
    above,
    factorised,
    made_definite,
    parted,
    rises,
    sum_below,
)

_STEPS = 15
"""Steps of ADMM between proofs."""
_PULL, _OVERSHOOT = 0.8, 1.6
_SETTLED = 1e-5
"""The relative gain of a sweep at which the start of low rank ends."""
_NEW = 10
"""The most triangles that join at once, for each spin."""


@dataclass(frozen=True, eq=False)
class State:
    """What one call leaves for the next. Rows and triangles count the spins that were free."""

    n: int
    free: Ints
    triangles: Ints
    """Rows (i, j, k, a, b), with i < j < k and signs a and b."""
    weights: Floats
    matrices: Floats
    """The semidefinite matrix, and the moments."""
    beliefs: Floats
    """The relaxation's marginals, for a search to branch on."""

    @property
    def nbytes(self) -> int:
        return self.triangles.nbytes + self.weights.nbytes + self.matrices.nbytes


class SpinProof:
    """E >= base + s^T matrix s."""

    def __init__(self, base: float, matrix: Floats, rows: Ints, spins: Floats) -> None:
        self.base, self.matrix, self.rows, self.spins = base, matrix, rows, spins
        factor, error = factorised(matrix, np.ones(len(matrix)))
        self.bound = self.hope = sum_below(base, factor[-1, -1] ** 2, -error)

    def label_bounds(self) -> Floats:
        return np.full(len(self.rows), self.bound)

    def joint_label_bounds(self, spend: float) -> Floats:
        """As every s_i^2 is 1, adding to the diagonal costs a constant, and makes the square rise."""
        size, bounds = len(self.matrix), self.label_bounds()
        step, free = spend / size, self.rows < size - 1
        matrix = self.matrix + step * np.eye(size)
        squares = rises(matrix, np.ones(size), self.rows[free], self.spins[free])
        bounds[free] = above(sum_below(self.base, -step * size), squares)
        return bounds


class Triangles:
    def __init__(self, energy: Energy, start: Start, stop: Stop) -> None:
        self.energy, self.free = energy, np.flatnonzero(energy.labels == 2)
        size, variable = len(self.free) + 1, owners(energy.label_start)
        # A variable with one label is the last spin.
        row = np.full(energy.n, size - 1)
        row[self.free] = np.arange(size - 1)
        self.rows, self.spins = row[variable], np.ones(len(variable))
        self.spins[energy.label_start[self.free]] = -1
        self.costs = _in_spins(energy, row, size)
        terms = energy.n + len(energy.edges) + 8
        diagonal = self.costs.diagonal().tolist()
        rounding = 12 * terms * UNIT * (energy.magnitude - abs(energy.constant))
        self.constant = sum_below(energy.constant, *diagonal, -rounding)
        np.fill_diagonal(self.costs, 0.0)
        self.pull = _PULL * size / (np.linalg.norm(self.costs) or np.float64(size))
        self.triangles, self.weights = np.empty((0, 5), np.int64), np.empty(0)
        self.moment_factor = np.eye(size)
        old = start.state
        if isinstance(old, State) and old.n == energy.n and np.isin(self.free, old.free).all():
            self._inherit(old, start.old_labels)
        else:
            self._start_at_low_rank(stop)
        self.work = _STEPS * (2 * size**3 + 1e5)
        self.history: list[float] = []

    @property
    def state(self) -> State:
        beliefs = (1 + self.spins * self.matrices[1][-1, self.rows]) / 2
        return State(self.energy.n, self.free, self.triangles, self.weights, self.matrices, beliefs)

    def _start_at_low_rank(self, stop: Stop) -> None:
        """Nearly solve the relaxation without triangles, far sooner than ADMM would.

        Each spin is a unit vector, which turns to face its neighbours' pull: the mixing method of
        Wang, Chang and Kolter. The lengths of the pulls are then the diagonal.
        """
        size, costs = len(self.costs), sparse.csr_array(self.costs)
        vectors = np.random.default_rng(0).standard_normal((size, 2 + math.isqrt(size)))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        pulls, before = np.zeros(size), -1.0
        rows = costs.indptr.astype(np.int64), costs.indices.astype(np.int64), costs.data
        while pulls.sum() > before * (1 + _SETTLED) and not stop():
            before = pulls.sum()
            _mix(*rows, vectors, pulls)
            charge(vectors.shape[1] * (costs.nnz + 5 * size) / 2 + 1e4)
        self.matrices = np.array([self.costs + np.diag(pulls), vectors @ vectors.T])
        self.moment_factor = vectors

    def _inherit(self, old: State, old_labels: Ints | None) -> None:
        """Spins that have been fixed since are merged with the last."""
        first = self.energy.label_start[old.free]
        rows, signs = np.append(self.rows[first], len(self.free)), np.ones(len(first) + 1, np.int64)
        if old_labels is not None and np.shape(old_labels) == self.rows.shape:
            signs[:-1][(rows[:-1] == len(self.free)) & (np.asarray(old_labels)[first] == 0)] = -1
        merge = np.eye(len(self.free) + 1)[rows] * signs[:, None]
        kept = np.append(np.flatnonzero(rows[:-1] < len(self.free)), len(first))
        self.matrices = np.array(
            [merge.T @ old.matrices[0] @ merge, old.matrices[1][np.ix_(kept, kept)]]
        )
        corners = rows[old.triangles[:, :3]]
        sides = np.insert(old.triangles[:, 3:], 0, 1, axis=1) * signs[old.triangles[:, :3]]
        order = np.argsort(corners, axis=1)
        corners, sides = (np.take_along_axis(part, order, axis=1) for part in (corners, sides))
        whole = corners[:, 1] < corners[:, 2]
        self.triangles = np.hstack((corners, sides[:, 1:] * sides[:, :1]))[whole]
        self.weights = old.weights[whole]

    def _less_triangles(self) -> Floats:
        matrix = self.costs.copy()
        _take(matrix, self.triangles, self.weights)
        return matrix

    def ascend(self, stop: Stop) -> None:
        """Swap idle triangles for violated ones, and take steps of ADMM."""
        definite, moments = self.matrices[0], self.matrices[1] / self.pull
        busy, new = self.weights > 0, _violated(self.matrices[1], _NEW * len(moments))
        triangles = np.concatenate((self.triangles[busy], new))
        keys = triangles @ [8 * len(moments) ** 2, 8 * len(moments), 8, 2, 1]
        _, first, same = np.unique(keys, return_index=True, return_inverse=True)
        self.triangles = triangles[first]
        held, self.weights = self.weights[busy], np.zeros(len(first))
        np.add.at(self.weights, same[: len(held)], held)
        matrix = self._less_triangles()
        for _ in range(_STEPS):
            target = definite + moments
            excess = matrix - target
            for _ in range(2):
                _weigh(excess, self.triangles, self.weights, 1 / self.pull)
            np.fill_diagonal(excess, -1 / self.pull)
            matrix = target + excess
            mixed = definite + _OVERSHOOT * (matrix - definite) - moments
            definite, factor = parted(mixed, 0.0)
            moments = definite - mixed
            if stop():
                break
        self.matrices = np.array([definite, moments * self.pull])
        self.moment_factor = factor

    def prove(self) -> SpinProof:
        matrix = self._less_triangles() + np.diag(self.matrices[0].diagonal())
        matrix = made_definite(matrix, np.ones(len(matrix)))
        total = float(self.weights.sum())
        sizes = 4 * total + float(np.abs(self.costs).sum())
        rounding = 2 * (len(self.weights) + 8) * UNIT * sizes
        base = sum_below(self.constant, -total, *-matrix.diagonal(), -rounding)
        proof = SpinProof(base, matrix, self.rows, self.spins)
        self.history.append(proof.bound)
        return proof

    def adjust(self, gap: float) -> float:
        """About how much higher the bound could go, from how fast it has been rising."""
        if len(self.history) < 4:
            return np.inf
        primal = self.constant + float(np.vdot(self.costs, self.matrices[1]))
        return abs(primal - self.history[-1]) + 2 * abs(self.history[-1] - self.history[-2])

    def labellings(self, random: np.random.Generator) -> list[Ints]:
        """Goemans and Williamson's rounding."""
        drawn = self.moment_factor @ random.standard_normal((self.moment_factor.shape[1], 4))
        labels = np.zeros((4, self.energy.n), np.int64)
        labels[:, self.free] = (drawn[:-1] * drawn[-1] > 0).T
        return list(labels)


def _in_spins(energy: Energy, row: Ints, size: int) -> Floats:
    """A symmetric C with s^T C s equal to the energy less its constant."""
    costs, last = np.zeros((size, size)), size - 1
    off, on = (energy.unary_costs[energy.label_start[:-1] + k] for k in (0, energy.labels - 1))
    np.add.at(costs[:, last], row, (on - off) / 2)
    (i, j), at = energy.edges.T, energy.table_start[:-1]
    down, across = (energy.labels[i] - 1) * energy.labels[j], energy.labels[j] - 1
    a, b, c, d = (energy.table_costs[at + k] / 4 for k in (0, across, down, down + across))
    np.add.at(costs, (row[i], row[j]), a - b - c + d)
    np.add.at(costs, (row[i], last), c + d - a - b)
    np.add.at(costs, (row[j], last), b + d - a - c)
    costs[last, last] += (on + off).sum() / 2 + (a + b + c + d).sum()
    symmetric: Floats = (costs + costs.T) / 2
    return symmetric


@kernel
def _mix(start: Ints, neighbours: Ints, costs: Floats, vectors: Floats, pulls: Floats) -> None:
    pull = np.empty(vectors.shape[1])
    for i in range(len(vectors)):
        pull[:] = 0.0
        for k in range(start[i], start[i + 1]):
            cost, other = costs[k], vectors[neighbours[k]]
            for d in range(len(pull)):
                pull[d] -= cost * other[d]
        square = 0.0
        for d in range(len(pull)):
            square += pull[d] * pull[d]
        pulls[i] = math.sqrt(square)
        for d in range(len(pull) if 0 < square < math.inf else 0):
            vectors[i, d] = pull[d] / pulls[i]


@kernel
def _take_one(matrix: Floats, triangle: Ints, weight: float) -> None:
    i, j, k, a, b = triangle[0], triangle[1], triangle[2], triangle[3], triangle[4]
    matrix[i, j] = matrix[j, i] = matrix[i, j] - a * weight / 2
    matrix[i, k] = matrix[k, i] = matrix[i, k] - b * weight / 2
    matrix[j, k] = matrix[k, j] = matrix[j, k] - a * b * weight / 2


@kernel
def _take(matrix: Floats, triangles: Ints, weights: Floats) -> None:
    for t in range(len(weights)):
        _take_one(matrix, triangles[t], weights[t])


@kernel
def _weigh(excess: Floats, triangles: Ints, weights: Floats, price: float) -> None:
    """Lower price * sum(weights) + |excess|^2 / 2, one weight at a time. None falls below 0."""
    for t in range(len(weights)):
        row = triangles[t]
        i, j, k, a, b = row[0], row[1], row[2], row[3], row[4]
        step = (a * excess[i, j] + b * excess[i, k] + a * b * excess[j, k] - price) / 1.5
        step = step if step > -weights[t] else -weights[t]
        weights[t] += step
        _take_one(excess, row, step)


def _violated(moments: Floats, most: int) -> Ints:
    """The worst triangles, among the worst one on each pair."""
    size = len(moments)
    found, depth = np.zeros((size * size, 5), np.int64), np.zeros(size * size)
    _worst_on_each_pair(moments, found, depth)
    worst = np.argpartition(-depth, min(most, len(depth) - 1))[:most]
    return found[worst[depth[worst] > 1.001]]


@kernel
def _worst_on_each_pair(moments: Floats, found: Ints, depth: Floats) -> None:
    size = len(moments)
    for i in range(size):
        for j in range(i + 1, size):
            for side in range(2):
                a, at, deepest, third = (
                    1 - 2 * side,
                    (j * size + i if side else i * size + j),
                    0.0,
                    0,
                )
                for k in range(j + 1, size):
                    pull = abs(moments[i, k] + a * moments[j, k])
                    if pull > deepest:
                        deepest, third = pull, k
                if third:
                    b = -1 if moments[i, third] + a * moments[j, third] > 0 else 1
                    depth[at] = deepest - a * moments[i, j]
                    found[at, 0], found[at, 1], found[at, 2] = i, j, third
                    found[at, 3], found[at, 4] = a, b
