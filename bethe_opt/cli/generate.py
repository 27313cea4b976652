"""`bethe-opt generate`."""

import io

import click

from bethe_opt.cli import option
from bethe_opt.cli.common import print_json


@click.command()
@click.argument("spec")
@click.option("-o", "--output", metavar="FILE", help="The file.  [default: standard output]")
@click.option(
    "--format",
    type=click.Choice(["uai", "lg"], case_sensitive=False),
    help="Where no suffix says; lg is UAI with log entries, and reads back exactly.",
)
@option.force
@option.json
def command(spec: str, output: str | None, format: str | None, as_json: bool) -> None:
    """Write a seeded model as a UAI file.

    SPEC is FAMILY:key=value,... and serves as MODEL in the other commands too. With the defaults:

    \b
      complete:n=10
      grid:size=10, torus:size=10    or rows= and cols=
      cubic:size=5                   periodic
      tree:n=10
      regular:n=10,degree=3
      rbm:visible=20,hidden=10
      graph:file=PATH                an edge list
      sk:n=50,beta=1,field=0,seed=0  Sherrington-Kirkpatrick
      denoising:size=64,W=2,noise=1,seed=0

    \b
      potts:size=10,states=3,W=1,theta=2,seed=0
      ldpc:n=96,degree=3,row=6,channel=awgn,noise=0.7,seed=0    or channel=bsc,noise=0.05
      noisyor:causes=20,findings=30,parents=3,prior=0.2,leak=0.01,seed=0

    Those with no seed shown also take W=5,theta=2,kind=mixed,seed=0, where W and theta are the largest
    sizes drawn, and kind is attractive, balanced or mixed. couplings= and fields= choose another
    law: pm, gaussian or constant. J= and h= give the sizes in spins, and are constant unless a law
    is named: torus:J=0.44 is a ferromagnet, and cubic:J=0.45,couplings=pm a spin glass.
    """
    from bethe_opt.base.outputs import MODEL, check_outputs
    from bethe_opt.formats.files import format_of
    from bethe_opt.formats.models import WRITTEN_FORMATS, print_model, write
    from bethe_opt.formats.specs import files_of, generate
    from bethe_opt.model.model import Model

    if output is None or output == "-":
        if as_json:
            raise click.UsageError("--json takes standard output, so the model needs --output FILE")
        text = io.StringIO()  # so that a refusal leaves no partial model in a pipe
        print_model(text, generate(spec), format or "uai")
        click.echo(text.getvalue(), nl=False)
        return
    format = format_of(output, format, WRITTEN_FORMATS)
    check_outputs([(output, MODEL)], files_of(spec))
    write(model := generate(spec), output, format=format)
    terms = "edges" if isinstance(model, Model) else "factors"
    if as_json:
        print_json({"path": output, "format": format, "variables": model.n, terms: model.m})
    else:
        click.echo(f"Wrote {output} ({format}): {model.n:,} variables, {model.m:,} {terms}")
