"""`bethe-opt logz`: an interval on the true log Z."""

from functools import partial
from typing import Any

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, run, show
from bethe_opt.cli.model_input import ModelSource, model_input


@click.command()
@model_input
@click.option("--eps", default=1e-6, show_default=True, help="The width to reach, in nats.")
@click.option("--clamp", default=0, show_default=True, help="Variables to clamp before any others.")
@option.limits
@option.json
def command(source: ModelSource, as_json: bool, **options: Any) -> Exit:
    """Prove an interval on the true log Z of MODEL.

    The ends meet where variable elimination fits. Otherwise they narrow until the time limit, and
    the exit status is 3 if they are still more than eps apart.
    """
    from bethe_opt.studies.true_log_z import log_z_bounds

    found, status = run(
        partial(log_z_bounds, source.load(), **options), ["certified", "infeasible"]
    )
    show(found, as_json)
    return status
