"""Beliefs become an exact point even where nearly every table has zeros."""

import numpy as np

from bethe_opt import FactorGraph, Stop
from bethe_opt.factors import point
from bethe_opt.factors.presolve import presolve
from bethe_opt.factors.starts import centre


def test_the_neighbours_of_a_joint_fit_do_not_make_it_too_large():
    random, factors = np.random.default_rng(0), []
    allowed = random.integers(3, size=2000)
    for _ in range(1800):
        scope, logs = random.choice(2000, 3, replace=False), random.normal(0, 3, (3, 3, 3))
        logs[random.random(logs.shape) < 0.6] = -np.inf
        logs[tuple(allowed[scope])] = 0.0
        factors.append((scope, logs))
    core = presolve(FactorGraph.from_log_tables([3] * 2000, factors), 1e-3).core
    assert point.attained(core, point.mend(core, centre(core, Stop()))) > -np.inf
