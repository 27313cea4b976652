"""From a path and the user's options to the right reader."""

import math
import os
import re
from dataclasses import dataclass, replace

from bethe_opt.base.checks import one_of, positive, switch
from bethe_opt.base.errors import InputError, prefixed
from bethe_opt.base.records import PathLike
from bethe_opt.formats import bqm, edge_lists, matrices
from bethe_opt.formats.catalogue import FACTOR_FORMATS, FORMATS, KINDS, SUFFIXES
from bethe_opt.formats.factors import Factors
from bethe_opt.formats.files import (
    STANDARD_INPUT,
    format_of,
    name_of,
    read_bytes,
    read_text,
    suffix_of,
)
from bethe_opt.formats.libdai import read_libdai
from bethe_opt.formats.networks import read_bif
from bethe_opt.formats.quadratic import Quadratic
from bethe_opt.formats.uai import read_uai
from bethe_opt.formats.wcsp import read_wcsp
from bethe_opt.formats.words import Words
from bethe_opt.model.model import LARGEST_LOG

_COSTS_AS_WEIGHTS = "a state weighs exp(-cost); only a single cost at the upper bound forbids it"
_STATE_THE_KIND = "--kind ising, --kind qubo or --kind maxcut"
_MARKS = {
    "qubo": re.compile(r"(?:\s*+[c#].*+)*+\s*+p\s+qubo\b", re.IGNORECASE),
    "coo": re.compile(rf"(?:\s*+#.*\n)*?\s*+{edge_lists.VARTYPE.pattern}", re.IGNORECASE),
    "mtx": re.compile(r"\s*+%+ *MatrixMarket", re.IGNORECASE),
    "json": re.compile(r"\s*+\{"),
}
"""How a file that names its own format begins."""
_COUNTED_LINES = re.compile(
    r"(?:\s*+#.*+)*+\s*+-?\d+[ \t]+-?\d+(?:\s*+#.*+)*+[ \t]*\n\s*(?:\S+[ \t]+){2}\S+[ \t]*(?:$|\n|#)"
)
"""`n m`, and then `i j w`."""


@dataclass(frozen=True)
class Reading:
    """What the user says about a file."""

    format: str | None = None
    kind: str | None = None
    temperature: float | None = None
    maximise: bool = False


def read_factors(path: PathLike, reading: Reading, as_model: bool) -> Factors:
    """`as_model` says that the costs will become weights, and not an energy."""
    name = name_of(path)
    if path != STANDARD_INPUT and not os.path.exists(path):
        raise InputError(f"cannot read {name}: there is no such file")
    if os.path.isdir(path) and path != STANDARD_INPUT:
        raise InputError(f"cannot read {name}: it is a folder")
    if reading.kind is not None:
        one_of("kind", reading.kind, KINDS)
    if reading.temperature is not None:
        positive("--temperature", reading.temperature)
    switch("maximise", reading.maximise)
    if reading.format is None and suffix_of(path) == "cfn":
        raise _cfn(name)
    format = SUFFIXES.get(suffix_of(path))
    if reading.format is not None:
        format = format_of(path, reading.format, FORMATS)
    if format not in FACTOR_FORMATS:
        return _read_objective(path, format, reading, as_model)
    if reading.kind or reading.temperature or reading.maximise:
        raise InputError(
            f"{name}: --kind, --temperature and --maximise are for edge lists and other "
            f"quadratic objectives, not for {format}"
        )
    if format == "bif":
        return read_bif(name, read_text(path))
    if format == "wcsp":
        tables = read_wcsp(Words(path))
        if not as_model:
            return tables
        if (tables.costs[tables.costs < math.inf] > LARGEST_LOG).any():
            raise InputError(f"{name}: a cost beyond {LARGEST_LOG:.0e} makes no weight; use map")
        return replace(tables, ceiling=math.inf, convention=_COSTS_AS_WEIGHTS)
    if format == "fg":
        return read_libdai(Words(path), as_model)
    return read_uai(name, read_text(path), format, as_model)


def _read_objective(path: PathLike, format: str | None, reading: Reading, binary: bool) -> Factors:
    name, kind = name_of(path), reading.kind
    if format == "bqm":
        terms = bqm.read_bqm(name, read_bytes(path))
    elif format == "npy":
        terms = matrices.read_numpy(name, read_bytes(path), _stated(name, kind, "a matrix"))
    else:
        text = read_text(path)
        if reading.format is None:
            format = _recognised(name, text, format, kind)
        if format == "edges" and binary and kind != "ising" and reading.temperature is None:
            _stated(name, kind, "an edge list")
            raise InputError(f"{name}: a {kind} edge list is a model only at a --temperature")
        terms = _read_text(name, text, format, reading)
    if format not in ("edges", "qpbo", "csv") and kind not in (None, terms.kind):
        raise InputError(f"{name}: the file says that it is {terms.kind}; leave out --kind {kind}")
    terms = replace(terms, maximise=terms.maximise or bool(reading.maximise))
    with prefixed(f"{name}:"):
        return terms.factors(float(reading.temperature or 1) if binary else None)


def _recognised(name: str, text: str, by_suffix: str | None, kind: str | None) -> str:
    """What the contents say comes before the suffix, as .qubo and .txt are used for anything."""
    if marked := next((format for format, mark in _MARKS.items() if mark.match(text)), None):
        return marked
    if kind and by_suffix not in ("qh", "qpbo") and (not by_suffix or _COUNTED_LINES.match(text)):
        return "edges"
    if by_suffix is None:
        raise InputError(
            f"{name}: no suffix names the format; give --format ({', '.join(FORMATS)}), "
            f"or for an edge list {_STATE_THE_KIND}"
        )
    return by_suffix


def _read_text(name: str, text: str, format: str | None, reading: Reading) -> Quadratic:
    kind = reading.kind
    match format:
        case "qubo":
            return edge_lists.read_qbsolv(name, text)
        case "coo":
            return edge_lists.read_coo(name, text, kind)
        case "qh":
            return edge_lists.read_qubist(name, text)
        case "json":
            if re.search(r"\bmustbe\b", text[:1000]):
                raise _cfn(name)
            return bqm.read_json(name, text)
        case "mtx":
            return matrices.read_mtx(name, text, _stated(name, kind, "a matrix"))
        case "csv":
            return matrices.read_csv(
                name, text, _stated(name, kind, "a table"), stated=bool(reading.format)
            )
    kind = _stated(name, kind or ("qubo" if format == "qpbo" else None), "an edge list")
    return edge_lists.read_edge_list(name, text, kind, maybe_matrix=reading.format is None)


def _stated(name: str, kind: str | None, what: str) -> str:
    if kind is None:
        raise InputError(f"{name}: {what} needs its kind stated: {_STATE_THE_KIND}")
    return kind


def _cfn(name: str) -> InputError:
    return InputError(
        f"{name}: toulbar2's CFN format is not read; convert it with `toulbar2 FILE.cfn "
        "-z=problem.wcsp`, which shifts and scales the costs to whole numbers to minimise"
    )
