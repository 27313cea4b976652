"""Messages that seek the lowest corner for `methods/secant/step.py`. Nothing here is trusted.

They are held as odds, so that sending one takes a division and no exponential.
"""

import math
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Bools, Floats, owners
from bethe_opt.base.kernels import kernel
from bethe_opt.base.stop import Stop
from bethe_opt.base.work import charge
from bethe_opt.local.propagation import UPDATES_PER_CALL
from bethe_opt.model.bethe import messages_at
from bethe_opt.model.network import Network
from bethe_opt.model.variable import entropy

SEND_WORK = 12
"""The work of sending one message."""
_TILT = 0.02
"""The slope to spare, so that the messages need not settle to the last digit."""
_PACE = 0.85
"""On a strongly coupled grid a full step would swing for ever, and a little less settles fastest."""
_QUIET = 1e-3
"""Messages that move less are not passed on. Across a crease the slope magnifies any error by about
e^((W - |z|) / 2), so there they count for that much more."""
_LOUDEST = 1e4
_LARGEST = 230.0
"""No log-odds is taken beyond this, so a product of three odds cannot overflow."""


class _State(NamedTuple):
    weights: Floats
    tilts: Floats
    least: Floats
    top: Floats
    top_odds: Floats
    """e^-|top|."""
    top_entropy: Floats
    creases: Floats
    """e^(W / 2) for each variable's strongest edge."""
    agreement: Floats
    """e^(W / 2) for each arc."""
    messages: Floats
    z: Floats
    pending: Floats
    loudness: Floats


class RisingCorner:
    """It solves dF/dq_i = w_i times the secant's lag, between a starting point and the top."""

    def __init__(self, network: Network, weights: Floats, start: Floats, top: Floats) -> None:
        self._network, self.z = network, network.with_fixed(start)
        top, agreement = network.with_fixed(top), _odds(network.coupling / 2)
        creases = np.ones(network.size)
        np.maximum.at(creases, owners(network.start), agreement)
        self._state = _State(
            weights,
            np.full(network.free, _TILT),
            self.z.copy(),
            top,
            _odds(-np.abs(top)),
            _entropies(top),
            creases,
            agreement,
            _odds(messages_at(network, self.z)),
            self.z,
            *np.ones((2, network.size)),
        )

    def advance(self, sweeps: int, stop: Stop) -> None:
        while sweeps > 0 and not stop():
            left, sent = _sweep(self._network, self._state, sweeps)
            charge(SEND_WORK * sent + (sweeps - left) * len(self.z))
            sweeps = left if sent else 0

    def steepen(self, variables: Bools) -> None:
        """Give these more slope to spare. Often enough, that takes them to the top."""
        chosen = np.flatnonzero(variables)
        self._state.tilts[chosen] *= 3
        self._state.pending[chosen] = 1.0


def _odds(log_odds: Floats) -> Floats:
    return np.exp(np.clip(log_odds, -_LARGEST, _LARGEST))


@kernel
def _entropies(z: Floats) -> Floats:
    return np.array([entropy(each) for each in z])


@kernel(forceinline=True)
def _lag(z: float, top: float, top_odds: float, top_entropy: float) -> float:
    """`secant_lag`, from what is known of the top. H' is -z, and near the top the lag is linear."""
    if top - z < 1e-4 or min(z, -top) > _LARGEST:
        return (top - z) / 2
    odds = math.exp(-min(abs(z), _LARGEST))
    rare, top_rare = odds / (1 + odds), top_odds / (1 + top_odds)
    across = 1 - rare - top_rare if z < 0 < top else abs(top_rare - rare)
    return -z - (top_entropy - math.log1p(odds) - abs(z) * rare) / max(across, 1e-300)


@kernel(_nrt=False)
def _sweep(network: Network, state: _State, sweeps: int) -> tuple[int, int]:
    """Update the variables whose messages have moved. Gives the sweeps that are left, and the work."""
    weights, tilts, least, top, top_odds, top_entropy, creases, agreement = state[:8]
    messages, z, pending, loudness = state[8:]
    work = 0
    while sweeps and work < UPDATES_PER_CALL:
        sweeps, before = sweeps - 1, work
        for i in range(len(z)):
            if pending[i] <= _QUIET:
                continue
            first, last, new = np.uint64(network.start[i]), np.uint64(network.start[i + 1]), top[i]
            if least[i] < top[i]:
                lag = _lag(z[i], top[i], top_odds[i], top_entropy[i])
                belief, product = network.theta[i] + tilts[i] + weights[i] * lag, 1.0
                for arc in range(first, last):
                    product *= messages[arc]
                    if not 1e-100 < product < 1e100:
                        belief, product = belief + math.log(product), 1.0
                new = z[i] + _PACE * (belief + math.log(product) - z[i]) / (1 + weights[i])
                new = min(max(new, least[i]), top[i])
            odds = math.exp(min(max(new, -_LARGEST), _LARGEST))
            crease = max(creases[i] * math.sqrt(min(odds, 1 / odds)), 1.0)
            loudness[i] = min(crease, _LOUDEST) if new < top[i] else 0.1
            pending[i], z[i] = abs(new - z[i]) * loudness[i], new
            for arc in range(first, last):
                j, back = np.uint64(network.neighbour[arc]), np.uint64(network.reverse[arc])
                a, received, old = agreement[arc], messages[arc], messages[back]
                messages[back] = sent = (received + odds * a) / (received * a + odds)
                pending[j] += abs(sent - old) / min(sent, old) * max(loudness[i], loudness[j])
            work += 1 + network.start[i + 1] - network.start[i]
        if work == before:
            break
    return sweeps, work
