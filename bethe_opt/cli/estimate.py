"""`bethe-opt estimate`: a classical estimate of log Z."""

from functools import partial
from typing import Any

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, run, show
from bethe_opt.cli.model_input import ModelSource, model_input


@click.command()
@model_input
@click.option(
    "--method",
    default="bp",
    show_default=True,
    metavar="bp|cccp|frank-wolfe|trw|exact",
    help="See above.",
)
@click.option(
    "--damping", default=0.0, show_default=True, help="BP and TRW: the old value's share."
)
@click.option(
    "--schedule",
    default="sequential",
    show_default=True,
    metavar="sequential|parallel|worklist",
    help="BP: the order of the updates.",
)
@click.option("--restarts", default=0, show_default=True, help="BP: runs from random messages.")
@click.option("--tolerance", type=float, help="[default: 1e-9; for frank-wolfe, 1e-3]")
@click.option("--max-iterations", type=int, help="[default: 3000; trw, 10000; cccp, 100000]")
@option.limits
@option.json
def command(source: ModelSource, as_json: bool, **options: Any) -> Exit:
    """Estimate log Z of MODEL by a classical method.

    bp, cccp and frank-wolfe seek a local optimum of the Bethe approximation. trw gives an upper
    bound. exact is variable elimination. The exit status is 3 if the method did not converge.
    """
    from bethe_opt.studies.estimate import estimate

    found, status = run(partial(estimate, source.load(), **options), ["converged"])
    show(found, as_json)
    return status
