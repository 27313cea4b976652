import math

from bethe_opt.base.rounding import UNIT
from bethe_opt.model import variable
from tests.formulas import exact
from tests.formulas.draws import draws
from tests.formulas.exact import UNDERFLOW, mp


def close(found, true, units=8):
    return abs(found - true) <= units * UNIT * abs(true) + UNDERFLOW


def test_values_at_a_point_have_relative_accuracy():
    for draw in draws(400):
        z = draw.log_odds()
        off, on = exact.states(z)
        assert all(map(close, variable.states(z), (off, on))), z
        assert close(variable.softplus(z), exact.softplus(z)), z
        assert close(variable.entropy(z), exact.entropy(z)), z
        assert close(variable.angle(z), mp.asin(on - off)), z


def test_the_ends_of_the_line():
    assert (variable.states(-math.inf), variable.states(math.inf)) == ((1, 0), (0, 1))
    assert variable.entropy(math.inf) == variable.x_log_x(0.0) == 0
    assert 70 < variable.from_angle(variable.angle(math.inf)) < math.inf
    for z in (-20.0, -1e-9, 0.0, 3.0):
        assert math.isclose(variable.from_angle(variable.angle(z)), z, rel_tol=1e-11)


def test_widths_and_variances_have_relative_accuracy():
    for draw in draws(400):
        low, high = draw.interval()
        assert close(variable.width(low, high), exact.width(low, high), 12), (low, high)
        least = min(mp.fprod(exact.states(z)) for z in (low, high))
        assert close(variable.least_variance(low, high), least, 12), (low, high)


def test_the_divergence_is_bounded_from_above_within_three_per_cent():
    for draw in draws(600):
        z, origin = draw.interval()[:: draw.pick(1, -1)]
        true = exact.divergence(z, origin)
        assert true - UNDERFLOW <= variable.divergence(z, origin) <= 1.03 * true + UNDERFLOW


def test_the_chord_gap_is_bounded_from_above_within_three_per_cent():
    for draw in draws(600):
        low, high = draw.interval()
        true = exact.chord_gap(low, high)
        assert true - UNDERFLOW <= variable.chord_gap(low, high) <= 1.03 * true + 1e-257


def test_x_log_x_has_relative_accuracy():
    assert variable.x_log_x(0.0) == variable.x_log_x(1.0) == 0
    for draw in draws(2000):
        near_a_join = 2 ** (draw.pick(-0.5, -1, -1.5, 0)) * (
            1 - draw.size(1e-17, 0.1) * draw.sign()
        )
        x = draw.pick(draw.size(5e-324, 1), draw.rng.random(), near_a_join)
        assert close(variable.x_log_x(x), x * mp.log(x)), x
