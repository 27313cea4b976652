"""Where local methods go wrong, and how that compares with the Bethe approximation's own error."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from benchmarks.common import (
    Run,
    data_option,
    drawn,
    heading,
    output_option,
    row,
    segmentations,
    write_csv,
)
from bethe_opt import Model, audit, estimate, solve
from bethe_opt.base.plots import picture

_METHODS = ("bp", "cccp", "frank-wolfe")
_COUPLINGS = (1, 2, 4, 6, 8, 12)


def mean_errors(models: list[Model]) -> list[float]:
    """In log Z, then in marginals: the approximation's error, and each optimiser's."""
    rows = []
    for model in models:
        found = audit(model, eps=1e-4)
        if found.optimum.status != "certified" or found.bethe_error is None:
            raise click.ClickException("a model was not certified, or has no exact value")
        values = [found.bethe_error[0], *(m.optimiser_error[1] for m in found.methods)]
        marginals = [
            found.bethe_marginal_error,
            *(m.optimiser_marginal_error for m in found.methods),
        ]
        rows.append([*values, *marginals])
    means: list[float] = np.abs(np.array(rows)).mean(axis=0).tolist()
    return means


def segmentation(run: Run) -> Iterator[str]:
    yield heading("File", "log Z_B", "BP falls short by", "CCCP falls short by")
    for name, model in run.rows(segmentations(run.data).items()):
        best = solve(model, eps=1e-6).lower
        short = (f"{best - estimate(model, method).log_z:z.3f}" for method in _METHODS[:2])
        yield row(name, f"{best:.5f}", *short)


@click.command()
@data_option
@output_option
@click.option("--draws", default=8, show_default=True)
def errors(data: Path, output: Path, draws: int) -> None:
    """Errors against the strength of mixed couplings."""
    families = {
        "complete, n = 10": "complete:n=10",
        "5 x 5 grid": "grid:size=5",
        **{f"IEEE {n}": f"graph:file={data}/topologies/ieee{n}.txt" for n in (30, 57)},
    }
    names, rows = ["Bethe approximation", *_METHODS], []
    with picture(output / "errors.png", 2, len(families), sharex=True) as panels:
        for k, (title, family) in enumerate(families.items()):
            found = np.array([mean_errors(drawn(f"{family},W={w}", draws)) for w in _COUPLINGS])
            rows += [(title, w, *cells) for w, cells in zip(_COUPLINGS, found, strict=True)]
            for panel, lines in zip(panels[k :: len(families)], np.hsplit(found, 2), strict=True):
                panel.plot(_COUPLINGS, lines[:, 0], "k-o", ms=4)
                panel.plot(_COUPLINGS, lines[:, 1:], "--", marker=".")
            panels[k].set(title=title, ylabel="mean |error| in log Z")
            panels[k + len(families)].set(xlabel="W", ylabel="mean |error| in marginals")
        panels[0].legend([names[0], *(f"{name}, from the optimum" for name in _METHODS)])
    columns = [f"{what} {name}" for what in ("log_z", "marginals") for name in names]
    write_csv(output / "errors.csv", ["family", "W", *columns], rows)
