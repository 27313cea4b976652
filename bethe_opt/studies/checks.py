"""Checks of the arguments that the studies share."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from bethe_opt.base.errors import InputError
from bethe_opt.model.model import Model


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise InputError(
            f"model must be a Model, not {type(model).__name__}; see read and generate"
        )


def check_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}")


def check_whole(name: str, value: object, least: int = 0) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"there is no {name} {value!r}; choose from {', '.join(choices)}")
