"""The search for the lowest secant corner."""

from bethe_opt.base.work import charge, metered
from bethe_opt.engine.parameters import PARAMETERS
from bethe_opt.local.propagation import UPDATE_WORK, is_late
from bethe_opt.methods.common.cover import Cover
from bethe_opt.methods.common.method import Method
from bethe_opt.methods.common.task import Notes
from bethe_opt.methods.common.turn import Turn
from bethe_opt.methods.common.view import NodeView
from bethe_opt.methods.secant.messages import SEND_WORK, RisingCorner
from bethe_opt.methods.secant.step import SecantStep, concave_weights, too_flat

_BYTES_PER_ARC = 300
_SWEEPS, _ROUNDS, _TRIAL_ROUNDS = 100, 60, 4
_PATIENCE = 300
"""After the work of so many whole sweeps, the search settles for a higher corner."""
_FEW = 0.02
"""Once no more than this share of the cover fails the test, the corner has all but stopped moving."""
_RETRY, _AGAIN = 0.97, 0.75
"""The corner is sought again once other methods, or it itself, bring the box down to this share."""


class Secant(Method):
    name = SecantStep.name
    reason = "F rises too steeply beyond it"
    replaces_mesh = is_persistency = True
    fade = 0.5

    def applies(self) -> bool:
        return _BYTES_PER_ARC * self.task.arcs < self.task.memory

    def cost(self, notes: Notes) -> float | None:
        return 1e6 + 2 * _SWEEPS * SEND_WORK * self.task.arcs

    def hope(self, notes: Notes) -> float:
        suits = self.task.is_smooth and not self.task.is_small
        return PARAMETERS.favourite if suits else PARAMETERS.unlikely

    def run(self, turn: Turn) -> None:
        before = turn.notes.size
        if not is_late(self.network, turn.stop, 20):
            turn.apply(_secant_step(turn.view, _ROUNDS if self.task.is_smooth else _TRIAL_ROUNDS))
        if self.task.spans_of(turn.node.box).sum() >= _AGAIN * before:
            turn.rest(_RETRY)


def _secant_step(view: NodeView, rounds: int) -> SecantStep:
    cover = Cover(view.domain)
    network, top = cover.network, cover.top(view.domain)
    weights = concave_weights(network)
    rising = RisingCorner(network, weights, cover.both(view.box.clip(view.point)), top)
    arcs = len(network.neighbour)
    with metered() as meter:
        for turn in range(rounds):
            rising.advance(_SWEEPS, view.stop)
            charge(3 * UPDATE_WORK * arcs)
            view.stop._check()
            if not (flat := too_flat(network, weights, rising.z, top)).any():
                break
            is_slow = 2 * turn >= rounds or meter.work > _PATIENCE * SEND_WORK * arcs
            if is_slow or flat.sum() <= _FEW * len(top):
                rising.steepen(flat)
    return SecantStep(view.domain, cover, rising.z[: network.free])


METHODS = [Secant]
