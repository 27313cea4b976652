"""`bethe-opt check`."""

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import CONVENTION
from bethe_opt.cli.model_input import ModelSource, reading_options


@click.command()
@click.argument("file")
@click.option("--model", metavar="MODEL", help="Confirm that the proof is about this model.")
@reading_options
@click.option(
    "--effort",
    type=float,
    default=1.0,
    help="Multiplies the limit on work, which is in proportion to the file's size.",
)
@option.json
def command(file: str, source: ModelSource, effort: float, as_json: bool) -> int:
    """Prove again, in interval arithmetic, the interval in a certificate from `solve`.

    The exit status is 0 if it is verified, 3 if it rests on assumptions, 1 if it is rejected, and 2
    if FILE is not a certificate or is past the limits.
    """
    from bethe_opt_check.__main__ import report

    if source.model is None and source != ModelSource(source.model):
        raise click.UsageError("the options for reading a model need --model")
    if not effort > 0:
        raise click.UsageError("--effort must be a positive number")
    model = None if source.model is None else source.load()
    click.get_current_context().meta.pop(CONVENTION, None)  # The verdict is the whole output.
    return report(file, as_json, model, effort)
