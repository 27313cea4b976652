"""What is left of a model once its zeros have done what they can, and the way back."""

import math

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.base.stop import Stop
from bethe_opt.model.free_energy import rounding_allowance
from bethe_opt.model.model import Model
from bethe_opt.reduce.implications import Implications
from bethe_opt.reduce.zeros import simplify

DEPTH = 40.0
"""How many nats below its table a zero is first put, for methods that need finite couplings."""


class ModelCore:
    """Both log Z and log Z_B are `shift` more than those of `model`, which may still have pairwise
    zeros. A model without zeros is its own core."""

    def __init__(self, whole: Model, stop: Stop) -> None:
        self.model, self.shift, self.allowance = whole, 0.0, rounding_allowance(whole)
        self.infeasible = whole.offset == -math.inf
        self._simple = None
        if whole.has_zeros:
            self._implications = Implications(whole)
            self.infeasible |= self._implications.contradiction is not None
            if not self.infeasible:
                self._simple = simplify(whole, self._implications.certain, stop)
                self.model, self.shift = self._simple.core, self._simple.shift
                self.allowance += self._simple.allowance

    @property
    def kept(self) -> Ints:
        """The whole model's number for each variable of the core."""
        return self._simple.kept if self._simple else np.arange(self.model.n)

    def lift(self, z: Floats) -> Floats:
        """The log-odds of the whole model's variables, given the core's."""
        return self._simple.lift(z) if self._simple else z

    def feasible(self, z: Floats) -> Floats:
        """The same, moved as far as is needed to break no zero."""
        return self._implications.feasible(self.lift(z)) if self._simple else z
