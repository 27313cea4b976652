"""From a path and the user's options to the right reader."""

import math
import os
from numbers import Real

from bethe_opt.base.errors import InputError
from bethe_opt.base.records import PathLike
from bethe_opt.formats.edge_lists import KINDS, read_edge_list
from bethe_opt.formats.factors import Factors
from bethe_opt.formats.files import STANDARD_INPUT, format_of, name_of, suffix_of
from bethe_opt.formats.libdai import read_libdai
from bethe_opt.formats.uai import read_uai
from bethe_opt.formats.wcsp import read_wcsp
from bethe_opt.formats.words import Words

FORMATS = ("uai", "lg", "fg", "wcsp", "edges")
_STATE_THE_KIND = "--kind maxcut or --kind qubo"


def read_factors(
    path: PathLike, format: str | None, kind: str | None, temperature: float | None, *, binary: bool
) -> Factors:
    """The factors of a binary model, or else of an energy with any numbers of labels."""
    name = name_of(path)
    if path != STANDARD_INPUT and not os.path.exists(path):
        raise InputError(f"cannot read {name}: there is no such file")
    if os.path.isdir(path) and path != STANDARD_INPUT:
        raise InputError(f"cannot read {name}: it is a folder")
    if format is None and kind is not None and suffix_of(path) not in FORMATS:
        format = "edges"
    format = format_of(path, format, FORMATS, f", or for an edge list {_STATE_THE_KIND}")
    if format == "edges":
        if kind not in KINDS:
            raise InputError(f"{name}: an edge list needs its kind stated: {_STATE_THE_KIND}")
        if binary and not (isinstance(temperature, Real) and 0 < temperature < math.inf):
            raise InputError(
                f"{name}: an edge list is a model only at a positive, finite --temperature"
                + ("" if temperature is None else f", not {temperature!r}")
            )
        return read_edge_list(Words(path), kind, temperature)
    if kind is not None or temperature is not None:
        raise InputError(f"{name}: --kind and --temperature are for edge lists, not for {format}")
    if format == "wcsp":
        if binary:
            raise InputError(
                f"{name}: a WCSP file holds costs to minimise, not a distribution; "
                "use `bethe-opt map`"
            )
        return read_wcsp(Words(path))
    if format == "fg":
        return read_libdai(Words(path), binary=binary)
    return read_uai(Words(path), logs=format == "lg", binary=binary)
