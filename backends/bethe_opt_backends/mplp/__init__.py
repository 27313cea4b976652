"""The `mplp` backend: dual ascent on the LP relaxation, tightened by the cycles that help."""

from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Answer, Backend, Start
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt_backends.mplp.run import Run, bytes_needed


class Mplp(Backend):
    proves = "a lower bound and label bounds; the optimum where its relaxation is tight"
    licence = "part of bethe-opt"

    def memory(self, shape: Shape) -> float:
        """Without triangles: they are added only as far as the memory limit allows."""
        return bytes_needed(shape.labels, shape.edges)

    def solve(
        self, energy: Energy, *, gap: float, stop: Stop, start: Start | None = None
    ) -> Answer:
        return Run(energy, gap, stop, start or Start(), self.seed).answer()
