"""The only writers of the two ends: the best point so far, and regions with their bounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.factors.bound import Bound, ball, chances, upper_bound
from bethe_opt.factors.boxes import Box, confine, halved, led_by, narrow
from bethe_opt.factors.core import Core, Point
from bethe_opt.factors.mesh import Mesh, mesh_bound
from bethe_opt.factors.messages import Messages, leaning, point_of
from bethe_opt.factors.point import attained, estimate, mend, shows_no_point, total_of
from bethe_opt.factors.polytope import over_one_denominator, vertex
from bethe_opt.factors.ratios import Ratios, compare, no_ratios
from bethe_opt.factors.relaxation import Relaxation

_ENTRY_SECONDS = 7e-7
"""About what mending takes, which cannot be stopped."""

Step = dict[str, Any]
"""As docs/reference/certificate-format.md has it."""


class Incumbent:
    def __init__(self, core: Core, stop: Stop) -> None:
        self.lower = -math.inf
        self.whole: Point | None = None
        """The masses that attain `lower`."""
        self.prices: Floats | None = None
        """Those that show that there is no point."""
        self.messages = leaning(core, core.unary)
        self.is_converged = False
        self._core, self._stop, self._tried = core, stop, set[float]()

    @property
    def point(self) -> Point | None:
        whole = self.whole
        return whole and Point(*(masses / total_of(self._core, whole) for masses in whole))

    def offer(self, messages: Messages, is_converged: bool = False) -> None:
        if _ENTRY_SECONDS * len(self._core.logs) > self._stop.remaining + 0.5:
            return
        charge(50 * len(self._core.logs))
        point = point_of(self._core, messages)
        value = round(estimate(self._core, point), 9)
        if value > self.lower + 1e-8 and value not in self._tried:
            self._tried.add(value)
            if self.offer_point(point):
                self.messages, self.is_converged = messages.copy(), False
        self.is_converged |= is_converged and value > self.lower - 1e-6

    def offer_point(self, point: Point) -> bool:
        return self._offer_whole(mend(self._core, point))

    def offer_vertex(self, seconds: float, seed: int = 0) -> None:
        found = vertex(self._core, seconds, seed)
        if isinstance(found, Point):
            if not self.offer_point(found) and (whole := over_one_denominator(found)):
                self._offer_whole(whole)
        elif found is not None and shows_no_point(self._core, found):
            self.prices = found

    def _offer_whole(self, whole: Point) -> bool:
        if is_better := (value := attained(self._core, whole)) > self.lower:
            self.lower, self.whole = value, whole
        return is_better


@dataclass(eq=False)
class Region:
    """If the softened model's optimum is in the box, its value is at most `bound`."""

    core: Core
    box: Box
    steps: list[Step] | None
    """The proof, if it is recorded."""
    bound: float = math.inf
    peeled: float = -math.inf
    """The same for the slices that have been cut off the box."""
    ratios: Ratios | None = None
    _ends: Floats | None = None
    _witness: Step = field(default_factory=dict)

    @property
    def ends(self) -> Floats:
        """(2, states): an interval on each marginal."""
        if self._ends is None:
            self._ends = chances(self.core, self.box.belief)
            if self.ratios:
                high = np.minimum(self._ends[1], self.ratios.limits[1])
                low = np.maximum(self._ends[0], self.ratios.limits[0])
                self._ends = np.array([np.minimum(low, high * (1 - ROUNDING)), high])
        return self._ends

    def narrow(self, tolerance: float, most_work: float) -> None:
        is_open, updates = narrow(self.core, self.box, tolerance, most_work)
        self._ends = None
        self._record({"rule": "interval_bp", "updates": updates.astype(np.int32)})
        if not is_open:
            self.bound = -math.inf

    def compare(self, variables: Ints, stop: Stop) -> None:
        self.ratios, self._ends = self.ratios or no_ratios(self.core), None
        self._record({"rule": "ratios", "variables": variables})
        if not compare(self.core, self.box, self.ratios, variables, stop):
            self.bound = -math.inf

    def drop_balls(self) -> None:
        if np.isfinite(self.box.radius).any():
            self.box.radius[:] = np.inf
            self._record({"rule": "no_balls"})

    def relax(self, relaxation: Relaxation, messages: Messages) -> float:
        """Gives the bound from these, even if it is not the best."""
        bound, witness = self._bound(relaxation, messages)
        self._lower(bound.value, witness)
        return bound.value

    def relax_by_cells(self, mesh: Mesh) -> float:
        value = mesh_bound(self.core, self.ends, mesh)
        self._lower(value, {"rule": "mesh"} | mesh._replace(cavity=mesh.cavity.copy())._asdict())
        return value

    def confine(self, i: int, relaxation: Relaxation, messages: Messages, lower: float) -> None:
        """`lower` is a value that the core attains."""
        bound, witness = self._bound(relaxation, messages)
        if bound.counts[i] < -0.5 and bound.value >= lower:
            centre, radius = ball(self.core, bound, i, lower)
            if radius < self.box.radius[i]:
                confine(self.core, self.box, i, centre, radius)
                self._ends = None
                self._record(witness | {"rule": "ball", "variable": i})

    def split_by_leader(self, i: int) -> list["Region"]:
        """One part for each state that may have the greatest marginal."""
        start = self.core.layout.state_start
        low, high = self.box.belief[:, start[i] : start[i + 1]]
        states = np.flatnonzero(high >= low.max()).tolist()
        boxes = [led_by(self.core, self.box, i, state) for state in states]
        return self._parts(boxes, {"rule": "leader", "variable": i, "states": np.array(states)})

    def split_at(self, i: int, state: int, cut: float) -> list["Region"]:
        boxes = [halved(self.core, self.box, i, state, cut, side) for side in (0, 1)]
        return self._parts(boxes, {"rule": "cut", "variable": i, "state": state, "cut": cut})

    def peel(
        self, i: int, state: int, cut: float, side: int, closes: Callable[["Region"], bool]
    ) -> bool:
        """If one side of the cut can be closed, the other is all that stays in the box."""
        trial = replace(self, steps=None if self.steps is None else [])
        parts = trial.split_at(i, state, cut)
        if not closes(parts[side]):
            return False
        self._record(*trial.steps or [{}])
        rest, self.peeled = parts[1 - side], max(self.peeled, parts[side].bound)
        self.box, self.steps, self._ends = rest.box, rest.steps, None
        return True

    def _parts(self, boxes: list[Box], step: Step) -> list["Region"]:
        parts = [
            Region(self.core, box, None if self.steps is None else [], self.bound) for box in boxes
        ]
        for part in parts:
            part.ratios = self.ratios and self.ratios.copy()
        self._record(step | {"parts": [part.steps for part in parts]})
        return parts

    def _bound(self, relaxation: Relaxation, messages: Messages) -> tuple[Bound, Step]:
        witness = {
            "cavity": np.minimum(messages.cavity, 0.0),
            "appearance": relaxation.terms.appearance,
            "shares": relaxation.shares,
        }
        return upper_bound(self.core, self.ends, **witness), {"rule": "bound", **witness}

    def _lower(self, value: float, witness: Step) -> None:
        if value < self.bound:
            if self.steps is not None:
                self.steps[:] = [step for step in self.steps if step is not self._witness]
            self.bound, self._witness = value, witness
            self._record(witness)

    def _record(self, step: Step) -> None:
        if self.steps is not None:
            self.steps.append(step)
