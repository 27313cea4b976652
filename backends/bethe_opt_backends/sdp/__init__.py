"""The `sdp` backend: the LP relaxation with a semidefinite constraint on the labels' positions."""

import numpy as np

from bethe_opt.base.blas import one_blas_thread
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Answer, Backend, Start
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt_backends.sdp.definite import envelope_of
from bethe_opt_backends.sdp.layout import padded
from bethe_opt_backends.sdp.relaxation import Relaxation
from bethe_opt_backends.sdp.run import Run
from bethe_opt_backends.sdp.triangles import Triangles

_MOST_SPINS = 1000
"""A step with triangles cannot be stopped, and takes about a second at this size."""
_LARGEST_ENVELOPE = 2e11
"""Nor can a factorisation. This is the sum of its rows' squared lengths, in a poor order."""


class Sdp(Backend):
    """With `triangles=false`, an energy with two labels gets the same relaxation as any other."""

    accepts = "finite energies whose graph can be factorised in seconds"
    proves = "a lower bound and label bounds; the optimum where its relaxation is tight"
    licence = "part of bethe-opt"

    def __init__(self, *, triangles: bool = True, seed: int = 0, threads: int = 1) -> None:
        super().__init__(seed=seed, threads=threads)
        if not isinstance(triangles, bool):
            raise TypeError(f"triangles must be true or false, not {triangles!r}")
        self.triangles = triangles

    def refusal(self, shape: Shape) -> str | None:
        n = len(shape.labels)
        if n**3 > _LARGEST_ENVELOPE < np.square(envelope_of(n, shape.edges)).sum():
            return f"a matrix on this graph of {n:,} variables would take too long to factorise"
        return None if shape.finite else "it takes no forbidden labels or pairs"

    def memory(self, shape: Shape) -> float:
        """For a merged table and two in float32, for messages and moments, and for factors."""
        widths = padded(shape.labels)[shape.edges].astype(np.float64)
        tables = 16 * widths.prod(axis=1).sum() + 8 * float(shape.labels.max(initial=0)) ** 2
        labels = widths.sum() + shape.labels.sum(dtype=np.float64)
        n = len(shape.labels)
        factors = 300 * (n + 1) ** 2 if n <= _MOST_SPINS else 20 * envelope_of(n, shape.edges).sum()
        return float(tables + 160 * labels + 4000 * n + factors)

    def solve(
        self, energy: Energy, *, gap: float, stop: Stop, start: Start | None = None
    ) -> Answer:
        start = start or Start()
        if energy.n == 0:
            return Answer("optimal", np.empty(0, np.int64), energy.constant, np.empty(0))
        # Only the general relaxation has a Dual.
        cuts = self.triangles and energy.labels.max() <= 2 and not start.wants_dual
        cuts = cuts and energy.n <= _MOST_SPINS
        # Arithmetic that overflows leaves a bound of -inf, which is true.
        with one_blas_thread, np.errstate(all="ignore"):
            run = Run(energy, gap, stop, start, self.seed)
            return run.answer(Triangles(energy, start, stop) if cuts else Relaxation(energy, start))
