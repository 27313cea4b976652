"""The log of a proof tree, and the steps of it on which the final bound rests."""

import math
import threading
from dataclasses import dataclass, field

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.certificate.container import Fields, size_of
from bethe_opt.model.bethe import simple_bound
from bethe_opt.model.box import Box
from bethe_opt.proof.step import Claim, Domain, Step
from bethe_opt.proof.subproblem import Node, Subproblem

LEEWAY = 2.0**14
"""A certificate claims this many allowances less than the solver found, so that the checker's other
rounding is no fault. The checker prints its own bounds, so the interval loses nothing by it."""

MOST_RECORDED = 3e9
"""The search ends once its log takes more bytes, so that the file stays within the format's limits."""

_BYTES_PER_ENTRY = 10_000
_ANY_DOMAIN = ("termwise", "reweighted", "aligned")
"""Rules whose floors need none of the steps before them."""
_USES_CUTOFF = ("convex", "chord_mesh", "tangent_mesh", "ladder_mesh", "reweighted", "assumed")
_FOR_A_BOX = ("dead", "probes", "levels", "picks")
"""Fields that a floor does not need."""


@dataclass(eq=False)
class _Entry:
    fields: Fields
    floor: float = -math.inf
    box: Box | None = None
    """The node's new box, if the step changed its domain."""
    cutoff: float = math.inf
    """A bound on what the step took out of the domain."""

    @property
    def bytes(self) -> int:
        return (
            _BYTES_PER_ENTRY + size_of(self.fields) + (2 * self.box.low.nbytes if self.box else 0)
        )


@dataclass(eq=False)
class _Log:
    """What was done to one node: some steps, and then perhaps a branch or a split."""

    leeway: float
    entries: list[_Entry] = field(default_factory=list)
    ending: Fields | None = None
    children: list["_Log"] = field(default_factory=list)
    constant: float | None = None
    """For a split: what is added to the pieces' bounds."""
    bound: float = -math.inf


class Recorder:
    def __init__(self) -> None:
        self.bytes = 0
        self._logs: dict[int, _Log] = {}
        """By the number of the node, so parents come before their children."""
        self._lock = threading.Lock()

    def opened(self, subproblem: Subproblem, node: Node) -> None:
        network, is_root = subproblem.network, not self._logs
        log = self._logs[node.number] = _Log(LEEWAY * (subproblem.rounding + ROUNDING))
        if is_root:  # The checker's own first box is a hair narrower.
            self._add(log, _Entry({"rule": "interval_bp", "corners": False}, box=node.box))
        if is_root or node.bound <= simple_bound(network):
            self._add(log, _Entry({"rule": "termwise"}, node.bound))
        else:
            point = subproblem.incumbent.point[: network.free]
            self._add(log, _Entry({"rule": "settle", "point": point}, node.bound))

    def applied(self, subproblem: Subproblem, node: Node, step: Step, claim: Claim) -> None:
        log, cutoff, old = self._logs[node.number], subproblem.cutoff, node.box
        box = claim.box and old.intersect(claim.box)
        has_holes = claim.holes is not None and len(claim.holes.low) > 0
        if box and not has_holes and np.array_equal(box, old) and not claim.undo:
            box = None
        if node.bound == math.inf or (box is None and claim.bound <= node.bound):
            return
        fields = step.witness(claim, cutoff)
        fields = fields if box else _for_a_floor(fields)
        cutoff = cutoff if fields["rule"] in _USES_CUTOFF else math.inf
        self._add(log, _Entry(fields, claim.bound, box, cutoff))
        if box:
            _end_if_empty(log, node.domain.narrowed(box, claim.holes))

    def branched(self, node: Node, variable: int, cut: float, halves: list[Node]) -> None:
        log = self._logs[node.number]
        log.ending = {"rule": "branch", "variable": int(variable), "cut": float(cut)}
        for half in halves:
            log.children.append(self._logs.setdefault(half.number, _Log(log.leeway)))
            if half.bound == math.inf:
                log.children[-1].ending = {"rule": "empty"}

    def split(
        self, node: Node, point: Floats, constant: float, pieces: list[tuple[Subproblem, Ints]]
    ) -> None:
        log, parts = self._logs[node.number], []
        for piece, own in pieces:
            parts.append({"free": own[: piece.network.free], "pins": own[piece.network.free :]})
            log.children.append(self._logs[piece.nodes[0].number])
        log.ending = {"rule": "split", "point": point[: node.domain.network.free], "parts": parts}
        log.constant = constant

    def _add(self, log: _Log, entry: _Entry) -> None:
        """An entry that only gave a floor is of no more use once a later one gives a higher."""
        beaten = [old for old in log.entries if old.box is None and old.floor < entry.floor]
        log.entries = [*(old for old in log.entries if old not in beaten), entry]
        with self._lock:
            self.bytes += entry.bytes - sum(old.bytes for old in beaten)

    def steps(self) -> list[Fields]:
        """Each node is followed only as far as it takes to prove what its parent needs of it."""
        logs = [self._logs[number] for number in sorted(self._logs)]
        for log in reversed(logs):
            log.bound = _bound(log)
        steps: list[Fields] = []
        waiting: list[tuple[_Log, float, list[int]]] = [(logs[0], logs[0].bound, [])]
        while waiting:
            log, needed, citations = waiting.pop()
            chain, goes_on = _chain(log, needed)
            for fields in chain:
                citations.append(len(steps))
                citations = []
                steps.append(fields | {"then": citations})
            for child in reversed(log.children) if goes_on else ():
                waiting.append((child, needed if log.constant is None else child.bound, citations))
        return steps


def _for_a_floor(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name not in _FOR_A_BOX}


def _end_if_empty(log: _Log, domain: Domain) -> None:
    if domain.is_empty and not domain.box.is_empty:
        log.ending = {"rule": "empty"}


def _bound(log: _Log) -> float:
    below = [child.bound for child in log.children]
    if log.constant is not None:
        bound = math.fsum([log.constant, *below])
    else:
        bound = min(below, default=math.inf) if log.ending else -math.inf
    for entry in reversed(log.entries):
        if entry.box:
            bound = min(entry.cutoff, math.inf if entry.box.is_empty else bound)
        bound = max(bound, entry.floor)
    return bound


def _chain(log: _Log, needed: float) -> tuple[list[Fields], bool]:
    """The steps of one node, and whether they lead on to its children."""
    chain: list[Fields] = []
    for entry in log.entries:
        leeway = 0.0 if entry.fields["rule"] == "assumed" else log.leeway
        if entry.floor >= needed:
            last = _for_a_floor(entry.fields) | {"floor": float(min(entry.floor - leeway, 1e30))}
            return [last] if last["rule"] in _ANY_DOMAIN else [*chain, last], False
        if entry.box:
            cutoff = {"cutoff": entry.cutoff - leeway} if entry.cutoff < math.inf else {}
            chain.append(entry.fields | cutoff | {"box": np.clip(entry.box, -1e30, 1e30)})
            if entry.box.is_empty:
                return chain, False
    assert log.ending
    return [*chain, log.ending], True
