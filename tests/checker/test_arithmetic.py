"""Every enclosure of the checker holds the value that mpmath gives, and is narrow."""

import itertools
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from mpmath import mpf

from bethe_opt_check import formulas, interval
from bethe_opt_check.interval import Interval


@pytest.fixture(autouse=True)
def _as_in_a_check():
    with mpmath.workdps(400), np.errstate(all="ignore", invalid="raise"):
        yield


def sizes(count, seed, low=-18, high=2.8):
    return 10 ** np.random.default_rng(seed).uniform(low, high, count)


def signed(count, seed, **span):
    return sizes(count, seed, **span) * np.random.default_rng(seed + 99).choice([-1, 1], count)


def assert_encloses(found, exact, width):
    for lo, hi, x, room in zip(found.lo, found.hi, exact, width + 0 * found.lo, strict=True):
        assert mpf(lo) <= x <= mpf(hi)
        assert hi - lo <= room


KNOTS = np.concatenate([np.nextafter(np.arange(257) / 256, towards) for towards in (0, 1)])
EVENLY = np.random.default_rng(0).random(1500)


@pytest.mark.parametrize(
    ("function", "exact", "x"),
    [
        (
            interval.exp,
            mpmath.exp,
            [*signed(500, 1), *(1400 * EVENLY - 700), 0, -699.9, -746, -1e4],
        ),
        (interval.log1p, mpmath.log1p, [*sizes(300, 2, -320, 0), *EVENLY, *KNOTS, 0, 1]),
        (interval.rise, lambda x: -mpmath.expm1(-x), [*sizes(500, 3), *EVENLY / 50, *KNOTS, 0, 40]),
        (interval.log, mpmath.log, [*sizes(500, 4, -320, 300), *(EVENLY + 0.5), 5e-324, 1]),
    ],
)
def test_elementary_functions(function, exact, x):
    with mpmath.workdps(40):
        values = [exact(mpf(float(one))) for one in x]
    least = 1 if function is interval.log else 1e-280
    width = 4e-15 * np.maximum(np.abs(np.array(values, float)), least)
    assert_encloses(Interval(np.array(x, float)).map(function), values, width)


def test_the_fast_tail_is_near_the_true_one():
    x = np.array([*signed(300, 5), *(3 * EVENLY), *(KNOTS + 1 / 512), 0, 40, 41, 1e300])
    with mpmath.workdps(40):
        values = [mpmath.log1p(mpmath.exp(-abs(mpf(one)))) for one in x]
    near = interval.near_tail(x)
    assert_encloses(Interval(near - interval.NEAR / 2, near + interval.NEAR / 2), values, np.inf)


def test_the_ends_of_the_range_of_doubles():
    assert interval.exp(np.array([701.0, 1e30]), 1).tolist() == [np.inf, np.inf]
    assert mpf(interval.exp(np.array([1e30]), -1)[0]) <= mpmath.exp(701)
    x = np.array([0, 5e-324, 2.0**-1022, 1, 2 - 2.0**-52, 2.0**1000, *sizes(200, 5, -300, 300)])
    x = np.concatenate((x, -x))
    assert (interval.up(x) > x).all()
    assert (interval.down(x) < x).all()


def test_operations_and_sums_against_fractions():
    a, b = np.sort(signed(400, 6).reshape(2, -1), axis=0), np.sort(sizes(400, 7).reshape(2, -1), 0)
    for operation in ("__add__", "__sub__", "__mul__", "__truediv__"):
        found = getattr(Interval(*a), operation)(Interval(*b))
        for k, i, j in itertools.product(range(200), (0, 1), (0, 1)):
            exact = getattr(Fraction(a[i, k]), operation)(Fraction(b[j, k]))
            assert Fraction(found.lo[k]) <= exact <= Fraction(found.hi[k])
    x, group = signed(3000, 8, high=15), np.arange(3000) % 7
    exact = [mpmath.fsum(map(mpf, x[group == k])) for k in range(8)]
    assert_encloses(Interval(x).sums(group, 8), exact, 2e-15 * np.abs(x).sum())
    with pytest.raises(FloatingPointError):
        Interval(1.0) / Interval(-1.0, 1.0)


def test_an_entry_of_an_interval_keeps_both_ends():
    entry = Interval(np.array([1.0, 2]), np.array([3.0, 4]))[1]
    assert (entry.lo, entry.hi) == (2, 4)


def test_positive_sums_allow_for_their_length_and_for_rounded_products():
    x = np.tile(np.append(1, np.full(900, 0.9 * 2.0**-53))[:, None], 2).T  # summed one by one
    assert (interval.positive_sums(x, 1) - 1 >= 900 * x[0, 1]).all()
    assert interval.positive_sums(np.ones(1), 1, products=50) - 1 >= 50 * 2.0**-53


def chance(z):
    return 1 / (1 + mpmath.exp(-mpf(z)))


def entropy(*masses):
    return -sum(p * mpmath.log(p) for p in masses)


def table(w, z_i, z_j):
    """(mu00, mu01, mu10, mu11), from the quadratic that the odds ratio sets."""
    a, b, alpha = chance(z_i), chance(z_j), mpmath.expm1(w)
    middle = 1 + alpha * (a + b)
    both = (middle - mpmath.sqrt(middle**2 - 4 * alpha * (1 + alpha) * a * b)) / (2 * alpha)
    return 1 - a - b + both, b - both, a - both, both


def correlation(w, z_i, z_j):
    a, b = chance(z_i), chance(z_j)
    return abs(table(w, z_i, z_j)[3] - a * b) / mpmath.sqrt(a * (1 - a) * b * (1 - b))


def edges(count, seed):
    """Couplings and log-odds, many of them on or beside the crease of a strong edge."""
    w, z_i, z_j = (signed(count, seed + k, low=-3, high=2) for k in range(3))
    near = np.sign(w) * z_i + signed(count, seed + 3, high=0) * (np.arange(count) % 2)
    return 2 * w, z_i, np.where(np.arange(count) % 3, z_j, near)


def test_formulas_of_a_variable():
    z, other = signed(150, 10, low=-3, high=2.5), signed(150, 11, low=-3, high=2.5)
    pairs = [(chance(a), chance(b)) for a, b in zip(z, other, strict=True)]
    assert_encloses(formulas.chance(z), [q for q, _ in pairs], 5e-15)
    assert_encloses(formulas.entropy(z), [entropy(q, 1 - q) for q, _ in pairs], 1e-14)
    exact = [-q * mpmath.log(p) - (1 - q) * mpmath.log(1 - p) - entropy(q, 1 - q) for q, p in pairs]
    assert_encloses(formulas.divergence(z, other), exact, 2e-14 * (1 + abs(z) + abs(other)))
    for found, (q, p) in zip(formulas.width(*np.sort([z, other], 0)), pairs, strict=True):
        assert abs(q - p) <= found <= abs(q - p) * (1 + 1e-13)


def test_cavities_messages_and_edge_terms():
    w, z_i, z_j = edges(300, 20)
    tables = [table(*edge) for edge in zip(w, z_i, z_j, strict=True)]
    size = 1 + abs(w) + abs(z_i) + abs(z_j)
    y_i = [c / 2 + mpmath.log(mu[2] / mu[0]) for c, mu in zip(w, tables, strict=True)]
    assert_encloses(formulas.cavity(w, z_i, z_j), y_i, 3e-14 * size)
    heard = formulas.message(w, formulas.cavity(w, z_j, z_i))
    assert_encloses(heard, [z - y for z, y in zip(z_i, y_i, strict=True)], 3e-14 * size)
    q = formulas.chance(z_i), formulas.chance(z_j)
    floors = formulas.edge_floor(w, *q, *formulas.guess_cavities(w, z_i, z_j))
    exact = [-c / 2 * (mu[0] + mu[3]) - entropy(*mu) for c, mu in zip(w, tables, strict=True)]
    assert_encloses(Interval(floors, floors + 2e-14 * size), exact, np.inf)


def test_correlations_on_rectangles():
    w, z_i, z_j = edges(60, 30)
    i, j = (Interval(z, z + sizes(60, 31 + k, -9, 1)) for k, z in enumerate((z_i, z_j)))
    (most, stiffness), least = (
        formulas.greatest_correlation(w, i, j),
        formulas.least_correlation(w, i, j),
    )
    for k in range(60):
        grid = itertools.product(np.linspace(i.lo[k], i.hi[k], 4), np.linspace(j.lo[k], j.hi[k], 4))
        found = [correlation(w[k], *point) for point in grid]
        assert min(found) - 1e-12 <= least[k] <= min(found)
        assert max(found) <= most[k]
        assert max(found) ** 2 / (1 - max(found) ** 2) <= stiffness[k]
    point = formulas.greatest_correlation(w, Interval(z_i), Interval(z_j))[0]
    exact = [correlation(*edge) for edge in zip(w, z_i, z_j, strict=True)]
    assert_encloses(Interval(point - 1e-12, point), exact, np.inf)
