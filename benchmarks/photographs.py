"""Segmentations of the photographs that come with scikit-image, beside BP and a single cut."""

from collections.abc import Iterator

import numpy as np
from skimage import color, data, filters

from benchmarks.common import Run, heading, row
from bethe_opt import Model, Stop, solve
from bethe_opt.local.propagation import propagate
from bethe_opt.methods.common.descent import best_of_corners
from bethe_opt.methods.common.plan import make_plan
from bethe_opt.methods.common.solver import Solver
from bethe_opt.model.bethe import messages_at, value
from bethe_opt.model.box import Box

_CASES = [("coins", w) for w in (5, 10, 20)] + [
    (name, 10) for name in ("camera", "page", "text", "moon", "chelsea")
]


def segmentation(name: str, coupling: float) -> Model:
    """The model of docs/tutorials/denoising.md."""
    image = getattr(data, name)()
    grey = color.rgb2gray(image) if image.ndim == 3 else image / 255
    index, y = np.arange(grey.size).reshape(grey.shape), grey.ravel()
    is_light = y > filters.threshold_otsu(grey)
    theta = ((y - y[~is_light].mean()) ** 2 - (y - y[is_light].mean()) ** 2) / (2 * 0.2**2)
    pairs = (index[:, :-1], index[:, 1:]), (index[:-1], index[1:])
    edges = np.concatenate([np.column_stack((a.ravel(), b.ravel())) for a, b in pairs])
    contrast = (y[edges[:, 0]] - y[edges[:, 1]]) ** 2
    return Model(theta, edges, coupling * np.exp(-contrast / (2 * contrast.mean())))


def _baselines(model: Model) -> list[float]:
    """-F from BP, at the ground state, and from BP that starts there."""
    network, far = model._network, np.full(model.n, 100.0)
    solver = Solver(lambda _: make_plan().builtin("flow"), Stop(), np.inf)
    state = best_of_corners(network, Box(-far, far), 0.0, solver)
    assert state is not None
    cold, warm = (
        propagate(network, messages, Stop(), tolerance=1e-6).z
        for messages in (np.zeros(2 * model.m), messages_at(network, state))
    )
    return [model.constant - value(network, z) for z in (cold, state, warm)]


def photographs(run: Run) -> Iterator[str]:
    cheap = "BP", "Cut", "Cut, then BP"
    yield heading("Image", "W", "Lower end", "Width", "Seconds", "Pixels proved", *cheap)
    for name, coupling in run.rows(_CASES):
        result = solve(model := segmentation(name, coupling), eps=0.1, memory_limit=2e9)
        low, high = result.box.T
        proved = f"{((low > 0.5) | (high < 0.5)).mean():.2%}"
        short = [f"{result.lower - found:z,.2f}" for found in _baselines(model)]
        reached = f"{result.lower:.3f}", result.width, result.seconds
        yield row(name, coupling, *reached, proved, *short)
