"""One loop's work, divided among threads. Kernels release the GIL, so they run side by side."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np

from bethe_opt.base.arrays import Ints

Value = TypeVar("Value")

_LEAST_WORK = 2e6
"""A thread is not worth starting for less."""


def in_strips(
    run: Callable[[int, int], Value], start: Ints, work: float, threads: int
) -> list[Value]:
    """`run(first, last)` on strips of the items, of about equal size. Item k spans
    start[k]:start[k + 1], and each unit of that takes this much `work`."""
    items, count = len(start) - 1, min(threads, int(work * start[-1] / _LEAST_WORK))
    if count <= 1:
        return [run(0, items)]
    firsts = np.searchsorted(start, np.arange(count) * (start[-1] / count)).tolist()
    own, *others = pairwise([*firsts, items])
    with ThreadPoolExecutor(len(others)) as pool:
        futures = [pool.submit(run, *strip) for strip in others]
        return [run(*own), *(future.result() for future in futures)]
