"""Quadratic objectives on spins or bits, and the words that say how a file was taken."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.errors import InputError
from bethe_opt.energy.binary import BITS, SPINS
from bethe_opt.formats.factors import Factors, largest_cost

_OBJECTIVES = {
    "maxcut": "the cut, the total weight of the edges whose ends differ",
    "qubo": "sum Q_ij x_i x_j over bits x = 0 or 1",
    "ising": "sum h_i s_i + sum J_ij s_i s_j over spins s = -1 (label 0) or +1 (label 1)",
}


@dataclass(frozen=True, eq=False)
class Quadratic:
    """offset + sum_k weights[k] v_i v_j, with (i, j) = pairs[k]; where i = j the term is linear."""

    kind: str
    n: int
    pairs: Ints
    weights: Floats
    layout: str
    """In words, how the file's numbers became these terms."""
    names: Sequence[Hashable] | None = None
    offset: float = 0.0
    maximise: bool = False
    first: int | None = 0

    def factors(self, temperature: float | None) -> Factors:
        """The objective as an energy to minimise, divided by the temperature if there is one."""
        sense = -1 if self.maximise or self.kind == "maxcut" else 1
        single = SPINS if self.kind == "ising" else BITS
        pair = 1 - np.eye(2) if self.kind == "maxcut" else np.outer(single, single)
        terms, limit = np.append(self.weights, self.offset), largest_cost(temperature is not None)
        with np.errstate(over="ignore"):
            scaled = sense * terms / (temperature or 1.0)
        if (faulty := ~(np.abs(scaled) <= limit)).any():
            raise InputError(
                f"a term of {terms[faulty.argmax()]:.6g} gives a log weight "
                f"that is not within the limit of {limit:.0e} in size"
            )
        loops, constant = self.pairs[:, 0] == self.pairs[:, 1], scaled[-1:][terms[-1:] != 0]
        arity = np.repeat([0, 1, 2], [len(constant), loops.sum(), (~loops).sum()])
        tables = np.outer(scaled[:-1][loops], single), np.outer(scaled[:-1][~loops], pair)
        return Factors(
            np.full(self.n, 2),
            arity,
            np.append(self.pairs[loops, 0], self.pairs[~loops]),
            np.concatenate((constant, *tables), axis=None) + 0.0,
            self.names,
            sense=sense,
            convention=self._words(sense, temperature),
            first=self.first,
        )

    def _words(self, sense: int, temperature: float | None) -> str:
        goal = "minimised" if sense == 1 else "maximised"
        offset = f"{self.offset:.12g} + " if self.offset else ""
        words = f"{self.kind}, {goal}: E = {offset}{_OBJECTIVES[self.kind]}; {self.layout}"
        if temperature is not None:
            words += f"; a state weighs exp({'-' * (sense == 1)}E / {temperature:.12g})"
        return words
