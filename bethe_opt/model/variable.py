"""Formulas of one binary variable, whose position q is always held as its log-odds z."""

import math

import numpy as np

from bethe_opt.base.kernels import kernel

_LOG_TWO = math.log(2)
_ONE, _ROOT_HALF, _TWO_TO_52 = np.array([1, 0.5**0.5, 2.0**52]).view(np.int64).tolist()
"""The bits of three doubles."""


@kernel
def states(z: float) -> tuple[float, float]:
    """(1 - q, q), each with relative accuracy."""
    odds = math.exp(-abs(z))
    likely = 1.0 / (1.0 + odds)
    return (odds * likely, likely) if z >= 0 else (likely, odds * likely)


@kernel
def softplus(z: float) -> float:
    """log(1 + e^z)."""
    return max(z, 0.0) + math.log1p(math.exp(-abs(z)))


@kernel(forceinline=True)
def x_log_x(x: float) -> float:
    """x log x for x >= 0. It has no branch and calls no library, so loops over it are vectorised.

    x = 2^k m with m near 1, and log m = 2 atanh(s) for s = (m - 1) / (m + 1), so |s| < 0.172.
    """
    shifted = np.float64(x).view(np.uint64) + np.uint64(_ONE - _ROOT_HALF)
    m = np.uint64((shifted & np.uint64(2**52 - 1)) + np.uint64(_ROOT_HALF)).view(np.float64)
    k = np.uint64(shifted >> np.uint64(52) | np.uint64(_TWO_TO_52)).view(np.float64) - (
        2.0**52 + 1023
    )
    s = (m - 1) / (m + 1)
    t = s * s
    u = t * t
    even = 1 + u * (1 / 5 + u * (1 / 9 + u * (1 / 13 + u * (1 / 17))))
    odd = 1 / 3 + u * (1 / 7 + u * (1 / 11 + u * (1 / 15 + u * (1 / 19))))
    return float(x * (k * _LOG_TWO + 2 * s * (even + t * odd)))


@kernel
def entropy(z: float) -> float:
    """H(q), with relative accuracy."""
    odds = math.exp(-abs(z))
    return math.log1p(odds) + abs(z) * odds / (1.0 + odds) if odds > 0.0 else 0.0


@kernel
def width(low: float, high: float) -> float:
    """q(high) - q(low) for low <= high, with relative accuracy."""
    return -states(high)[1] * states(low)[0] * math.expm1(low - high)


@kernel
def least_variance(low: float, high: float) -> float:
    """The least q (1 - q) over an interval."""
    off, on = states(max(abs(low), abs(high)))
    return off * on


@kernel
def divergence(z: float, origin: float) -> float:
    """An upper bound on KL(q(z) || q(origin)), accurate in relative terms."""
    low, high = min(z, origin), max(z, origin)
    if high - low < 0.01:  # The exact formula cancels; KL <= width^2 / (2 min v).
        return _variance_bound(low, high) / 2
    if low + high > 0:  # Mirror, so that the terms are small when the result is.
        z, origin = -z, -origin
    off, on = states(z)
    rare = on * (softplus(-origin) - softplus(-z))
    return (rare + off * (softplus(origin) - softplus(z))) * (1 + 1e-6)


@kernel
def chord_gap(low: float, high: float) -> float:
    """An upper bound on the height of H above its chord, accurate in relative terms."""
    if high - low < 0.01:
        return _variance_bound(low, high) / 8
    if low + high > 0:
        low, high = -high, -low
    if high < -600.0:  # The formula below would underflow.
        return entropy(high)
    # H is furthest above the chord where they are parallel, and H'(q) = -z.
    top = -(entropy(high) - entropy(low)) / width(low, high)
    return max(divergence(low, top), divergence(high, top))


@kernel
def _variance_bound(low: float, high: float) -> float:
    """At least width^2 / min v: the width is at most max v times d = high - low, and v changes by
    a factor of at most e^d."""
    d = high - low
    return least_variance(low, high) * d * d * math.exp(2 * d) * (1 + 1e-6)


@kernel
def angle(z: float) -> float:
    """2 arcsin sqrt(q) - pi / 2, the coordinate in which H has unit curvature."""
    return 2.0 * math.atan(math.tanh(z / 4))


@kernel
def from_angle(angle: float) -> float:
    """The log-odds at an angle; huge but finite at the ends."""
    return 2.0 * math.asinh(math.tan(angle))
