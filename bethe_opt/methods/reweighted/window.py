"""A window of an attractive network, with all round it at one end of the box, bounds its variables.

Hold the rest at the top, and take any point v of the window. By submodularity the larger of v and a
global minimiser is then no worse than v, so it lies in the window's tree-reweighted box. The same goes
for the bottom. Only the window's own gap counts. docs/theory/large-models.md has the proof.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.stop import Stop
from bethe_opt.certificate.recorder import LEEWAY
from bethe_opt.methods.reweighted.forests import ForestStep
from bethe_opt.model.bethe import value
from bethe_opt.model.box import Box
from bethe_opt.proof.fixing import subnetwork
from bethe_opt.proof.step import Claim, Domain, Step, Witness


@dataclass(frozen=True, eq=False)
class Window:
    whole: Domain
    members: Ints
    """Distinct free variables."""
    point: Floats
    """The members' log-odds at v."""
    lowers_top: bool
    """Whether the rest is held at the top of the box, and the members' upper ends are in question."""

    @cached_property
    def domain(self) -> Domain:
        """The members between v and that end of the box, with their other neighbours fixed at it."""
        end = self.whole.box.high if self.lowers_top else self.whole.box.low
        network, own = subnetwork(self.whole.network, self.members, end)
        v = network.with_fixed(self.point)
        return Domain(network, Box(v, end[own]) if self.lowers_top else Box(end[own], v))

    @cached_property
    def cutoff(self) -> float:
        """Rounding in a field moves the difference between two values of F by no more than itself.
        The leeway lets the checker, which rounds differently, rule out the same points."""
        network = self.domain.network
        rounding = LEEWAY * network.allowance() + float(network.field_error.sum())
        return value(network, network.with_fixed(self.point)) + rounding


@dataclass(frozen=True, eq=False)
class WindowStep(Step):
    name = "window"
    window: Window
    forests: ForestStep

    def verify(self, cutoff: float, stop: Stop) -> Claim:
        window, members, network = self.window, self.window.members, self.domain.network
        self._require(window.whole is self.domain and (network.weights >= 0).all())
        self._require(len(np.unique(members)) == len(members) and members.max() < network.free)
        self._require(members.min() >= 0 and not window.domain.box.is_empty)
        self._require(self.forests.domain is window.domain)
        inner = self.forests.verify(window.cutoff, stop)
        if inner.box is None:
            return Claim()
        low, high = self.domain.box.low.copy(), self.domain.box.high.copy()
        if window.lowers_top:
            high[members] = np.minimum(high[members], inner.box.high[: len(members)])
        else:
            low[members] = np.maximum(low[members], inner.box.low[: len(members)])
        return Claim(box=Box(low, high))

    def witness(self, claim: Claim, cutoff: float) -> Witness:
        window, box = self.window, np.array(self.window.domain.box)
        assert claim.box
        end, free = int(window.lowers_top), len(window.members)
        box[end, :free] = claim.box[end][window.members]
        # The format has the pins in ascending order, and `subnetwork` has them as it meets them.
        _, own = subnetwork(self.domain.network, window.members, claim.box[end])
        box[:, free:] = box[:, free + np.argsort(own[free:])]
        forests = self.forests.witness(claim, window.cutoff) | {"box": box}
        fields = {"members": window.members, "point": window.point, "lowers_top": window.lowers_top}
        return {"rule": "window", "forests": forests, **fields}
