"""Following a model as it changes: each solve started from the last, against cold solves."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Run, certified, heading, row
from bethe_opt import Model, generate


def series(run: Run) -> Iterator[str]:
    yield heading("Model", "From the last result", "Cold", "Ratio")
    for spec in run.rows(["complete:n=16,W=5", "sk:n=16,beta=1,field=0.1"]):
        base, last, warm, cold = generate(spec), None, 0.0, 0.0
        for beta in np.linspace(0.5, 1.5, 2 if run.trial else 20):
            model = Model(beta * base.theta, base.edges, beta * base.weights)
            last = certified(model, eps=1e-6, start=last)
            warm, cold = warm + last.seconds, cold + certified(model, eps=1e-6).seconds
        yield row(f"`{spec}`", warm, cold, warm / cold)
