"""`bethe-opt inspect`."""

from dataclasses import asdict
from typing import Any

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import print_json
from bethe_opt.cli.model_input import ModelSource, model_input


@click.command()
@model_input
@option.plan
@option.json
def command(source: ModelSource, as_json: bool, **options: Any) -> None:
    """Show what solve would do with MODEL, without solving."""
    from bethe_opt.search.inspection import inspect

    found = inspect(source.load(), **options)
    if as_json:
        print_json(asdict(found))
    else:
        click.echo(found)
