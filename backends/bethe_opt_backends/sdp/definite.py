"""Sparse symmetric matrices: how far one is from semidefinite, by an estimate and by a proof."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.rounding import UNIT
from bethe_opt.base.work import charge

_DENSE = 150
"""With no more rows, all the eigenvalues cost less than Lanczos' method."""
_BLAS = 50
"""How much faster a dense product is than a sparse one, for each multiplication."""


class Symmetric(NamedTuple):
    pairs: Ints
    across: Floats
    """The entry of each pair. Other entries off the diagonal are 0."""
    diagonal: Floats

    def times(self, vector: Floats) -> Floats:
        others = self.across[:, None] * vector[self.pairs[:, ::-1]]
        return self.diagonal * vector + np.bincount(self.pairs.ravel(), others.ravel(), len(vector))

    def dense(self) -> Floats:
        matrix, (i, j) = np.diag(self.diagonal), self.pairs.T
        matrix[i, j] = matrix[j, i] = self.across
        return matrix

    def compressed(self) -> "sparse.csc_array[np.float64]":
        (i, j), every = self.pairs.T, np.arange(len(self.diagonal))
        places = np.concatenate((i, j, every)), np.concatenate((j, i, every))
        entries = np.concatenate((self.across, self.across, self.diagonal))
        return sparse.csc_array((entries, places), (len(every), len(every)))


def least_eigenvalue(matrix: Symmetric, doubt: float) -> tuple[float, float]:
    """An estimate, and about how much too high it may be."""
    n, sizes = len(matrix.diagonal), Symmetric(matrix.pairs, *map(np.abs, matrix[1:]))
    norm = float(sizes.times(np.ones(n)).max()) + 1e-100
    if not norm < math.inf:
        raise np.linalg.LinAlgError
    if n <= _DENSE:
        return float(np.linalg.eigvalsh(matrix.dense())[0]), 50 * n * UNIT * norm
    # ARPACK's tolerance is relative to the eigenvalue, which the shift takes to about -typical.
    typical = float(sizes.diagonal.mean()) + 1e-6 * norm
    tolerance = min(max(doubt / typical, 1e-6), 1e-2)
    shifted = matrix._replace(diagonal=matrix.diagonal - typical).compressed()
    start = np.random.default_rng(0).standard_normal(n)

    def times(vector: Floats) -> Floats:
        charge(shifted.nnz + 20 * n)  # ARPACK's own step is most of this
        return np.asarray(shifted @ vector)

    operator = linalg.LinearOperator((n, n), times, dtype=np.float64)
    try:
        values = linalg.eigsh(operator, 1, which="SA", v0=start, tol=tolerance, maxiter=300)[0]
    except linalg.ArpackError:
        return -norm, norm
    return float(values[0]) + typical, tolerance * typical


def shortfall(matrix: Symmetric, reach: Floats) -> float:
    """At least -f^T matrix f wherever |f| <= reach. It is infinite if a pivot is not positive.

    The matrix is L L^T plus a remainder that is measured, so nothing rests on SuperLU being right.
    """
    whole, n = matrix.compressed(), len(reach)
    try:
        lu = linalg.splu(whole, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:  # It is singular.
        return math.inf
    pivots, order = lu.U.diagonal(), np.argsort(lu.perm_c)
    if not pivots.min() > 0:
        return math.inf
    factor = sparse.csc_array(lu.L @ sparse.diags_array(np.sqrt(pivots)))
    charge(float(np.square(np.diff(factor.indptr), dtype=float).sum()) / 2 + 100 * factor.nnz)
    whole, reach = whole[order][:, order], reach[order]
    sizes = np.square(reach @ abs(factor)).sum() + reach @ abs(whole) @ reach

    # The last columns are nearly full, and are multiplied as a dense block.
    sparse_work = np.cumsum(np.append(0.0, np.diff(factor.indptr) ** 2.0))[:n]
    k = int(np.argmin(_BLAS * sparse_work + (n - np.arange(n)) ** 3.0))
    head, tail = factor[:, :k], factor[k:, k:].toarray()
    left = whole - head @ head.T
    corner = left[k:, k:].toarray() - tail @ tail.T
    remainder = reach[k:] @ np.abs(corner) @ reach[k:] + reach[:k] @ abs(left[:k]) @ reach
    remainder += reach[k:] @ abs(left[k:, :k]) @ reach[:k]
    error = float(1.01 * remainder + (n + 8) * UNIT * sizes + 1e-300)
    return error if error < math.inf else math.inf


def envelope_of(n: int, edges: Ints) -> Floats:
    """The length of each row of a factor in reverse Cuthill-McKee order. The order of minimum
    degree, which `shortfall` uses, fills far less as a rule."""
    graph = sparse.csr_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), (n, n))
    ends = np.argsort(csgraph.reverse_cuthill_mckee(graph))[edges]
    lengths = np.ones(n)
    np.maximum.at(lengths, ends.max(axis=1), 1.0 + np.ptp(ends, axis=1))
    return lengths
