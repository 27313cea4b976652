"""Backends that go wrong, each in one way. Runs import them, so this module stays light."""

import ctypes
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bethe_opt import Answer, Backend
from bethe_opt.base.clock import clock


def ranked(energy):
    """Every labelling, the best first. It does not call `evaluate`, so it leaves no trace."""

    def cost(x):
        tables = (energy.table(e)[x[i], x[j]] for e, (i, j) in enumerate(energy.edges))
        return sum(energy.unary(i)[label] for i, label in enumerate(x)) + sum(tables)

    return sorted(map(np.array, itertools.product(*map(range, energy.labels))), key=cost)


class Scripted(Backend):
    """Enumerates, after doing `act`. With `gate`, a folder, it leaves its process's id there and
    waits for a file named `open`, unless its seed is 0."""

    def __init__(self, *, act="nothing", gate=None, seed=0, threads=1):
        super().__init__(seed=seed, threads=threads)
        self.act, self.gate = act, gate

    def solve(self, energy, *, gap, stop, start=None):
        assert os.environ["OMP_NUM_THREADS"] == str(self.threads)
        print("noise on standard output")
        order = ranked(energy)
        if self.gate:
            Path(self.gate, f"{self.seed}-{os.getpid()}").touch()
            while self.seed and not Path(self.gate, "open").exists():
                time.sleep(0.02)
        if self.act == "raise":
            raise RuntimeError("<b>broken</b>")
        if self.act == "die":
            tempfile.mkdtemp()
            os.kill(os.getpid(), 9)
        if self.act == "hang":
            energy.evaluate(order[-1])
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path(self.gate, f"child-{child.pid}").touch()
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        if self.act == "hoard":
            with clock.paused():  # Fresh memory can be slow to fill.
                hoard = [np.ones(10**7) for _ in range(8)]
            time.sleep(600)
            del hoard
        if self.act == "compile":
            with clock.paused():
                time.sleep(2.5)
        if self.act == "sleep":  # and have a child do some work
            time.sleep(0.3)
            work = "import time\nwhile time.process_time() < 0.15: pass"
            subprocess.run([sys.executable, "-c", work], check=True)
        if self.act == "idle":  # as on a machine that gives it no turn
            time.sleep(0.5)
            assert not stop()
            while not stop():
                pass
        if self.act == "spin":
            while True:
                pass
        if self.act == "scribble":
            energy.unary_costs -= 1
        if self.act == "descend":
            for labels in order[::-1]:
                energy.evaluate(labels)
            return Answer("feasible", order[0])
        labels = order[-1] if self.act == "lie" else order[0]
        return Answer("optimal", labels, energy.evaluate(labels) + (self.act == "overstate"))


class Hasty(Backend):
    """Calls the first labelling optimal."""

    def solve(self, energy, *, gap, stop, start=None):
        return Answer("optimal", 0 * energy.labels, energy.evaluate(0 * energy.labels))
