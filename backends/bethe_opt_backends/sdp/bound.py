"""Bounds in float64 from any messages and any matrix. docs/theory/semidefinite.md proves them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners
from bethe_opt.base.rounding import UNIT
from bethe_opt_backends.sdp.definite import Symmetric, least_eigenvalue, shortfall
from bethe_opt_backends.sdp.pairs import Settled
from bethe_opt_backends.sdp.squares import above, rises, sum_below

_TRIES = 4


@dataclass(frozen=True, eq=False)
class Proof:
    """E >= hope + the slack of each label used + that of each pair + f^T matrix f.

    Here f is the features of the labels. The pairs' entries must be those that were settled.
    """

    start: Ints
    constant: float
    settled: Settled
    matrix: Symmetric
    features: Floats

    @cached_property
    def variable(self) -> Ints:
        return owners(self.start)

    @cached_property
    def reach(self) -> Floats:
        return np.maximum.reduceat(np.abs(self.features), self.start[:-1])

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        """Each variable's least term, and each label's slack."""
        kept, square = self.settled.kept, self.matrix.diagonal[self.variable] * self.features**2
        terms = kept - square - 8 * UNIT * (np.abs(kept) + np.abs(square))
        floors = np.minimum.reduceat(terms, self.start[:-1])
        return floors, terms - floors[self.variable]

    @property
    def slack(self) -> Floats:
        return self._terms[1]

    @cached_property
    def hope(self) -> float:
        """The bound, if the matrix is semidefinite."""
        return sum_below(self.constant, self.settled.floor, *self._terms[0].tolist())

    @cached_property
    def bound(self) -> float:
        return sum_below(self.hope, -shortfall(self.matrix, self.reach))

    def lifted(self, weights: Floats, doubt: float) -> "Proof":
        """With about the least multiple of the weights on the diagonal that makes it definite."""
        pairs, across, diagonal = self.matrix
        root = np.sqrt(weights)
        scaled = Symmetric(pairs, across / root[pairs].prod(axis=1), diagonal / weights)
        least, doubt = least_eigenvalue(scaled, doubt)
        diagonal = diagonal + max(doubt - least, 0.0) * weights
        return replace(self, matrix=Symmetric(pairs, across, diagonal))

    def confirmed(self, weights: Floats) -> "Proof":
        """This proof, or if its matrix has no factor, one whose diagonal is raised until it has."""
        proof, step = self, 3e-4 * float(np.mean(np.abs(self.matrix.diagonal) / weights))
        for _ in range(_TRIES):
            if proof.bound > -math.inf:
                break
            matrix = self.matrix._replace(diagonal=self.matrix.diagonal + step * weights)
            proof, step = replace(self, matrix=matrix), 10 * step
        return proof

    def label_bounds(self) -> Floats:
        """By reduced costs alone."""
        return above(self.bound, self.slack + self.settled.shared)

    def joint_label_bounds(self, spend: float) -> Floats:
        """Bounds that also count how a label drags the other variables, at a cost of up to `spend`.

        A parabola under each variable's slack joins the matrix. That is then definite, so its square
        rises with any one feature.
        """
        start, variable, features = self.start[:-1], self.variable, self.features
        n = len(start)
        slack = (self.slack + self.settled.shared / 2) * (1 - 8 * UNIT)
        extra = slack - np.minimum.reduceat(slack, start)[variable]
        vertex = np.maximum.reduceat(np.where(extra == 0, features, -np.inf), start)
        squares = (features - vertex[variable]) ** 2
        bend = np.minimum.reduceat((extra + spend / n) / (squares + 1e-20), start)
        left = slack - bend[variable] * squares * (1 + 16 * UNIT)
        floors = np.minimum.reduceat(left, start)

        # The last row and column multiply a constant 1.
        matrix = np.pad(self.matrix.dense(), (0, 1)) + np.diag(np.append(bend, bend @ vertex**2))
        matrix[:n, n] = matrix[n, :n] = -bend * vertex
        sizes = float(bend @ (self.reach + np.abs(vertex)) ** 2)
        # A constant that is added to the square and taken from the bound leaves it definite.
        matrix[n, n] += spend
        common = sum_below(*floors, -spend, -(n + 8) * UNIT * (sizes + spend))
        own = (left - floors[variable]) * (1 - 8 * UNIT)
        squares = rises(matrix, np.append(self.reach, 1.0), variable, features)
        return above(sum_below(self.hope, common), own, squares)
