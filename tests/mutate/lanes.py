"""The vector instructions in numpy, so that a kernel that uses them can be interpreted."""

import numpy as np

from bethe_opt_backends.mplp import lanes


def _places(k):
    """Unlike a slice, these fail beyond either end of an array."""
    if k < 0:
        raise IndexError(k)
    return np.arange(int(k), int(k) + lanes.LANES)


def _total(x):
    for half in 4, 2, 1:
        x = x[:half] + x[half:]
    return x[0]


_MEANINGS = {
    lanes.load: lambda array, k: array[_places(k)],
    lanes.load_double: lambda array, k: array[_places(k)].astype(np.float64),
    lanes.store: lambda array, k, x: array.put(_places(k), x),
    lanes.spread: lambda array, k: np.full(lanes.LANES, array[k]),
    lanes.like: lambda array, x: np.full(lanes.LANES, x, array.dtype),
    lanes.lesser: lambda new, old: np.where(new < old, new, old),
    lanes.least: np.min,
    lanes.total: _total,
    lanes.any_within: lambda x, y: (x <= y).any(),
    lanes.root: np.sqrt,
    lanes.size_of: np.abs,
}


def meanings_in(known):
    """What stands in for each instruction among a module's names."""
    return {
        name: meaning
        for name, value in known.items()
        for instruction, meaning in _MEANINGS.items()
        if value is instruction
    }
