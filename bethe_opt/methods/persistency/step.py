"""QPBO persistency for the continuous problem: a minimum cut on the double cover shrinks the box.

If every point of the cover beyond a corner u >= 1 - u' is strictly worse than u, then [1 - u', u]
holds every global minimiser. docs/theory/guarantee.md has the proof.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, owners
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Dual
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.solved import Solved
from bethe_opt.mesh.cells import cells_between
from bethe_opt.mesh.grid import Grid
from bethe_opt.mesh.tabulate import tabulate
from bethe_opt.methods.common.cover import Cover
from bethe_opt.methods.common.mesh_step import witness_of_dual
from bethe_opt.methods.persistency.grid import corner_grid
from bethe_opt.proof.step import Claim, Domain, Step, Witness, assumed, witness_of_cells


@dataclass(frozen=True, eq=False)
class CornerTest:
    """The mesh from a corner to the top of a domain, with a margin on every other point."""

    cover: Cover
    domain: Domain
    corner: Floats
    step: float
    """An angle that sets the mesh's scale."""
    margin: float
    stop: Stop
    threads: int = 1

    @cached_property
    def top(self) -> Floats:
        return self.cover.top(self.domain)

    @cached_property
    def grid(self) -> Grid:
        cover = self.cover.network
        return corner_grid(
            cover, self.corner, self.top, self.step, self.margin, self.stop, self.threads
        )

    @cached_property
    def energy(self) -> Energy:
        return tabulate(self.cover.network, self.grid, self.stop, threads=self.threads)


@dataclass(frozen=True, eq=False)
class PersistencyStep(Step):
    name = "persistency"
    test: CornerTest
    solved: Solved

    def verify(self, cutoff: float, stop: Stop) -> Claim:
        test, (answer, least, _, energy) = self.test, self.solved
        self._require(test.domain is self.domain and test.cover.admits(self.domain, test.corner))
        self._require(energy is test.energy)
        # The cover has twice the terms, and both the corner's energy and its rival's are rounded.
        rounding = 4 * self.domain.network.allowance()
        if answer.labels is None or answer.lower_bound - rounding <= least - test.margin:
            return Claim()
        box = test.cover.within(self.domain, test.corner, answer.labels > 0)
        return Claim(box=box, assumption=self.solved.assumption)

    def witness(self, claim: Claim, cutoff: float) -> Witness:
        """Only the variables of the cover whose tops come down are kept. No edge joins them to the
        other open ones, and their edges to closed ones need no messages."""
        dual, grid, free = self.solved.answer.dual, self.test.grid, self.domain.network.free
        if dual is None or claim.box is None:
            return assumed(claim, "a minimum cut")
        old, new = self.domain.box, claim.box
        cut: Bools = np.concatenate(((new.high < old.high)[:free], (new.low > old.low)[:free]))
        number, owner = np.cumsum(cut) - 1, owners(grid.label_start)
        cells = cells_between(number[owner[cut[owner]]], grid.points[cut[owner]])
        kept = cut[dual.pairs].all(axis=1)
        messages = dual.messages[np.repeat(kept, grid.labels[dual.pairs].sum(axis=1))]
        return {
            "rule": "persistency",
            "margin": self.test.margin,
            **witness_of_cells(cells),
            "dual": witness_of_dual(Dual(number[dual.pairs[kept]], messages)),
        }
