"""Writing packed rows of numbers, a block at a time."""

from typing import IO

import numpy as np

from bethe_opt.base.arrays import Floats, Ints

_BLOCK = 1 << 16


def write_rows(
    stream: IO[str], values: Floats | Ints, start: Ints, *, counted: bool = False
) -> None:
    """A line for each row, led by its length if `counted`. Floats read back exactly."""
    first, rows = 0, len(start) - 1
    while first < rows:
        last = min(rows, int(np.searchsorted(start, start[first] + _BLOCK)))
        lengths = np.diff(start[first : last + 1]).tolist()
        lines = {k: " ".join([str(k)] * counted + ["%r"] * k) + "\n" for k in set(lengths)}
        numbers = values[start[first] : start[last]].tolist()
        stream.write("".join(map(lines.__getitem__, lengths)) % tuple(numbers))
        first = last
