"""Hidden variables, turned back into the factors that they stand for."""

import numpy as np

from bethe_opt.base.arrays import Bools, Ints, best_states, owners, starts
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.hidden import allowed_entries
from bethe_opt_backends.natives.problem import Factors


class Folding:
    """For each labelling of the `visible` variables, `pairwise` and `factors` sum to the least energy
    of a labelling that extends it."""

    def __init__(self, energy: Energy, hidden: Bools | None) -> None:
        self._energy, self.pairwise, self.factors = energy, energy, Factors()
        self.visible = np.ones(energy.n, np.bool_) if hidden is None else ~hidden
        if not self.visible.all():
            self._fold(~self.visible)

    def unfolded(self, labels: Ints) -> Ints:
        """Each hidden variable takes its cheapest label that agrees."""
        if self.visible.all():
            return labels
        energy, start = self._energy, self._energy.label_start
        whole = np.zeros(energy.n, np.int64)
        whole[self.visible] = labels
        costs = np.where(self._is_tuple, energy.unary_costs, np.inf)
        costs[self._label[whole[self._member] != self.factors.tuples]] = np.inf
        return np.where(self.visible, whole, best_states(-costs, start))

    def _fold(self, hidden: Bools) -> None:
        energy, start = self._energy, self._energy.label_start
        variable, allowed, (first, second) = (
            owners(start),
            energy.unary_costs < np.inf,
            energy.edges.T,
        )
        is_tie, degree = hidden[first], np.bincount(first, minlength=energy.n)
        edge, row, state = allowed_entries(energy, np.flatnonzero(is_tie))
        label, member = start[first[edge]] + row, second[edge]
        # A label is a tuple if it is allowed, and each neighbour has an allowed label that agrees.
        agreeing = np.bincount(label, allowed[start[member] + state], len(variable))
        self._is_tuple = allowed & hidden[variable] & (agreeing == degree[variable])
        kept = np.argsort(label, kind="stable")
        kept = kept[self._is_tuple[label[kept]]]
        self._label, self._member = label[kept], member[kept]

        number = np.cumsum(self.visible) - 1
        self.factors = Factors(
            starts(degree[hidden]),
            number[second[is_tie][np.argsort(first[is_tie], kind="stable")]],
            starts(np.bincount(variable[self._is_tuple], minlength=energy.n)[hidden]),
            state[kept],
            energy.unary_costs[self._is_tuple],
        )
        self.pairwise = Energy._packed(
            starts(energy.labels[self.visible]),
            energy.unary_costs[self.visible[variable]],
            number[energy.edges[~is_tie]],
            energy.table_costs[np.repeat(~is_tie, np.diff(energy.table_start))],
            energy.constant,
        )
