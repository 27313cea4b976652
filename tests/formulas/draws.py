"""Seeded arguments, ordinary and extreme, that crowd round the places where formulas change form."""

import math
import os

import numpy as np

EFFORT = int(os.environ.get("BETHE_OPT_TEST_EFFORT", "1"))
"""Multiplies the number of draws."""

_THRESHOLDS = [37, 150, 300, 345, 355, 600, 690, 709, 745, 1200, 1418, 1490, 12_640]


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def sign(self):
        return self.pick(-1.0, 1.0)

    def size(self, least, most):
        return math.exp(self.rng.uniform(math.log(least), math.log(most)))

    def coupling(self):
        near = self.pick(*_THRESHOLDS) + self.rng.normal(0, 5)
        sizes = self.size(1e-12, 1), self.size(0.1, 20), self.size(5, 200), self.size(100, 1e6)
        return self.sign() * self.pick(*sizes, near)

    def log_odds(self, *anchors):
        """Often at or close to plus or minus a sum of the anchors, where terms cancel."""
        if anchors and self.rng.random() < 0.6:
            centre = sum(self.pick(-1, 1, -1, 1, 0) * anchor for anchor in anchors)
            return centre + self.pick(0, self.size(1e-16, 1), self.size(0.1, 30)) * self.sign()
        near = self.pick(*_THRESHOLDS) + self.rng.normal(0, 5)
        sizes = 0.0, self.size(1e-17, 1), self.size(0.1, 5), self.size(1, 50), self.size(30, 1e4)
        return self.sign() * self.pick(*sizes, near)

    def reach(self, z):
        """A distance from z: anything from one ulp up."""
        ulps = math.ulp(max(abs(z), 1e-17)) * self.pick(1, 2, 50)
        widths = (
            self.size(1e-15, 0.01),
            self.size(0.005, 0.02),
            self.size(0.01, 10),
            self.size(1, 2e4),
        )
        return max(ulps, self.pick(0, *widths))

    def interval(self, *anchors):
        z = self.log_odds(*anchors)
        reach = self.reach(z)
        return self.pick((z, z + reach), (z - reach, z), (z - reach, z + reach))

    def within(self, low, high, *anchors):
        z = self.pick(low, high, self.rng.uniform(low, high), self.log_odds(*anchors))
        return min(max(z, low), high)


def draws(count, seed=0):
    return [Draw(seed)] * (count * EFFORT)
