"""Arithmetic that rounds outwards. It needs only IEEE doubles, whose + - * / and square root are
correctly rounded; the platform's exp and log are never believed.

A `side` is 1 for a bound from above and -1 for one from below. u is 2^-53.
"""

import math
from decimal import Context, Decimal
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Operand: TypeAlias = "Interval | Array | float"

_OVER_HALF_A_STEP, _TINY = 2.0**-53 + 2.0**-105, 1e-300


def rounded(x: Any, side: int) -> Any:
    """A bound on any real that rounds to x: adding over half a step reaches the next double."""
    return x + (abs(x) * (side * _OVER_HALF_A_STEP) + side * _TINY)


def up(x: Any) -> Any:
    return rounded(x, 1)


def down(x: Any) -> Any:
    return rounded(x, -1)


# Python's decimal module promises correctly rounded results, so each entry is good to 1.001 u.
_DIGITS = Context(prec=40)
_EXP_WHOLE = np.array([float(_DIGITS.power(_DIGITS.exp(1), k)) for k in range(-700, 701)])
_EXP_PART = np.array([float(_DIGITS.exp(Decimal(k / 256))) for k in range(256)])
_LOG_PART = np.array([float(_DIGITS.ln(Decimal(1 + k / 256))) for k in range(257)])
_DECAYS = accumulate([_DIGITS.exp(Decimal(-1 / 256))] * 10240, _DIGITS.multiply, initial=Decimal(1))
_RISE = np.array([float(_DIGITS.subtract(1, decay)) for decay in _DECAYS])


def _widened(value: Array, side: int) -> Array:
    """A bound on a non-negative number, from a value with a relative error of at most 6.9 u."""
    return np.maximum(value * (1 + side * 2.0**-50) + side * _TINY, 0.0)


def exp(x: Array, side: int) -> Array:
    """Two table entries (2 u), a series in an exact |r| <= 2^-9 (1.1 u) and two products (2 u)."""
    near = np.minimum(np.maximum(x, -700.0), 700.0)
    steps = np.rint(near * 256)
    r, k = near - steps / 256, steps.astype(np.int64)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))
    value = _widened(_EXP_WHOLE[(k >> 8) + 700] * _EXP_PART[k & 255] * series, side)
    return np.where(x > 700, np.inf, value) if side > 0 else value


def log1p(x: Array, side: int) -> Array:
    """For x in [0, 1]: log(1 + c) + 2 atanh(s), both non-negative, with s < 2^-9. The errors are
    3 u in s, 1.2 u in the series, and u in each of the product and the sum."""
    k = np.floor(x * 256)
    c = k / 256
    s = (x - c) / (2 + x + c)
    square = s * s
    return _widened(_LOG_PART[k.astype(np.int64)] + s * (2 + square * (2 / 3 + square * 0.4)), side)


def rise(x: Array, side: int) -> Array:
    """1 - e^-x for x >= 0: a table entry t, plus 1 - t (2.1 u) times a series (2.1 u) in an exact
    r < 2^-8. The product and the sum add u each, and e^-40 is below u / 20."""
    near = np.minimum(np.maximum(x, 0.0), 40.0)
    k = np.floor(near * 256)
    r, t = near - k / 256, _RISE[k.astype(np.int64)]
    series = r * (1 - r * (1 / 2 - r * (1 / 6 - r * (1 / 24 - r * (1 / 120 - r * (1 / 720))))))
    return _widened(t + (1 - t) * series, side)


def log(x: Array, side: int) -> Array:
    """For x > 0. As a lower end, x may be 0 or less; the bound is then minus infinity."""
    half, power = np.frexp(np.where(x > 0, x, 1.0))
    twos = rounded(rounded((power - 1) * _LOG_PART[256], side), side)  # once more for log 2 itself
    return np.where(x > 0, rounded(twos + log1p(2 * half - 1, side), side), -np.inf)


def tail(x: Array, side: int) -> Array:
    """log(1 + e^-|y|), for any y that rounds to x."""
    return log1p(np.minimum(exp(rounded(-abs(x), side), side), 1.0), side)


def _tail_series() -> Array:
    """Taylor's coefficients of log(1 + e^-x) at each multiple of 1/256, in steps of that size."""
    x = np.arange(40 * 256 + 1) / 256
    odds = (exp(-x, -1) + exp(-x, 1)) / 2
    q = odds / (1 + odds)
    v, value = q * (1 - q), (log1p(np.minimum(odds, 1), -1) + log1p(np.minimum(odds, 1), 1)) / 2
    terms = value, -q, v / 2, v * (2 * q - 1) / 6, v * (1 - 6 * v) / 24
    return np.array([term / 256**k for k, term in enumerate(terms)])


_TAIL, NEAR = _tail_series(), 12 * 2.0**-53


def near_tail(x: Array) -> Array:
    """Within NEAR of log(1 + e^-|y|), for any y that rounds to x. It is faster than `tail`.

    The table's value is within 4 u for its exp and 6 u for its log. The last sum adds 0.5 u, y
    and the series' remainder 0.3 u each, and all else is below 0.2 u.
    """
    steps = np.minimum(abs(x), 40.0) * 256
    whole = np.rint(steps)
    r, k = steps - whole, whole.astype(np.int64)
    value = _TAIL[4].take(k)
    for coefficients in _TAIL[3::-1]:
        value *= r
        value += coefficients.take(k)
    return np.asarray(value)


def log_add(a: Any, b: Any, side: int) -> Any:
    """log(e^a + e^b)."""
    return rounded(np.maximum(a, b) + tail(a - b, side), side)


def total(x: Array, side: int) -> float:
    return float(rounded(math.fsum(np.ravel(x).tolist()), side))


def positive_sums(x: Array, side: int, products: int = 0) -> Array:
    """Over the last axis, of numbers that are not negative, each of which may be so many rounded
    products. With k terms the relative error is at most (k + products) 1.01 u."""
    slack = side * 2.0**-52 * (x.shape[-1] + products + 2)
    return np.asarray(x.sum(axis=-1) * (1 + slack) + side * _TINY * x.shape[-1])


def group_totals(x: Array, group: Array, groups: int, side: int) -> Array:
    """The sum of each group, taken exactly in whole multiples of a power of two."""
    sizes = np.bincount(group, abs(x), groups)
    unit = np.ldexp(1.0, np.frexp(np.maximum(sizes, 1e-200))[1] - 61)
    sums = np.ones(groups, np.int64)  # The one is for quotients that underflow.
    np.add.at(sums, group, np.ceil(x / (side * unit)[group]).astype(np.int64))
    return np.asarray(side * up(sums * unit))


class Interval:
    """Arrays of lower and upper ends. A plain number or array stands for itself, exactly."""

    __array_ufunc__ = None

    def __init__(self, lo: Any, hi: Any = None) -> None:
        self.lo, self.hi = lo, lo if hi is None else hi

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.lo[index], self.hi[index])

    def __neg__(self) -> "Interval":
        return Interval(-self.hi, -self.lo)

    def __abs__(self) -> "Interval":
        return Interval(np.maximum(np.maximum(self.lo, -self.hi), 0), np.maximum(-self.lo, self.hi))

    def __add__(self, other: Operand) -> "Interval":
        other = _interval(other)
        return Interval(down(self.lo + other.lo), up(self.hi + other.hi))

    def __sub__(self, other: Operand) -> "Interval":
        return self + -other

    def __rsub__(self, other: Operand) -> "Interval":
        return -self + other

    def __mul__(self, other: Operand) -> "Interval":
        return self._corners(np.multiply, _interval(other))

    def __truediv__(self, other: Operand) -> "Interval":
        other = _interval(other)
        if not np.all(other.lo > 0):
            raise FloatingPointError("a divisor may be zero")
        return self._corners(np.divide, other)

    __radd__, __rmul__ = __add__, __mul__

    def _corners(self, operation: np.ufunc, other: "Interval") -> "Interval":
        a, b = operation(self.lo, other.lo), operation(self.hi, other.lo)
        least, most = np.minimum(a, b), np.maximum(a, b)
        if other.hi is not other.lo:
            a, b = operation(self.lo, other.hi), operation(self.hi, other.hi)
            least, most = np.minimum(least, np.minimum(a, b)), np.maximum(most, np.maximum(a, b))
        return Interval(down(least), up(most))

    def map(self, rising: Any, *others: Operand) -> "Interval":
        """The range of a function of arrays and a side, which rises with each of its arguments."""
        ends = [self, *map(_interval, others)]
        return Interval(rising(*(x.lo for x in ends), -1), rising(*(x.hi for x in ends), 1))

    def sqrt(self) -> "Interval":
        return self.map(lambda x, side: np.maximum(rounded(np.sqrt(np.maximum(x, 0)), side), 0))

    def sum(self) -> "Interval":
        return self.map(total)

    def sums(self, group: Array, groups: int) -> "Interval":
        return self.map(lambda x, side: group_totals(x.ravel(), group.ravel(), groups, side))


def _interval(x: Operand) -> Interval:
    return x if isinstance(x, Interval) else Interval(x)


def where(condition: Array, a: Operand, b: Operand) -> Interval:
    return _interval(a).map(lambda x, y, _: np.where(condition, x, y), b)


def joined(*parts: Operand) -> Interval:
    ends = list(map(_interval, parts))
    return Interval(np.concatenate([x.lo for x in ends]), np.concatenate([x.hi for x in ends]))
