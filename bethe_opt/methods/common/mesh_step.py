"""The mesh bound: what a backend's bounds on a mesh's energy L prove about F.

Every point of the cells has a random labelling, on the ends of its own cells, whose mean L is at
most F. So a bound on L is one on F, and a cell is dead if the bounds of both its ends pass the
cutoff. docs/theory/guarantee.md proves it, and docs/theory/published-method.md a sufficient mesh.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, owners
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Dual
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.solved import Solved
from bethe_opt.mesh.cells import NO_CELLS, Cells, covers, hull
from bethe_opt.mesh.chord import cell_gaps, chord_grid
from bethe_opt.mesh.grid import Grid, Mesh
from bethe_opt.mesh.tabulate import tabulate
from bethe_opt.mesh.tangent import tangent_mesh, touching_cavities
from bethe_opt.proof.step import Claim, Domain, Step, Unsound, Witness, assumed, witness_of_cells


@dataclass(frozen=True, eq=False)
class Relaxation:
    """An energy that is at most F + `charge` on a domain. Only a `*_relaxation` may make one."""

    domain: Domain
    kind: Literal["chord", "tangent", "ladder", "sufficient"]
    grid: Grid
    energy: Energy
    charge: float
    cells: Cells
    ends: Ints
    """For each cell, the labels that its points may round to."""
    gaps: Floats | None = None
    planes: Callable[[], Witness] = dict
    """Where its planes touch, for a certificate."""


def chord_relaxation(domain: Domain, cells: Cells, stop: Stop) -> Relaxation:
    # The gaps hold while every other variable is inside the box.
    network, cells = domain.network, covering(domain, cells.within(domain.box))
    gaps = cell_gaps(network, domain.box, cells, stop)
    grid, ends = chord_grid(network.free, cells, gaps)
    energy = tabulate(network, grid, stop)
    return Relaxation(domain, "chord", grid, energy, network.allowance(), cells, ends, gaps)


def tangent_relaxation(domain: Domain, cells: Cells, centre: Floats, stop: Stop) -> Relaxation:
    network, cells = domain.network, covering(domain, cells)
    grid, ends, energy = tangent_mesh(network, domain.box, cells, centre, stop)

    def planes() -> Witness:
        return {"cavities": touching_cavities(network, domain.box, cells, centre)}

    charge = network.allowance()
    return Relaxation(domain, "tangent", grid, energy, charge, cells, ends, planes=planes)


def sufficient_relaxation(domain: Domain, mesh: Mesh, eps: float, stop: Stop) -> Relaxation:
    """Weller and Jebara's: one mesh whose best point is within eps. Its points are rounded too."""
    network = domain.network
    grid = mesh.lay(network, domain.box, eps)
    charge = grid.slack + 2 * network.allowance() + float(network.field_error.sum())
    reaches = Cells(owners(grid.label_start), grid.reach_low, grid.reach_high)
    ends = np.arange(len(grid.points))[:, None]
    energy = tabulate(network, grid, stop)
    return Relaxation(domain, "sufficient", grid, energy, charge, reaches, ends)


def covering(domain: Domain, cells: Cells) -> Cells:
    free, (low, high) = domain.network.free, domain.box
    if not covers(cells, domain.holes or NO_CELLS, low[:free], high[:free]):
        raise Unsound("a mesh leaves out some of its domain")
    return cells


@dataclass(frozen=True, eq=False)
class MeshStep(Step):
    name = "mesh"
    relaxation: Relaxation
    solved: Solved

    @property
    def bound(self) -> float:
        return self.solved.answer.lower_bound - self.relaxation.charge

    @cached_property
    def cell_bounds(self) -> Floats | None:
        """For each cell, a bound on F where its variable lies in it."""
        labels, relaxation = self.solved.answer.label_bounds, self.relaxation
        return None if labels is None else labels[relaxation.ends].min(axis=1) - relaxation.charge

    def verify(self, cutoff: float, stop: Stop) -> Claim:
        self._require(self.relaxation.domain is self.domain)
        self._require(self.solved.energy is self.relaxation.energy)
        if self.cell_bounds is None:
            return Claim(self.bound, assumption=self.solved.assumption)
        alive = self.relaxation.cells.select(self.cell_bounds <= cutoff)
        box = hull(self.domain.box, alive, self.domain.network.free)
        holes = None if self.relaxation.kind == "sufficient" else alive.holes()
        return Claim(self.bound, box, holes, assumption=self.solved.assumption)

    def witness(self, claim: Claim, cutoff: float) -> Witness:
        relaxation, dual = self.relaxation, self.solved.answer.dual
        if dual is None or relaxation.kind == "sufficient":
            return assumed(claim, "the error bound of a published mesh")
        fields = {"rule": f"{relaxation.kind}_mesh", **witness_of_cells(relaxation.cells)}
        by_label = self.cell_bounds is not None and dual.probes is None
        fields |= {"dual": witness_of_dual(dual), "by_label": by_label, **relaxation.planes()}
        if self.cell_bounds is not None:
            fields["dead"] = np.flatnonzero(self.cell_bounds > cutoff)
        if dual.probes is not None:
            fields["probes"] = dual.probes._asdict()
        return fields


def witness_of_dual(dual: Dual) -> Witness:
    return {
        **dict(zip(("features", "across", "diagonal"), dual.square or (), strict=False)),
        "pairs": np.asarray(dual.pairs, np.int64),
        "messages": np.asarray(dual.messages),
        "triangles": np.empty((0, 3), np.int64) if dual.triangles is None else dual.triangles,
        "transfers": np.empty(0) if dual.transfers is None else dual.transfers,
    }
