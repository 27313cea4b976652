"""One energy's dual while ADMM raises it: the arrays, and the steps that act on them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints, best_states, owners, starts
from bethe_opt.base.stop import Stop
from bethe_opt.energy.backend import Start
from bethe_opt.energy.energy import Energy
from bethe_opt_backends.mplp.lanes import LANES
from bethe_opt_backends.sdp.bound import Proof
from bethe_opt_backends.sdp.definite import Symmetric
from bethe_opt_backends.sdp.layout import fit_products, lay_out, message_labels, positions_of
from bethe_opt_backends.sdp.moments import approach, moments_of, renewed
from bethe_opt_backends.sdp.pairs import Settled, settle
from bethe_opt_backends.sdp.sweep import Tether, Work, sweep

_SCAN = 3
"""One step in so many looks at whole tables."""
_FIRST_RANK = 24
_COLD_PULL, _WARM_PULL = 1.5, 2.6
"""More pull moves the moments faster, but they overshoot if the messages have far to go."""
_LAST_PULL, _OVERSHOOT = 6.0, 1.6
_MARGIN = 0.08
"""What it may cost to keep the matrix clear of singular, for each variable and unit of temperature."""
_REHEATING, _WARMEST = 4.0, 0.8
"""A call starts this much warmer than the last one ended, but at most this share of the gap for each
variable. More heat would undo the start."""
_LOST = 100.0
"""The steps have overshot if the bound loses this many times what the temperature accounts for."""
_LEAST_VARIANCE = 0.015
"""The pull takes a variance as at least this share of the squared span. A step cannot see the far
labels, and with less pull it would overshoot them."""
_NARROW = 1e-6
"""A variable whose positions span less has no feature."""


class Pace(NamedTuple):
    steps: int
    """Those of ADMM between proofs."""
    cooling: float
    """The sweeps' steps shrink with the temperature, so cooling too fast freezes the matrix."""
    least: float
    """Cooling ends at this share of the gap for each variable."""
    patience: float
    """How many times a sweep's gain is taken to be left."""
    lag: float
    """ADMM lags if the bound loses this many times what the temperature accounts for."""


_HASTY, _THOROUGH = Pace(6, 0.6, 0.25, 1e3, 20.0), Pace(12, 0.8, 0.0, 1e4, 3.0)
"""With a cutoff, and without."""


@dataclass(frozen=True, eq=False)
class State:
    """What one call leaves for the next."""

    pairs: Ints
    label_start: Ints
    positions: Floats
    centre: Floats
    messages: Floats
    matrices: Floats
    """The entries of the matrix that the sweeps move, and of its semidefinite copy."""
    vectors: Floats
    """ADMM's multiplier is the moments of these."""
    temperature: float
    stiffness: float
    beliefs: Floats
    """The relaxation's marginals, for a search to branch on."""
    slack: Floats
    """Each label's reduced cost, for a search to refine by."""

    @property
    def nbytes(self) -> int:
        return self.messages.nbytes + self.matrices.nbytes + self.vectors.nbytes


class Relaxation:
    """A label's feature is its position less its variable's centre, which follows the moments."""

    matrices: Floats
    vectors: Floats
    settled: Settled

    def __init__(self, energy: Energy, start: Start) -> None:
        self.layout, self.constant = lay_out(energy)
        layout, n, first = self.layout, energy.n, energy.label_start[:-1]
        self.variable, positions = owners(energy.label_start), positions_of(energy)
        low, high = np.minimum.reduceat(positions, first), np.maximum.reduceat(positions, first)
        self.moving = high - low > _NARROW
        self.positions = np.where(self.moving[self.variable], positions, low[self.variable])
        self.squared_spans = np.where(self.moving, high - low, 1.0) ** 2
        self.label_of, self.end_of = message_labels(layout), owners(layout.message_start)
        self.beliefs = 1 / energy.labels[self.variable]
        self.centre = np.where(self.moving, self._means(self.positions), low)
        self.messages = np.zeros(layout.message_start[-1])
        slopes, strengths = fit_products(layout, self.features, self.messages)
        self.scale = scale = 2 * strengths.sum() / n or float(np.ptp(energy.unary_costs)) or 1.0
        self.warmth = _warmth(layout.pairs, strengths / scale, n)
        self.pace = _HASTY if start.cutoff < math.inf else _THOROUGH
        self.random = np.random.default_rng(0)
        self.coldest = 1e-9 * scale
        old, self.stiffness = start.state, _COLD_PULL
        if (
            isinstance(old, State)
            and len(old.centre) == n
            and np.array_equal(old.pairs, layout.pairs)
        ):
            self._inherit(old)
            self.stiffness = _WARM_PULL
            self.temperature = min(max(_REHEATING * old.temperature, self.coldest), scale)
            self._recentre(np.clip(self.centre, low, np.where(self.moving, high, low)))
        else:
            self.temperature = 0.05 * scale
            self._begin(slopes)
        moves = np.concatenate((self.moving[layout.pairs].all(axis=1), self.moving, self.moving))
        self.matrices, self.vectors = self.matrices * moves, self.vectors * self.moving[:, None]
        self.slack = np.zeros(layout.block[-1], np.float32)
        self._settle()
        self.variance = np.zeros(n)
        """That of the beliefs, once there has been a sweep."""
        self.pull, self.unrest = self._pull(), 0.0
        self.calm: State | None = None
        """The state in which it last cooled."""
        self.work = self.pace.steps * (
            3 * len(layout.tables) + 500 * len(layout.pairs) + 1000 * n + 1e5
        )

    @property
    def features(self) -> Floats:
        features: Floats = self.positions - self.centre[self.variable]
        return features

    @property
    def state(self) -> State:
        return State(
            self.layout.pairs, self.layout.label_start, self.positions, self.centre,
            self.messages, self.matrices, self.vectors, self.temperature, self.stiffness,
            self.beliefs, self.proof.slack + self.settled.shared,
        )  # fmt: skip

    @property
    def margin(self) -> float:
        """The matrix is a semidefinite one plus this over the pull."""
        variance = np.square(self.vectors).sum(axis=1) + 1e-3 * self.squared_spans
        return float(_MARGIN * self.temperature / np.mean(variance / self.pull))

    def _means(self, values: Floats) -> Floats:
        return np.add.reduceat(self.beliefs * values, self.layout.label_start[:-1])

    def _begin(self, slopes: Floats) -> None:
        """The matrix takes each table's product, and a diagonal that suits a random matrix."""
        variance, n = self._means(self.features**2) + _NARROW**2, len(self.centre)
        pulls = Symmetric(self.layout.pairs, slopes**2 / 4, np.zeros(n)).times(variance)
        diagonal = 2 * np.sqrt(pulls / variance) + 0.3 * self.temperature / variance
        self.matrices = np.tile(np.concatenate((slopes / 2, diagonal, np.zeros(n))), (2, 1))
        self.vectors = self.random.standard_normal((n, _FIRST_RANK))
        self.vectors *= np.sqrt(variance / _FIRST_RANK)[:, None]
        self.vectors[:, 0] = 0.0

    def _square(self, entries: Floats) -> Symmetric:
        """A matrix without its last row."""
        m = len(self.layout.pairs)
        return Symmetric(self.layout.pairs, entries[:m], entries[m : m + len(self.centre)])

    def _inherit(self, old: State) -> None:
        """Messages are interpolated between the old positions."""
        self.centre, self.matrices, self.vectors = old.centre, old.matrices, old.vectors
        span = 2 * np.abs(np.concatenate((old.positions, self.positions))).max() + 1
        keys = old.positions + span * owners(old.label_start)
        order = np.argsort(keys, kind="stable")
        first, last = old.label_start[self.variable], old.label_start[self.variable + 1] - 1
        after = np.searchsorted(keys[order], self.positions + span * self.variable)
        below, above = (order[np.clip(k, first, last)] for k in (after - 1, after))
        apart = old.positions[above] - old.positions[below]
        share = (self.positions - old.positions[below]) / np.where(apart > 0, apart, np.inf)
        at = starts(np.diff(old.label_start)[old.pairs.ravel()])[self.end_of] - first[self.label_of]
        low, high = (old.messages[at + k[self.label_of]] for k in (below, above))
        self.messages = low + np.clip(share, 0, 1)[self.label_of] * (high - low)

    def _pull(self) -> Floats:
        """ADMM does best where a matrix and its multiplier have like sizes, row by row."""
        spans, moving = self.squared_spans, self.moving
        costs = np.maximum(self._square(self.matrices[1]).diagonal * spans, 1e-3 * self.temperature)
        variance = np.maximum(np.square(self.vectors).sum(axis=1), self.variance)
        moments = np.maximum(variance / spans, _LEAST_VARIANCE)
        for sizes in (costs, moments):
            sizes += sizes[moving].sum() / max(moving.sum(), 1)
        # The smoothed dual bends more as it cools, and the pull keeps pace with the root of that.
        cold = min(float(np.mean(costs * moments)) / (4 * self.temperature), 300.0) ** 0.25
        pull: Floats = self.stiffness * cold * spans * np.sqrt(moments / costs)
        return pull

    def ascend(self, stop: Stop) -> None:
        layout, features, self.beliefs = self.layout, self.features, self.beliefs.copy()
        moves, m = np.zeros(layout.row[-1], np.float32), len(layout.pairs)
        work = Work(
            self.slack, moves, np.empty((len(moves) // LANES, 2), np.int64), self.matrices[0],
            np.zeros(m), self.settled.kept, features, features.astype(np.float32),
            self.temperature * self.warmth, self.beliefs,
        )  # fmt: skip
        self.pull = pull = self._pull()
        last = _LAST_PULL / np.sqrt(self.scale)
        pulls = np.concatenate((pull[layout.pairs].prod(axis=1), pull**2, last * pull))
        vectors = renewed(self.vectors, self.random) * self.moving[:, None]
        (matrix, definite), moments = self.matrices.copy(), moments_of(layout, vectors)
        clear = np.zeros(len(matrix))
        self._square(clear).diagonal[:] = self.margin / pull
        for step in range(self.pace.steps):
            tether = Tether(matrix, definite + clear + moments / pulls, pulls)
            self.unrest = sweep(layout, work, tether, step % _SCAN == 0, 0, len(pull))
            wanted = moments - pulls * (definite + _OVERSHOOT * (matrix - clear - definite))
            approach(layout, vectors, wanted, 1 / pulls)
            moments = moments_of(layout, vectors)
            definite = (moments - wanted) / pulls
            if stop():
                break
        self.matrices, self.vectors = np.array([matrix, definite]), vectors
        unpadded = (layout.row - layout.message_start)[self.end_of] + np.arange(len(self.end_of))
        self.messages = self.messages + moves[unpadded]
        self._recentre(self.centre + vectors[:, 0])
        self.variance = self._means(self.features**2)
        self._settle()

    def _recentre(self, centre: Floats) -> None:
        """Move the centres, and leave every term as it is but for constants."""
        shift, across = centre - self.centre, self._square(self.matrices[0]).across
        slopes = 2 * across[:, None] * shift[self.layout.pairs[:, ::-1]]
        self.messages = self.messages - slopes.ravel()[self.end_of] * self.features[self.label_of]
        self.centre, self.matrices, self.vectors = centre, self.matrices.copy(), self.vectors.copy()
        for entries in self.matrices:
            entries[-len(shift) :] += self._square(entries).times(shift)
        self.vectors[:, 0] -= shift

    def prove(self) -> Proof:
        """The last row is left out. About the moments' means, it tends to 0."""
        matrix, start = self._square(self.matrices[0]), self.layout.label_start
        proof = Proof(start, self.constant, self.settled, matrix, self.features)
        self.proof = proof.lifted(1 / self.pull, self.margin / 2)
        return self.proof

    def temper(self, gap: float) -> None:
        warmest = max(_WARMEST * gap / len(self.centre), self.coldest)
        self.temperature = min(self.temperature, warmest)

    def adjust(self, gap: float) -> float:
        """Cool, unless ADMM is lagging. Returns about how much higher the bound could go."""
        proof, thermal = self.proof, len(self.centre) * self.temperature
        left = float(self.beliefs @ (proof.slack + self.settled.shared / 2)) + 0.5 * thermal
        moments, matrix = self._square(moments_of(self.layout, self.vectors)), proof.matrix
        left += float(2 * moments.across @ matrix.across + moments.diagonal @ matrix.diagonal)
        left += self.pace.patience * self.unrest
        coldest = max(self.pace.least * gap / len(self.centre), self.coldest)
        if left < self.pace.lag * thermal:
            self.calm, self.temperature = (
                self.state,
                max(self.pace.cooling * self.temperature, coldest),
            )
        elif not left < _LOST * thermal:
            self._retreat(left / len(self.centre))
        return left if left < math.inf else math.inf

    def _retreat(self, lost: float) -> None:
        """Steps that are too bold for the temperature overshoot. Go back, and take smaller ones."""
        if calm := self.calm:
            self.centre, self.messages, self.matrices = calm.centre, calm.messages, calm.matrices
            self.vectors = calm.vectors
            self.temperature, self.stiffness, self.calm = (
                calm.temperature,
                0.6 * calm.stiffness,
                None,
            )
            self._settle()
        else:
            warmer = max(
                self.temperature / self.pace.cooling, (self.temperature * lost / 30) ** 0.5
            )
            self.temperature = min(warmer, self.scale)

    def _settle(self) -> None:
        self.settled = settle(
            self.layout, self.messages, self.matrices[0], self.features, self.slack
        )

    def labellings(self, random: np.random.Generator) -> list[Ints]:
        """The likeliest labels, and those nearest to a Gaussian point with the moments."""
        drawn = self.vectors @ random.standard_normal(self.vectors.shape[1])
        distance = np.abs(self.features - drawn[self.variable])
        return [best_states(score, self.layout.label_start) for score in (self.beliefs, -distance)]


def _warmth(pairs: Ints, strengths: Floats, n: int) -> Floats:
    """The shares of the temperature. Those round a typical variable sum to about 1, and a variable
    has a little more than all its pairs together."""
    shares = (strengths + 1e-4) ** 0.75
    around = np.bincount(pairs.ravel(), np.repeat(shares, 2), n)
    typical = around.mean() or 1.0
    warmth: Floats = np.concatenate((shares, 1.1 * around + 0.02 * typical)) / typical
    return warmth
