"""Formulas of one edge with coupling W, in forms that survive any W and any log-odds."""

import math

from bethe_opt.base.arrays import Floats
from bethe_opt.base.kernels import kernel
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.model.variable import x_log_x

Pair = tuple[float, float]
BATCH = 264
"""The columns of a batch: few enough to stay in the fastest cache."""


@kernel
def message(w: float, cavity: float) -> float:
    """BP's message, log((1 + e^(h + W/2)) / (e^(W/2) + e^h)), for the cavity log-odds h."""
    a, b = abs(w) / 2, abs(cavity)
    size = min(a, b) + math.log((1.0 + math.exp(-a - b)) / (1.0 + math.exp(-abs(a - b))))
    return size if (w >= 0) == (cavity >= 0) else -size


@kernel(forceinline=True)
def table(
    w: float, damped: float, i0: float, i1: float, j0: float, j1: float
) -> tuple[float, float, float, float]:
    """The best (mu00, mu01, mu10, mu11) with marginals (i0, i1) and (j0, j1); damped = e^-|W|.

    No entry is formed by subtraction. An entry that underflows is too small to matter to F.
    """
    if w < 0:
        j0, j1 = j1, j0
    r = damped
    ahead, excess = i1 * j0 - i0 * j1, i1 * j1 - i0 * j0  # q_i - q_j and q_i + q_j - 1
    d, p = abs(ahead), abs(excess)
    low, high = min(i1, j1), min(i0, j0)
    b = d + r * (low + high)
    off = 2 * r * low * high / max(b + math.sqrt(b * b + 4 * (1 - r) * r * low * high), 1e-150)
    u, v = (i1, j1) if excess < 0 else (i0, j0)
    root = math.sqrt(d * d + 2 * (u + v) * r * p + r * r * p * p + 4 * r * u * v)
    on = 2 * u * v / max(u + v + r * p + root, 1e-150)
    mu00, mu11 = on + max(-excess, 0.0), on + max(excess, 0.0)
    mu01, mu10 = off + max(-ahead, 0.0), off + max(ahead, 0.0)
    return (mu00, mu01, mu10, mu11) if w >= 0 else (mu01, mu00, mu11, mu10)


@kernel(forceinline=True)
def pair_energy(w: float, damped: float, i0: float, i1: float, j0: float, j1: float) -> float:
    """f = -(W/2) P(x_i = x_j) - the entropy of the best table. The term of F is g = f + H_i + H_j."""
    mu00, mu01, mu10, mu11 = table(w, damped, i0, i1, j0, j1)
    return x_log_x(mu00) + x_log_x(mu01) + x_log_x(mu10) + x_log_x(mu11) - w / 2 * (mu00 + mu11)


@kernel
def pair_energies(batch: Floats, out: Floats) -> None:
    """`pair_energy` of each column's first six rows, plus its seventh. This loop is vectorised."""
    for k in range(len(out)):
        f = pair_energy(
            batch[0, k], batch[1, k], batch[2, k], batch[3, k], batch[4, k], batch[5, k]
        )
        out[k] = f + batch[6, k]


@kernel
def cavity(w: float, z_i: float, z_j: float) -> float:
    """The cavity log-odds y_i = df/dq_i, which solves z_i = y_i + message(W, y_j) and its twin:

    y_i = z_i/2 + asinh((e^(W/2) sinh((z_i - z_j)/2) + e^(-W/2) sinh((z_i + z_j)/2)) / (2 cosh(z_j/2)))

    The two terms differ in sign only if their product is at most 1/4, so nothing large cancels.
    """
    minus, plus = z_i - z_j, z_i + z_j
    first, second = (w + abs(minus) - abs(z_j)) / 2, (-w + abs(plus) - abs(z_j)) / 2
    a = math.copysign(math.expm1(-abs(minus)), minus)
    b = math.copysign(math.expm1(-abs(plus)), plus)
    scale = 2 * (1 + math.exp(-abs(z_j)))
    if max(first, second) < 300:
        return z_i / 2 + math.asinh((a * math.exp(first) + b * math.exp(second)) / scale)
    first, second = first + math.log(abs(a)), second + math.log(abs(b))
    top = max(first, second, 0.0)
    a, b = math.copysign(math.exp(first - top), a), math.copysign(math.exp(second - top), b)
    if top < 300:
        return z_i / 2 + math.asinh((a + b) / scale * math.exp(top))
    return z_i / 2 + math.copysign(top + math.log(2 * abs(a + b) / scale), a + b)


@kernel
def stiffness(w: float, y_i: float, y_j: float) -> float:
    """rho^2 / (1 - rho^2) for the table's correlation rho; it falls as |y_i| or |y_j| grows.

    This is sinh^2(W/2) / (1 + cosh(W/2) (cosh y_i + cosh y_j) + cosh y_i cosh y_j), with both
    parts divided by e^|W| / 4. It may overflow to infinity.
    """
    a, s, t = abs(w) / 2, abs(y_i), abs(y_j)
    ca, cs, ct = 1 + math.exp(-2 * a), 1 + math.exp(-2 * s), 1 + math.exp(-2 * t)
    below = ca * (cs * math.exp(s - a) + ct * math.exp(t - a)) + cs * ct * math.exp(s + t - 2 * a)
    return math.expm1(-2 * a) ** 2 / (4 * math.exp(-2 * a) + below)


@kernel
def cavity_ranges(
    w: float, low_i: float, high_i: float, low_j: float, high_j: float
) -> tuple[float, float, float, float]:
    """The ranges of |y_i| and |y_j| over a rectangle, rounded outwards: (least, most) for each."""
    if w < 0:
        w, low_j, high_j = -w, -high_j, -low_j
    # y_i rises with q_i and falls with q_j, so two corners give both ranges.
    least_i, most_i = cavity(w, low_i, high_j), cavity(w, high_i, low_j)
    least_j, most_j = low_j - message(w, most_i), high_j - message(w, least_i)
    error = ROUNDING * (1 + w + max(-low_i, high_i) + max(-low_j, high_j))
    return (
        max(least_i - error, -most_i - error, 0.0),
        max(-least_i, most_i) + error,
        max(least_j - error, -most_j - error, 0.0),
        max(-least_j, most_j) + error,
    )


@kernel
def greatest_stiffness(w: float, low_i: float, high_i: float, low_j: float, high_j: float) -> float:
    """An upper bound on rho^2 / (1 - rho^2) over a rectangle."""
    y_i, _, y_j, _ = cavity_ranges(w, low_i, high_i, low_j, high_j)
    return stiffness(w, y_i, y_j) * (1 + ROUNDING * (1 + abs(w) + y_i + y_j))


@kernel
def is_moderate(w: float, low_i: float, high_i: float, low_j: float, high_j: float) -> bool:
    """Whether the tables on a rectangle have entries with a relative error below 1e-10."""
    return 1e-3 < abs(w) < 20 and max(-low_i, high_i, -low_j, high_j) < 100


@kernel(forceinline=True)
def moderate_stiffness(w: float, low_i: Pair, high_i: Pair, low_j: Pair, high_j: Pair) -> float:
    """`greatest_stiffness` several times faster, where `is_moderate`. Each end is (1 - q, q).

    The cavities' exponentials are ratios of the corners' tables, so no logarithm is needed.
    """
    if w < 0:
        low_j, high_j = (high_j[1], high_j[0]), (low_j[1], low_j[0])
    root = math.exp(-abs(w) / 2)
    r = root * root
    a00, a01, a10, _ = table(1.0, r, low_i[0], low_i[1], high_j[0], high_j[1])
    b00, b01, b10, _ = table(1.0, r, high_i[0], high_i[1], low_j[0], low_j[1])
    a, b = 1 / (a00 * root), 1 / (b00 * root)
    odds_i, odds_j = min(max(a10 * a, 1.0), b10 * b), min(max(b01 * b, 1.0), a01 * a)
    c_i, c_j = odds_i + 1 / odds_i, odds_j + 1 / odds_j
    return (1 - r) ** 2 / (r * (4 + c_i * c_j) + root * (1 + r) * (c_i + c_j)) * (1 + 1e-8)
