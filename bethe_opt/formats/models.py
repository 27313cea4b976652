"""Models and factor graphs, from files and to them."""

from typing import IO, Any

import numpy as np

from bethe_opt.base.arrays import starts
from bethe_opt.base.digests import fingerprint
from bethe_opt.base.errors import InputError, prefixed
from bethe_opt.base.outputs import MODEL, text_file
from bethe_opt.base.records import PathLike
from bethe_opt.energy.energy import Energy
from bethe_opt.factors.graph import ARRAYS, FactorGraph
from bethe_opt.formats.evidence import Evidence, evidence_on, observations
from bethe_opt.formats.factors import observed, states_of
from bethe_opt.formats.files import format_of, name_of
from bethe_opt.formats.parse import Reading, read_factors
from bethe_opt.formats.specs import first_vertex, generate, is_spec
from bethe_opt.formats.uai import write_graph, write_uai
from bethe_opt.model.model import Model

WRITTEN_FORMATS = ("uai", "lg")


def read(
    path: PathLike,
    *,
    format: str | None = None,
    evidence: Evidence | None = None,
    kind: str | None = None,
    temperature: float | None = None,
    maximise: bool = False,
) -> Model | Any:
    """Read a model, constant included. The path may end in .gz or .xz; "-" is standard input.

    `format` is one in docs/reference/formats.md; by default the suffix or the contents say. An edge
    list or a matrix needs its `kind`: "ising", "qubo" or "maxcut". A state then weighs
    exp(-objective / temperature), or exp(+...) with `maximise` and for a cut; the model's
    `convention` says which. `evidence` is a file, or a mapping from variables to states. It
    restricts the sum over states without renormalising it. The answer is a Model if it is binary and
    pairwise, and else a FactorGraph; so is that of any BIF file.
    """
    factors = read_factors(path, Reading(format, kind, temperature, maximise), as_model=True)
    seen = evidence_on(factors, path, evidence)
    if not factors.is_model:
        return factors.graph(seen)
    with prefixed(f"{name_of(path)}: with its factors multiplied,"):
        return factors.model(seen)


def load(source: PathLike, *, evidence: PathLike | None = None, **reading: Any) -> Model | Any:
    """Read a file, or generate the model that a spec names."""
    if not is_spec(source):
        return read(source, evidence=evidence, **reading)
    if Reading(**reading) != Reading():
        raise InputError(
            "--format, --kind, --temperature and --maximise are for files; "
            "a generator's settings go in its spec, as in complete:n=10,kind=attractive"
        )
    model = generate(str(source))
    if evidence is None:
        return model
    if isinstance(model, FactorGraph):
        return model._given(observations(evidence, model.labels, None, 0))
    seen = observations(evidence, states_of(model), None, first_vertex(str(source)))
    unary = observed(model.unary, seen)
    return Model.from_log_tables(unary, model.edges, model.tables, model.offset)


def write(model: Model | FactorGraph, path: PathLike, *, format: str | None = None) -> None:
    """Write a model as "uai" or "lg", by default as the suffix says, with .gz or .xz if wanted.

    The constant and any zeros are kept, names are not. "lg" reads back exactly.
    """
    if not isinstance(model, Model | FactorGraph):
        raise InputError(f"expected a Model to write, not a {type(model).__name__}")
    format = format_of(path, format, WRITTEN_FORMATS)
    with text_file(path, MODEL) as stream:
        print_model(stream, model, format)


def print_model(stream: IO[str], model: Model | FactorGraph, format: str) -> None:
    if isinstance(model, FactorGraph):
        write_graph(stream, model, logs=format == "lg")
        return
    states = states_of(model)
    unary = model.unary[np.arange(2) < states[:, None]]
    energy = Energy._packed(
        starts(states), -unary, model.edges, -model.tables.ravel(), -model.offset
    )
    write_uai(stream, energy, logs=format == "lg")


def digest_of(problem: Model | FactorGraph | Energy) -> str:
    if isinstance(problem, FactorGraph):
        arrays: list[Any] = [getattr(problem, name) for name in ARRAYS]
    elif isinstance(problem, Model):
        arrays = [problem.unary, problem.edges, problem.tables, np.array(problem.offset)]
    else:
        arrays = [problem.label_start, problem.unary_costs, problem.edges, problem.table_costs]
        arrays.append(np.array(problem.constant))
        if problem.ceiling <= problem.magnitude:  # or it forbids nothing more
            arrays.append(np.array(problem.ceiling))
    return fingerprint(*(np.ascontiguousarray(array).ravel().data for array in arrays))
