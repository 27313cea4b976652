"""`bethe-opt map`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import click

from bethe_opt.base.errors import Interrupted
from bethe_opt.cli import option
from bethe_opt.cli.common import Exit, print_json

if TYPE_CHECKING:
    from bethe_opt.energy.minimize import MapResult


@click.command()
@click.argument("file")
@option.format
@option.evidence
@option.kind
@option.maximise
@option.backend
@click.option(
    "--gap",
    type=float,
    help="How far the bound may lie below an optimal energy.  [default: 1e-6, or 1e-9 a term]",
)
@option.limits
@option.threads
@option.json
def command(file: str, as_json: bool, **options: Any) -> Exit:
    """Find the best labelling of FILE.

    FILE is UAI, LG, libDAI, WCSP or BIF, or an Ising, QUBO or max-cut file. The energy is the WCSP
    cost, or minus the natural log of the product of the factors. An Ising, QUBO or max-cut file
    also gets its own objective, as `value`, and the answer says how it was read.
    """
    from bethe_opt.energy.accounts import in_words
    from bethe_opt.energy.minimize import minimize
    from bethe_opt.formats.energies import read_problem

    reading = {key: options.pop(key) for key in ("format", "kind", "maximise", "evidence")}
    problem = read_problem(file, **reading)
    try:
        result = minimize(problem.energy, **options)
        status = Exit.DONE if result.status in ("optimal", "infeasible") else Exit.UNFINISHED
    except Interrupted as interruption:
        result, status = cast("MapResult", interruption.result), Exit.INTERRUPTED
    states = None
    if result.labels is not None:
        labels = result.labels[: len(problem.observed)] + problem.observed
        result = replace(result, labels=labels)
        if problem.state_names:
            states = [own[label] for own, label in zip(problem.state_names, labels, strict=True)]
    value, value_bound = problem.value(result.energy), problem.value(result.lower_bound)
    if as_json:
        stated = {"convention": problem.convention, "names": problem.names}
        stated |= {"states": states} if states else {}
        print_json({**result.to_dict(), "value": value, "value_bound": value_bound, **stated})
        return status
    lines = {"energy": repr(result.energy), "lower bound": repr(result.lower_bound)}
    if value is not None:
        lines["value"] = (
            f"{value!r}; none is {'above' if problem.sense == -1 else 'below'} {value_bound}"
        )
    lines["status"] = f"{result.status}: {result.message}"
    lines["route"] = f"{', '.join(result.route) or 'no backend ran'} ({result.seconds:.3g} s)"
    if result.programs:
        lines["work"] = f"\n{'':13}".join(in_words(result.programs))
    if result.labels is not None:
        lines["labels"] = " ".join(map(str, result.labels.tolist()))
        if problem.names is not None:
            lines["of"] = " ".join(map(str, problem.names))
        if states:
            lines["states"] = " ".join(map(str, states))
    if problem.convention:
        lines["read as"] = problem.convention
    for name, text in lines.items():
        click.echo(f"{name:12} {text}")
    return status
