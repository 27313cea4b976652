"""Binary quadratic models as dimod and bqpjson store them."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from bethe_opt.base.errors import InputError
from bethe_opt.energy.binary import bqm_terms
from bethe_opt.formats.couplings import named_edges, named_numbers
from bethe_opt.formats.files import fault_in, read_by_library
from bethe_opt.formats.quadratic import Quadratic


def read_bqm(name: str, contents: bytes) -> Quadratic:
    return _through_dimod(name, lambda models: models.from_file(contents))


def read_json(name: str, text: str) -> Quadratic:
    """bqpjson, or what dimod's `to_serializable` gives."""
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        raise fault_in(name, text, error.pos, f"this is not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: this JSON cannot be read: {error}") from None
    if isinstance(record, dict) and record.get("type") == "BinaryQuadraticModel":
        return _through_dimod(name, lambda models: models.from_serializable(record))
    try:
        return _bqpjson(record)
    except KeyError as key:
        raise InputError(f"{name} is not bqpjson: the key {key} is missing") from None
    except (TypeError, InputError) as error:
        raise InputError(f"{name} is not bqpjson: {error}") from None


def _bqpjson(record: dict[str, Any]) -> Quadratic:
    """scale * (offset + the terms)."""
    names, domain = record["variable_ids"], record["variable_domain"]
    if domain not in ("spin", "boolean"):
        raise InputError(f"variable_domain must be spin or boolean, not {domain!r:.40}")
    if not isinstance(names, list) or len(set(names)) != len(names):
        raise InputError("variable_ids must list each variable once")
    terms = [((term["id"], term["id"]), term["coeff"]) for term in record["linear_terms"]]
    pairs = [((t["id_tail"], t["id_head"]), t["coeff"]) for t in record["quadratic_terms"]]
    edges = (
        named_edges("linear_terms", [pair for pair, _ in terms], names, loops=True),
        named_edges("quadratic_terms", [pair for pair, _ in pairs], names),
    )
    scale, offset = named_numbers("", [(key, record[key]) for key in ("scale", "offset")]).tolist()
    with np.errstate(over="ignore"):
        weights = scale * named_numbers("coeff", terms + pairs)
    kind = "ising" if domain == "spin" else "qubo"
    layout = f"bqpjson, each term counts once, and its scale of {scale:.12g} is included"
    return Quadratic(
        kind, len(names), np.concatenate(edges), weights, layout, names, scale * offset
    )


def _through_dimod(name: str, load: Callable[[Any], Any]) -> Quadratic:
    try:
        import dimod
    except ImportError:
        raise InputError(f"{name}: reading it needs dimod; install bethe-opt[dimod]") from None
    with read_by_library(name, "dimod reads no BinaryQuadraticModel in it"):
        terms = bqm_terms(load(dimod.BinaryQuadraticModel))
    n = len(terms.names)
    return Quadratic(
        "ising" if terms.spins else "qubo",
        n,
        np.concatenate((np.repeat(np.arange(n), 2).reshape(n, 2), terms.edges)),
        np.concatenate((terms.fields, terms.couplings)),
        "dimod's energy, each term counts once",
        terms.names,
        terms.offset,
    )
