"""Array types, and the conversion of users' values to them.

Kernels get only writable, C-ordered float64, int64 or bool arrays: any other kind would make
numba compile a second copy.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bethe_opt.base.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

default_errors = np.errstate(all="warn", under="ignore")
"""Decorates what users call, as tiny probabilities underflow by design."""


def as_floats(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    """A float64 copy without NaN. None in `shape` stands for any length."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if array.size == 0 and array.ndim == 1 and shape and not shape[0]:
        array = array.reshape([length or 0 for length in shape])
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join("any" if length is None else str(length) for length in shape)
        raise InputError(f"{name} must have shape ({wanted}), not {array.shape}")
    refuse(name, np.isnan(array), "is NaN")
    return array


def as_edges(values: ArrayLike, variables: int) -> Ints:
    """An (m, 2) array of pairs of distinct variables."""
    pairs = as_floats("edges", values, (None, 2))
    refuse("edges", pairs != np.floor(pairs), "is not a whole number")
    refuse("edges", (pairs < 0) | (pairs >= variables), f"is not one of the {variables} variables")
    refuse("edges", pairs[:, 0] == pairs[:, 1], "is a self-loop")
    return pairs.astype(np.int64)


def refuse(name: str, faulty: NDArray[Any], cause: str) -> None:
    """Raise an InputError that names the first faulty entry, if there is one."""
    if faulty.any():
        place = ", ".join(map(str, np.argwhere(faulty)[0]))
        raise InputError(f"{name}[{place}] {cause}" if place else f"{name} {cause}")


def starts(counts: ArrayLike) -> Ints:
    """Where each block begins when blocks of these lengths are packed, then where the last ends."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def owners(start: Ints) -> Ints:
    """The block that each packed entry belongs to."""
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def best_states(values: Floats, start: Ints) -> Ints:
    """The first place in each block of its greatest value. No block may be empty."""
    first = start[:-1]
    is_less = values < np.maximum.reduceat(values, first)[owners(start)]
    places = np.where(is_less, len(values), np.arange(len(values)))
    return np.minimum.reduceat(places, first) - first


def spans(begins: Ints, lengths: Ints) -> Ints:
    """The indices of runs with these beginnings and lengths, one run after another."""
    start = starts(lengths)
    return np.repeat(begins - start[:-1], lengths) + np.arange(start[-1])
