"""The best points that a search has met, one for each well."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bethe_opt.base.arrays import Floats, Ints
from bethe_opt.proof.subproblem import Subproblem

MOST = 64
_MOST_NUMBERS = 2_000_000
"""A larger model lists fewer wells, so that their marginals come to about this many numbers."""
_ALWAYS = 5
"""There is room for the wells of the start, the mirror image, BP and the two corners."""


class LocalWell(NamedTuple):
    """Some variables of the whole network at another well of their subproblem."""

    excess: float
    variables: Ints
    point: Floats


class Minima(dict[bytes, tuple[float, Floats]]):
    """A subproblem's best points, one for each pattern of coarsely rounded marginals."""

    def note(self, point: Floats, value: float) -> None:
        key, most = _pattern(point), room_for(len(point))
        if key not in self or value < self[key][0]:
            self[key] = value, point
        if len(self) > 2 * most:
            kept = sorted(self.copy().items(), key=lambda item: item[1][0])[:most]
            self.clear()
            self.update(kept)

    def local_wells(self, subproblem: Subproblem) -> Iterator[LocalWell]:
        (best, least), free = subproblem.incumbent, subproblem.network.free
        own, variables = _pattern(best), subproblem.variables[:free]
        for key, (found, point) in self.items():
            if key != own:
                yield LocalWell(found - least, variables, point[:free])


def _pattern(point: Floats) -> bytes:
    """The quarter of the unit interval that each marginal is in."""
    return ((point > -1.1).astype(np.int8) + (point > 0) + (point > 1.1)).tobytes()


def room_for(numbers: int) -> int:
    return min(MOST, max(_ALWAYS, _MOST_NUMBERS // max(numbers, 1)))
