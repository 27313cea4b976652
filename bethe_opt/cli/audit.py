"""`bethe-opt audit`."""

from dataclasses import replace
from typing import Any

import click

from bethe_opt.base.errors import InputError
from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, print_json
from bethe_opt.cli.model_input import ModelSource, model_input


@click.command()
@model_input
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="bp|cccp|frank-wolfe",
    help="Repeat it.  [default: all three]",
)
@click.option(
    "--marginals", metavar="FILE", help="Your own P(x = 1): numbers, a CSV table or a MAR result."
)
@click.option("--eps", type=float, default=1e-6, show_default=True, help="For the optimum.")
@option.limits
@option.json
def command(
    source: ModelSource,
    methods: tuple[str, ...],
    marginals: str | None,
    as_json: bool,
    **options: Any,
) -> Exit:
    """Split local methods' error into the optimiser's and Bethe's.

    MODEL may also be a family, such as complete:n=8,W=2,5,seed=0..4. The time limit is for each
    run. The exit status is 3 if an optimum was not certified.
    """
    from bethe_opt.factors.graph import FactorGraph
    from bethe_opt.formats.marginals import read_distributions, read_marginals
    from bethe_opt.formats.specs import is_spec, members_of
    from bethe_opt.search.interval import BetheInterval
    from bethe_opt.studies.audit import LOCAL_METHODS, audit

    names = members_of(source.model) if is_spec(source.model) else [source.model]
    if marginals and len(names) > 1:
        raise InputError("--marginals speaks of one model, so it cannot go with a family")
    records, status, unfinished = [], Exit.DONE, {}
    for name in names:
        try:
            model = replace(source, model=name).load()
            read: Any = read_distributions if isinstance(model, FactorGraph) else read_marginals
            own = read(marginals, model) if marginals else None
            found = audit(model, methods=methods or LOCAL_METHODS, marginals=own, **options)
        except KeyboardInterrupt as interruption:  # what is known by now is still given
            status, optimum = Exit.INTERRUPTED, getattr(interruption, "result", None)
            if isinstance(optimum, BetheInterval):
                unfinished = {"interrupted": {"model": name, **optimum.to_dict()}}
                if not as_json:
                    click.echo(f"{name}\n{optimum}")
            click.echo(f"Interrupted during the audit of {name}.", err=True)
            break
        if found.optimum.status != "certified":
            status = Exit.UNFINISHED
        records.append({"model": name, **found.to_dict()})
        if not as_json:
            click.echo(f"{name}\n{found}\n" if len(names) > 1 else found)
    if as_json:
        print_json({"audits": records, **unfinished})
    return status
