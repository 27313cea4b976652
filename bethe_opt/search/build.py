"""The energy of one sufficient mesh over a whole model, or just its size."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.arrays import Floats
from bethe_opt.base.checks import positive
from bethe_opt.base.errors import InputError
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Backend
from bethe_opt.energy.energy import Energy, Shape
from bethe_opt.energy.registry import require
from bethe_opt.mesh.catalogue import mesh_named
from bethe_opt.mesh.grid import Grid
from bethe_opt.mesh.tabulate import shape_of, tabulate
from bethe_opt.methods.common.plan import make_plan
from bethe_opt.methods.common.solver import TooLarge, bytes_to_solve
from bethe_opt.methods.interval_bp.first_box import first_step
from bethe_opt.model.box import Box, first_box
from bethe_opt.model.free_energy import conversion_allowance, probabilities
from bethe_opt.model.model import Model, require_model
from bethe_opt.proof.step import Domain


@dataclass(frozen=True, eq=False)
class MeshEnergy:
    """log Z_B <= slack - min energy. The best labelling's marginals are within eps of the best F."""

    energy: Energy
    slack: float
    _grid: Grid = field(repr=False)

    def marginals(self, labels: ArrayLike) -> Floats:
        """The q that a labelling stands for."""
        self.energy.evaluate(labels)  # It refuses anything that is not a labelling.
        return probabilities(self._grid.at(np.asarray(labels, np.int64)))[:, 1].copy()


@dataclass(frozen=True)
class MeshSize:
    """How large a sufficient mesh would be, found without building it."""

    mesh: str
    eps: float
    mesh_points: float
    """N, as an int where it fits one."""
    table_entries: float
    backend: str
    memory_bytes: float
    """What building and solving it with that backend would take."""


def build_energy(
    model: Model,
    *,
    mesh: str = "chord",
    eps: float = 1e-3,
    bounds: str = "mk",
    memory_limit: float | None = None,
) -> MeshEnergy:
    """Lay a mesh that is sufficient for eps over the first box, with no presolve or refinement."""
    stop = Stop(None, memory_limit)
    box, sizes, shape = _planned(model, mesh, eps, bounds)
    needed = bytes_to_solve(shape, None)
    if needed > stop.memory_limit:
        too_large = TooLarge(float(sizes.sum()), needed, stop.memory_limit)
        raise InputError(f"{too_large}; raise eps or the memory limit")
    network = model._network
    grid = mesh_named(mesh).lay(network, box, float(eps))
    rounding = 2 * network.allowance() + conversion_allowance(model)
    return MeshEnergy(tabulate(network, grid, stop, -model.constant), grid.slack + rounding, grid)


def mesh_size(
    model: Model,
    *,
    mesh: str = "chord",
    eps: float = 1e-3,
    bounds: str = "mk",
    backend: str | Backend = "auto",
) -> MeshSize:
    """The size of `build_energy`'s mesh, found without laying it."""
    _, sizes, shape = _planned(model, mesh, eps, bounds)
    name, solver = make_plan(backend=backend, mesh=mesh).backend_for(shape)
    require(solver, Shape(np.ones_like(shape.labels), shape.edges, shape.submodular))
    points = float(sizes.sum())
    entries = float(sizes[shape.edges[:, 0]] @ sizes[shape.edges[:, 1]])
    needed = bytes_to_solve(shape, solver) if entries + points < 1e16 else 8 * (entries + points)
    return MeshSize(
        mesh, float(eps), int(points) if points < 2**53 else points, entries, name, needed
    )


def _planned(model: Model, mesh: str, eps: float, bounds: str) -> tuple[Box, Floats, Shape]:
    require_model(model)
    plan = make_plan(mesh=mesh, bounds=bounds)
    if model.has_zeros:
        raise InputError("a model with zeros in its tables has no single mesh; solve brackets it")
    box = first_box(model._network)
    if step := first_step(plan, Domain(model._network, box)):
        box = step.verify(np.inf, Stop()).box or box
    sizes = mesh_named(mesh).sizes(model._network, box, positive("eps", eps))
    return box, sizes, shape_of(model._network, np.minimum(sizes, 1e18).astype(np.int64))
