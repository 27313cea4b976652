"""`bethe-opt map`"""

from typing import TYPE_CHECKING, Any, cast

import click

from bethe_opt.base.errors import Interrupted
from bethe_opt.cli.common import (
    Exit,
    backend_option,
    json_option,
    memory_limit_option,
    print_json,
    seed_option,
    threads_option,
    time_limit_option,
)
from bethe_opt.cli.model_input import format_option, kind_option

if TYPE_CHECKING:
    from bethe_opt.energy.minimize import MapResult


@click.command()
@click.argument("file")
@format_option
@kind_option
@backend_option
@time_limit_option
@memory_limit_option
@seed_option
@threads_option
@json_option
def command(file: str, format: str | None, kind: str | None, as_json: bool, **options: Any) -> Exit:
    """Find the best labelling of a pairwise multi-label FILE.

    FILE is UAI, LG, libDAI or WCSP, or with --kind a max-cut or QUBO edge list. The energy is the
    WCSP cost, or minus the natural log of the product of the factors. An edge list also gets its
    own objective, as `value`.
    """
    from bethe_opt.energy.minimize import minimize
    from bethe_opt.formats.energies import read_problem

    problem = read_problem(file, format=format, kind=kind)
    try:
        result = minimize(problem.energy, **options)
        status = Exit.DONE if result.status in ("optimal", "infeasible") else Exit.UNFINISHED
    except Interrupted as interruption:
        result, status = cast("MapResult", interruption.result), Exit.INTERRUPTED
    value, value_bound = problem.value(result.energy), problem.value(result.lower_bound)
    if as_json:
        print_json({**result.to_dict(), "value": value, "value_bound": value_bound})
        return status
    lines = {"energy": repr(result.energy), "lower bound": repr(result.lower_bound)}
    if value is not None:
        lines["value"] = (
            f"{value!r}; none is {'above' if problem.sense == -1 else 'below'} {value_bound}"
        )
    lines["status"] = f"{result.status}: {result.message}"
    lines["route"] = f"{', '.join(result.route) or 'no backend ran'} ({result.seconds:.3g} s)"
    if result.labels is not None:
        lines["labels"] = " ".join(map(str, result.labels.tolist()))
    for name, text in lines.items():
        click.echo(f"{name:12} {text}")
    return status
