"""Enclosures of the terms of F at exact log-odds z. docs/theory/checker.md has the notation."""

from typing import Any

import numpy as np

from bethe_opt_check.interval import (
    NEAR,
    Array,
    Interval,
    down,
    exp,
    log,
    log_add,
    near_tail,
    rise,
    rounded,
    up,
    where,
)


def chance(z: Array) -> Interval:
    """q = 1 / (1 + e^-z)."""
    odds = Interval(-abs(z)).map(exp)
    return where(z < 0, odds, 1.0) / (odds + 1)


def softplus(z: Array) -> Interval:
    return Interval(z).map(log_add, 0.0)


def entropy(z: Array) -> Interval:
    return softplus(-abs(z)) + chance(-abs(z)) * abs(z)


def divergence(z: Array, origin: Array) -> Interval:
    """KL(q(z) || q(origin))."""
    on, off = softplus(-origin) - softplus(-z), softplus(origin) - softplus(z)
    return chance(z) * on + chance(-z) * off


def width(a: Array, b: Array) -> Array:
    """At least q(b) - q(a), for a <= b."""
    return np.asarray(up(up(chance(b).hi * chance(-a).hi) * rise(up(b - a), 1)))


def over_variance(x: Array, a: Array, b: Array) -> Array:
    """At least x^2 / (q (1 - q)) throughout [a, b]. It may be infinite."""
    far = np.maximum(abs(a), abs(b))
    return np.asarray(up(up(x * x) / np.maximum((chance(far) * chance(-far)).lo, 0.0)))


def message_above(half: Array, y: Array) -> Array:
    """At least BP's message for the cavity y and the coupling 2 half >= 0. It is odd in y."""
    plain = np.minimum(np.maximum(y, -half), half)
    return np.asarray(up(plain + (near_tail(y + half) - near_tail(y - half) + 2.5 * NEAR)))


def message(w: Array, y: Interval) -> Interval:
    y = where(w < 0, -y, y)
    return Interval(-message_above(abs(w) / 2, -y.lo), message_above(abs(w) / 2, y.hi))


def partition(w: Any, y_i: Any, y_j: Any, side: int) -> Any:
    """A = log(e^(W/2) + e^y_i + e^y_j + e^(y_i + y_j + W/2)), which rises with all three."""
    on = rounded(y_i + log_add(0.0, rounded(y_j + w / 2, side), side), side)
    return log_add(log_add(w / 2, y_j, side), on, side)


def edge_floor(w: Array, q_i: Interval, q_j: Interval, y_i: Array, y_j: Array) -> Array:
    """At most g - H_i - H_j, whatever the cavities."""
    on_i, on_j = (down(np.minimum(y * q.lo, y * q.hi)) for y, q in ((y_i, q_i), (y_j, q_j)))
    return np.asarray(down(down(on_i + on_j) - partition(w, y_i, y_j, 1)))


def guess_cavities(w: Array, z_i: Array, z_j: Array) -> tuple[Array, Array]:
    """Cavities that make `edge_floor` tight, in plain floats. Nothing rests on them."""
    sign, size = np.where(w < 0, -1.0, 1.0), np.minimum(abs(w), 600.0)
    a, b = np.clip(z_i, -45, 45) / 2, sign * np.clip(z_j, -45, 45) / 2
    strength = np.exp(size / 2)
    apart, along = strength * np.sinh(a - b), np.sinh(a + b) / strength
    beyond = np.sign(apart) * (abs(w) - size) / 2
    y_i = a + np.arcsinh((along + apart) / (2 * np.cosh(b))) + beyond
    return y_i, sign * (b + np.arcsinh((along - apart) / (2 * np.cosh(a))) - beyond)


def cavity(w: Array, z_i: Array, z_j: Array) -> Interval:
    """The true y_i. Its two terms are held as logarithms, and scaled by the larger."""
    logs, signs = [], [np.sign(z_i - z_j), np.sign(z_i + z_j)]
    for coupling, other, sign in ((w, -z_j, signs[0]), (-w, z_j, signs[1])):
        x = abs(Interval(z_i) + other)
        size = (x + coupling - abs(z_j)) * 0.5 - softplus(-abs(z_j))
        # A term that is exactly 0 must not set the scale. Its sign cancels it.
        logs.append(where(sign == 0, -800.0, size + where(sign == 0, 1.0, x).map(rise).map(log)))
    top = np.maximum(np.maximum(logs[0].hi, logs[1].hi), 0.0)
    scaled = ((logs[0] - top).map(exp) * signs[0] + (logs[1] - top).map(exp) * signs[1]) * 0.5
    one = Interval(-2 * top).map(exp)

    def asinh(x: Array, side: int) -> Array:
        size = (Interval(x) * x + one).sqrt() + abs(x)
        size = Interval(np.maximum(log(size.lo, -1), -top), log(size.hi, 1)) + top
        size = where(x < 0, -size, size)
        return np.asarray(size.hi if side > 0 else size.lo)

    return Interval(asinh(scaled.lo, -1), asinh(scaled.hi, 1)) + z_i / 2


def _spread(w: Array, z_i: Array, z_j: Interval, side: int) -> Array:
    """A bound on N = cosh(d/2) - 1 + e^-W (1 + cosh(s/2)), for W >= 0. It may be infinite."""
    d, s = (x.hi if side > 0 else x.lo for x in (abs(z_j - z_i), abs(z_j + z_i)))

    def bound(x: Any) -> Any:
        return rounded(x, side)

    apart = bound(bound(rise(d / 2, side) ** 2) * exp(d / 2, side))
    along = bound(exp(bound(s / 2 - w), side) + exp(bound(-s / 2 - w), side))
    return np.asarray(np.maximum(bound(bound(apart + along) / 2 + exp(-w, side)), 0.0))


def _correlation(w: Array, spread: Array, side: int) -> tuple[Array, Array]:
    """Bounds on rho and on rho^2 / (1 - rho^2), from the opposite bound on N."""
    d, n = rise(w, side), np.minimum(spread, 1e150)
    root = rounded(np.sqrt(np.maximum(rounded(n * rounded(n + 2 * d, -side), -side), 0)), -side)
    root = np.maximum(root, 0.0)
    rho = rounded(d / np.maximum(rounded(rounded(d + n, -side) + root, -side), 0.0), side)
    rho = np.clip(rho + side * 1e-149, 0.0, 1.0)  # That covers the cap on N.
    return rho, rounded(rounded(rho * d, side) / (2 * root), side)


def greatest_correlation(w: Array, i: Interval, j: Interval) -> tuple[Array, Array]:
    """At least |rho|, and at least the stiffness, throughout a rectangle."""
    w, j = abs(w), where(w < 0, -j, j)
    near_i, near_j = np.clip(0.0, i.lo, i.hi), np.clip(0.0, j.lo, j.hi)
    first = abs(near_i) >= abs(near_j)
    z, other = np.where(first, near_i, near_j), where(first, j, i)
    best = message(2 * w, Interval(z)).map(lambda x, _: np.clip(x, other.lo, other.hi))
    return _correlation(w, _spread(w, z, best, -1), 1)


def least_correlation(w: Array, i: Interval, j: Interval) -> Array:
    """At most |rho| throughout a rectangle."""
    w, j = abs(w), where(w < 0, -j, j)
    corners = np.stack((i.lo, i.lo, i.hi, i.hi)), Interval(np.stack((j.lo, j.hi, j.lo, j.hi)))
    return _correlation(w, _spread(w, *corners, 1).max(axis=0), -1)[0]


def concave_share(w: Array) -> Array:
    """At least the c for which g - c (H_i + H_j) is convex."""
    return np.asarray(up(rise(up(abs(w) / 2), 1) / 2))


def plane(
    w: Interval, y_i: Array, y_j: Array, share_i: Interval, share_j: Interval
) -> tuple[Interval, Interval, Interval]:
    """The constant and the two slopes of the plane that touches g - (1 - share) . H at the
    marginals which these cavities give."""
    half = w * 0.5
    off_i, on_i = half.map(log_add, y_j), (half + y_j).map(log_add, 0.0) + y_i
    off_j, on_j = half.map(log_add, y_i), (half + y_i).map(log_add, 0.0) + y_j
    whole = off_i.map(log_add, on_i)
    constant = share_i * (whole - off_i) + share_j * (whole - off_j) - whole
    return constant, y_i - share_i * (on_i - off_i), y_j - share_j * (on_j - off_j)
