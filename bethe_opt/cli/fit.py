"""`bethe-opt fit`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, run, show


@click.command()
@click.argument("data")
@click.option("--edges", metavar="FILE", help="Pairs of columns.  [default: every pair]")
@click.option("--ridge", default=1e-3, show_default=True, help="The weight of the squares.")
@click.option("--eps", default=1e-2, show_default=True, help="The width to reach, in nats.")
@option.limits
@click.option("-o", "--output", metavar="MODEL", help="Write the model: .uai, or .LG to be exact.")
@option.force
@option.json
def command(
    data: str, edges: str | None, output: str | None, as_json: bool, **options: Any
) -> Exit:
    """Fit a model to DATA, and prove an interval on the least loss.

    DATA is a table with a row for each sample, coded 0/1, -1/1 or true/false, or - for standard
    input. The loss is log Z_B, less the samples' mean log weight, plus ridge / 2 times the squares
    of all theta and W. The exit status is 0 if the interval is within eps, and 3 if it is wider.
    """
    from bethe_opt.base.outputs import MODEL, check_outputs, write_each
    from bethe_opt.base.stop import Stop
    from bethe_opt.formats.files import suffix_of
    from bethe_opt.formats.models import write
    from bethe_opt.learning.fit import fit

    check_outputs([(output, MODEL)], inputs=[data, edges])
    if output is not None and suffix_of(output) not in ("uai", "lg"):
        raise click.UsageError(f"cannot write {output}: its name must end in .uai or .LG")
    found, status = run(partial(fit, data, edges, progress=sys.stderr.isatty(), **options))
    writers: list[Callable[[], object]] = [partial(show, found, as_json)]
    if output is not None:
        writers.append(partial(write, found.model, output))
    with Stop().on_ctrl_c():  # a first signal waits until the answer is out
        write_each(writers)
    return status
