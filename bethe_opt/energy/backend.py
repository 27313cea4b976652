"""The interface between the search and a discrete solver."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.stop import Stop
from bethe_opt.energy.accounts import Programs
from bethe_opt.energy.energy import Energy, Shape

AnswerStatus = Literal["optimal", "feasible", "infeasible", "unknown"]


class Persistent(NamedTuple):
    """Some labelling with low <= labels <= high is within `error` of the least energy."""

    low: Ints
    high: Ints
    error: float = 0.0


class Probes(NamedTuple):
    """Each probe changes a few of a dual's messages, to bound some labels of one variable. It may
    ignore the labels of the probes before it."""

    labels: Ints
    """Rows of the first and the last of those labels, packed as `Energy.unary_costs`."""
    counts: Ints
    """How many changes each probe has."""
    places: Ints
    amounts: Floats
    """Each is added to the message at its place, and to those for that variable's higher labels."""


@dataclass(frozen=True, eq=False)
class Dual:
    """The evidence for a lower bound: costs moved between terms, so that the terms still sum to
    the energy and their minima sum to the bound. Any finite numbers prove some bound.

        variable i:    its costs - the messages that it sends
        pair (i, j):   the tables of its edges, if any + the two messages - its transfers
        triangle:      the transfers from its three pairs
    """

    pairs: Ints
    """Distinct rows (i, j) with i < j, in any order: the ends of every edge, and any others."""
    messages: NDArray[np.floating]
    """For each pair in turn, a number for each label of i, and then for each label of j."""
    triangles: Ints | None = None
    """Rows (i, j, k) with i < j < k, whose three sides are among the pairs."""
    transfers: NDArray[np.floating] | None = None
    """For each triangle in turn, its tables for ij, ik and jk, each row by row."""
    square: tuple[Floats, Floats, Floats] | None = None
    """A feature for each label, and a semidefinite matrix S: its entry for each pair, and its
    diagonal. With f the features of a labelling, f^T S f is taken out of the energy first."""
    probes: Probes | None = None


@dataclass(frozen=True, eq=False)
class Answer:
    """What a backend found and proved. Every bound has the backend's own rounding charged to it."""

    status: AnswerStatus
    """`optimal`: the labelling is within the gap of the least energy, or as near as the backend's
    precision can show. `feasible`: a labelling, no more. `infeasible`: all labellings are
    forbidden. `unknown`: none was found."""
    labels: Ints | None = None
    lower_bound: float = -math.inf
    """No labelling has less energy."""
    label_bounds: Floats | None = None
    """Packed as `Energy.unary_costs`: no labelling that uses the label has less energy."""
    persistent: Persistent | None = None
    state: object = None
    """Whatever would speed up a call on a similar energy. It comes back, unread, in a Start."""
    dual: Dual | None = None
    """What lets a certificate prove the bound again, and so do without the backend's word."""
    programs: Programs | None = None
    """For a backend that runs several programs, what each did. Its own solver comes first."""


@dataclass(frozen=True, eq=False)
class Start:
    """Hints for one call. A backend may ignore them all, and its bounds must hold whatever they are."""

    labels: Ints | None = None
    """A good labelling."""
    state: object = None
    """An earlier Answer's state, for an energy with the same variables and edges. Other calls may
    share it, so do not change it."""
    old_labels: Ints | None = None
    """With `state`, packed as `Energy.unary_costs`: the label of the same variable in the earlier
    energy that each label is most like."""
    cutoff: float = math.inf
    """Energies above this are of no interest: the call may end once its bound is within the gap of
    the cutoff, and no bound need be raised beyond it."""
    effort: float = math.inf
    """About how many table entries an iterative backend should visit before it answers. Work is
    counted in place of seconds so that runs repeat."""
    wants_dual: bool = False
    """Whether a certificate is being written, so that `Answer.dual` is worth its cost."""
    wants_label_bounds: bool = False
    """Whether to spend the effort on ruling out labels above the cutoff, if that is extra work."""


class Backend(ABC):
    """A discrete solver. Options are keyword arguments of the constructor; calls share no state."""

    accepts: ClassVar[str] = "any energy"
    proves: ClassVar[str] = "nothing"
    licence: ClassVar[str] = "not stated"
    requires: ClassVar[tuple[str, ...]] = ()
    """Modules that `solve` imports. The registry checks for them, and loads them off the clock."""
    extra: ClassVar[str | None] = None
    """The extra of bethe-opt that installs them."""

    def __init__(self, *, seed: int = 0, threads: int = 1) -> None:
        self.seed = seed
        self.threads = threads

    def refusal(self, shape: Shape) -> str | None:
        """Why this backend cannot take such an energy, or None if it can."""
        return None

    def memory(self, shape: Shape) -> float:
        """The bytes that `solve` would allocate, beside the energy itself."""
        return shape.bytes

    @abstractmethod
    def solve(
        self, energy: Energy, *, gap: float, stop: Stop, start: Start | None = None
    ) -> Answer:
        """Minimise until a labelling is within `gap` of the bound, or `stop()` is true."""
