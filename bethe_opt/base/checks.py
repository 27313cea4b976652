"""Checks of scalar arguments. Each gives the value back in its plain type."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from bethe_opt.base.errors import InputError


def positive(name: str, value: object) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a positive, finite number, not {value!r}")
    return float(value)


def whole(name: str, value: object, least: int = 0) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"there is no {name} {value!r}; choose from {', '.join(choices)}")
    return value
