"""The programs on a problem's local polytope, with its cuts."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bethe_opt.base.arrays import Bools, Floats, Ints, best_states, owners, starts
from bethe_opt.energy.polytope import Equations
from bethe_opt_backends.natives.problem import Cuts, Problem


class Rows(NamedTuple):
    matrix: sparse.csr_array
    low: Floats
    high: Floats


class Program(NamedTuple):
    """Minimise the costs over columns between 0 and `upper`."""

    costs: Floats
    upper: Floats
    whole: Bools
    rows: Rows


class Polytope(Equations):
    """The columns of the larger factors follow those of the labels and the entries."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.label_start, problem.edges, problem.table_start)
        self.problem = problem
        self.pairwise = self.labels + len(problem.table_costs)
        larger, self._larger_rows = _of_factors(problem, self.pairwise)
        self.costs = np.concatenate((problem.unary_costs, problem.table_costs, larger))

    def relaxation(self) -> Program:
        matrix = self.matrix()
        sums = (np.arange(matrix.shape[0]) < self.n).astype(np.float64)
        matrix = _widened(matrix, len(self.costs))
        rows = stacked(Rows(matrix, sums, sums), self._larger_rows)
        rows = stacked(rows, self.rows_of(self.problem.cuts))
        allowed = self.costs < math.inf
        costs = np.where(allowed, self.costs, 0.0)
        return Program(costs, allowed.astype(np.float64), np.zeros(len(costs), np.bool_), rows)

    def integer_program(self) -> Program:
        costs, upper, whole, rows = self.relaxation()
        if not self.problem.ordered:
            whole[: self.labels] = True
            return Program(costs, upper, whole, rows)
        # Branching on "label >= k" splits a range, where "label = k" chips at it.
        least = np.setdiff1d(np.arange(self.labels), self.problem.label_start)
        span_start = starts(self.problem.label_start[self.variable[least] + 1] - least)
        row, count = owners(span_start), len(least)
        column = np.arange(len(row)) - span_start[row] + least[row]
        sums = sparse.csr_array((np.ones(len(row)), (row, column)), shape=(count, len(costs)))
        steps = sparse.csr_array(sparse.hstack((sums, -sparse.eye_array(count))))
        rows = rows._replace(matrix=_widened(rows.matrix, len(costs) + count))
        zeros = np.zeros(count)
        return Program(
            np.append(costs, zeros),
            np.append(upper, zeros + 1),
            np.append(whole, zeros == 0),
            stacked(rows, Rows(steps, zeros, zeros)),
        )

    def rows_of(self, cuts: Cuts) -> Rows:
        shape = len(cuts.floors), len(self.costs)
        matrix = sparse.csr_array((1.0 * cuts.weight, (cuts.row, self.labels + cuts.entry)), shape)
        return Rows(matrix, cuts.floors.astype(np.float64), np.full(shape[0], math.inf))

    def rounded(self, values: Floats) -> Ints:
        """The label of each variable that has the largest share."""
        return best_states(values[: self.labels], self.problem.label_start)


def _of_factors(problem: Problem, first: int) -> tuple[list[float], Rows]:
    """A column for each listed tuple that is not forbidden, from number `first` on.

    In a table, the tuples with a label sum to that label's column. A clause is one row: some label
    of its tuple is not chosen, or else the tuple is paid for.
    """
    start = problem.label_start.tolist()
    costs: list[float] = []
    cells: list[tuple[int, int, int]] = []
    ends: list[tuple[float, float]] = []
    for scope, table, default in problem.factors():
        row_of = {}
        for i in scope if default else ():
            for label in range(start[i], start[i + 1]):
                row_of[label] = len(ends)
                cells.append((len(ends), label, -1))
                ends.append((0, 0))
        for key, cost in table.items():
            labels = [start[i] + k for i, k in zip(scope, key, strict=True)]
            rows = [row_of[label] for label in labels] if default else [len(ends)]
            if not default:
                cells += [(len(ends), label, -1) for label in labels]
                ends.append((1 - len(scope), math.inf))
            if cost < math.inf:
                cells += [(row, first + len(costs), 1) for row in rows]
                costs.append(cost)
    row, column, weight = np.array(cells, np.int64).reshape(-1, 3).T
    matrix = sparse.csr_array((1.0 * weight, (row, column)), (len(ends), first + len(costs)))
    return costs, Rows(matrix, *np.array(ends, np.float64).reshape(-1, 2).T)


def _widened(matrix: sparse.csr_array, columns: int) -> sparse.csr_array:
    arrays = matrix.data, matrix.indices, matrix.indptr
    return sparse.csr_array(arrays, shape=(matrix.shape[0], columns))


def stacked(above: Rows, below: Rows) -> Rows:
    if not len(below.low):
        return above
    matrix = sparse.csr_array(sparse.vstack((above.matrix, below.matrix)))
    return Rows(matrix, np.append(above.low, below.low), np.append(above.high, below.high))
