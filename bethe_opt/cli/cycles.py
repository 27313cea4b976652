"""`bethe-opt cycles`: the Bethe optimum over the cycle polytope."""

from functools import partial
from typing import Any

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, run, show
from bethe_opt.cli.model_input import ModelSource, model_input


@click.command()
@model_input
@option.eps
@option.backend
@option.time_limit
@option.json
def command(source: ModelSource, as_json: bool, **options: Any) -> Exit:
    """Prove an interval on the Bethe optimum of MODEL over the cycle polytope.

    That is the greatest -F among tables that are consistent round every cycle. The exit status is
    3 if the ends are more than eps apart.
    """
    from bethe_opt.studies.cycles import cycle_relaxation

    found, status = run(partial(cycle_relaxation, source.pairwise("cycles"), **options))
    show(found, as_json)
    return status
