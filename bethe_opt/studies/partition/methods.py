"""Each method, as a run that yields what it has proved after each of its steps."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from bethe_opt.base.arrays import Ints
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.stop import Stop
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.minimize import minimize
from bethe_opt.local.propagation import propagate
from bethe_opt.methods.reweighted.messages import tree_reweighted
from bethe_opt.model.classes import model_class
from bethe_opt.model.model import Model
from bethe_opt.reduce.zeros import soften
from bethe_opt.search.solve import solve
from bethe_opt.studies.core import DEPTH, ModelCore
from bethe_opt.studies.exact import scopes_of
from bethe_opt.studies.partition.clamping import clamp
from bethe_opt.studies.partition.exact import whole_sum
from bethe_opt.studies.partition.gaussian import Gaussian, is_dense
from bethe_opt.studies.partition.mean_field import MeanField, bethe_value
from bethe_opt.studies.partition.mini_buckets import buckets_of, first_width, tighten, widen
from bethe_opt.studies.partition.spins import Ends, Spins

_NOTHING = Ends(-math.inf, -math.inf)


class Methods:
    """Only elimination and Ruozzi's bound take zeros. The others bound from above a model whose zeros
    are softened, and from below one with some variables fixed so that no zero is left."""

    def __init__(self, model: Model, first_clamped: Ints, stop: Stop, seed: int) -> None:
        self._core, self._stop, self._seed = ModelCore(model, stop), stop, seed
        self._model = self._core.model
        self._first = np.flatnonzero(np.isin(self._core.kept, first_clamped))
        self._memory = stop.memory_limit / 3

    def at_once(self) -> Iterator[tuple[str, Ends]]:
        """Ends that take no search, so that even a run with no time has some."""
        if self._core.infeasible:
            yield "zeros", _NOTHING
            return
        spins = self._above
        terms = [spins.constant, *map(math.fsum, (np.logaddexp(spins.h, -spins.h), abs(spins.J)))]
        yield "each term's greatest value", Ends(upper=math.fsum(terms) + spins.allowance)
        if not self._model.has_zeros and spins.n:
            yield "mean field", Ends(lower=self._field.value)
        elif not spins.n:
            yield "elimination", Ends.around(spins.constant, spins.allowance)

    def long_runs(self) -> dict[str, Iterator[Ends]]:
        return {
            "elimination": self._elimination(),
            "mean field": self._mean_field(),
            "Ruozzi's bound": self._ruozzi(),
            "Gaussian integral": self._gaussian(),
            "mini-buckets": self._from_above(self._mini_buckets()),
            "tree-reweighting": self._reweighted(),
            "clamping": self._from_above(self._clamping()),
        }

    @cached_property
    def _above(self) -> Spins:
        soft = soften(self._model, DEPTH) if self._model.has_zeros else self._model
        return Spins.of(soft, self._core.shift, self._core.allowance)

    @cached_property
    def _field(self) -> MeanField:
        return MeanField(self._above, self._stop, self._seed)

    def _from_above(self, run: Iterator[Ends]) -> Iterator[Ends]:
        return (Ends(upper=ends.upper) for ends in run) if self._model.has_zeros else run

    def _share(self) -> float:
        """The seconds for a search that cannot be resumed."""
        return min(self._stop.remaining / 8, 10.0)

    def _elimination(self) -> Iterator[Ends]:
        model, core = self._model, self._core
        error = core.allowance + ROUNDING * abs(model.offset)
        for ends in whole_sum(scopes_of(model), model.unary, model.tables, self._stop):
            yield ends.shifted(model.offset + core.shift, error)

    def _mini_buckets(self) -> Iterator[Ends]:
        spins, stop, memory = self._above, self._stop, self._memory
        steps = partial(buckets_of, spins, stop=stop), partial(tighten, spins, stop=stop)
        yield from widen(*steps, first_width(spins.n, memory), memory, stop)

    def _mean_field(self) -> Iterator[Ends]:
        if self._model.has_zeros:
            yield from self._mean_field_with_zeros()
            return
        network = self._above.network
        # With no fields, means of 0 are stationary, and often a saddle.
        nudges = np.random.default_rng(self._seed).normal(0.0, 0.1, self._model.n)
        yield self._field.offer(np.tanh(self._above.h + nudges))
        beliefs = propagate(
            network,
            np.zeros(len(network.coupling)),
            Stop(self._share() / 2),
            damping=0.3,
            sweeps=30,
        ).z
        yield self._field.offer(np.tanh(beliefs / 2))
        yield from self._field.widen(self._memory)

    def _mean_field_with_zeros(self) -> Iterator[Ends]:
        model, stop, seconds = self._model, self._stop, self._share() / 4
        energy = Energy(list(-model.unary), model.edges, list(-model.tables))
        while (found := minimize(energy, time_limit=seconds, seed=self._seed)).labels is None:
            yield _NOTHING if found.status == "infeasible" else Ends()
            seconds = min(2 * seconds, stop.remaining)
        # Each zero is kept out of reach by an end that is fixed in its other state.
        edge, a, _ = np.nonzero(model.tables == -np.inf)
        i, j = model.edges[edge].T
        fixed = np.where(found.labels[i] != a, i, j)
        kept, state = np.delete(np.arange(model.n), fixed), 2.0 * found.labels - 1
        spins = self._above.given(kept, state)
        if not spins.n:
            yield Ends(lower=spins.constant - spins.allowance)
            return
        field = MeanField(spins, stop, self._seed)
        yield field.offer(state[kept])
        for ends in field.widen(self._memory):
            yield Ends(lower=ends.lower)

    def _reweighted(self) -> Iterator[Ends]:
        spins = self._above
        for sweeps in 20, 100, 500, 2500:
            run = tree_reweighted(spins.network, self._stop, tolerance=1e-7, sweeps=sweeps)
            yield Ends(upper=spins.network_constant - run.bound + spins.allowance)
            if run.converged:
                return

    def _ruozzi(self) -> Iterator[Ends]:
        if model_class(self._model) == "frustrated":
            return
        if not self._model.has_zeros:
            yield Ends(lower=bethe_value(self._above, self._field.means, Stop(self._share())))
        bethe = solve(
            self._model, time_limit=self._share(), memory_limit=self._memory, seed=self._seed
        )
        lower = self._core.shift + bethe.lower
        if not self._model.has_zeros and bethe.marginals is not None:
            self._field.starts.append(2 * bethe.marginals - 1)
        yield Ends(lower=lower - self._core.allowance - ROUNDING * abs(lower))

    def _gaussian(self) -> Iterator[Ends]:
        if is_dense(self._above) and 48 * self._model.n**2 <= self._stop.memory_limit:
            yield Ends(upper=Gaussian(self._above).descend(1e-3, self._stop))

    def _clamping(self) -> Iterator[Ends]:
        means = self._field.means
        yield from clamp(self._above, means, self._first, self._memory, self._stop)
