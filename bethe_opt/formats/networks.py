"""Models from networkx graphs and pgmpy networks. pgmpy is imported only to read BIF."""

import math
import re
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bethe_opt.base.arrays import Floats, as_floats
from bethe_opt.base.errors import InputError
from bethe_opt.energy.binary import SPINS
from bethe_opt.factors.graph import FactorGraph
from bethe_opt.formats.adapters import ising_sign, logs_of, quadratic_model
from bethe_opt.formats.couplings import named_edges, named_numbers
from bethe_opt.formats.factors import Factors
from bethe_opt.formats.files import read_by_library
from bethe_opt.model.limits import MAX_ENTRIES
from bethe_opt.model.model import Model

_Items = list[tuple[Any, dict[Any, Any]]]
_IDS = ("id", "key", "label", "name")
_USE_DIMOD = "; for dimod's energies use from_dimod(dimod.from_networkx_graph(graph, vartype))"


def from_networkx(
    graph: Any,
    *,
    theta: str | float = "theta",
    weight: str | float = "weight",
    constant: float = 0,
    h: str | float | None = None,
    J: str | float | None = None,
    convention: str | None = None,
) -> Model:
    """`Model` on an undirected networkx graph, whose nodes are the names.

    `theta` and `weight` each name an attribute, or are one number for all. A node without its
    attribute has theta = 0. Every edge needs its attribute, unless the edges have no data at all:
    then W = 1. `h` and `J` take their place for spins, with the `convention` of `from_ising`.
    """
    _require(graph, "is_directed", "a networkx graph")
    if graph.is_directed():
        raise InputError("the graph is directed; choose a weight for each pair with to_undirected")
    names, nodes = list(graph.nodes), list(graph.nodes(data=True))
    links = [((u, v), attributes) for u, v, attributes in graph.edges(data=True)]
    edges = named_edges("edges", [pair for pair, _ in links], names)
    if h is None and J is None and convention is None:
        fields, weights = _numbers("theta", theta, nodes), _numbers("weight", weight, links)
        return Model(fields, edges, weights, constant, names=names)
    if (theta, weight) != ("theta", "weight"):
        raise InputError("give theta and weight, or h, J and convention, but not some of each")
    sign, words = ising_sign("from_networkx(graph, h=..., J=...", convention)
    fields = _numbers("h", "h" if h is None else h, nodes)
    couplings = _numbers("J", "J" if J is None else J, links)
    return quadratic_model(fields, edges, couplings, constant, SPINS, sign, names, words)


def _numbers(option: str, key: str | float, items: _Items) -> Floats:
    """A default never stands in for what the graph may hold under another name."""
    if not isinstance(key, str):
        return np.full(len(items), as_floats(option, key, ()))
    lacking = [(item, attributes) for item, attributes in items if key not in attributes]
    if key != option and items and len(lacking) == len(items):
        raise InputError(f"{option}={key!r} names an attribute that the graph does not have")
    on_edges = option in ("weight", "J")
    beside = {name for _, attributes in items if key in attributes for name in attributes}
    for item, attributes in lacking:
        owner = f"the {'edge' if on_edges else 'node'} {item!r:.60}"
        for name, value in attributes.items():
            if name not in beside and str(name).lower() not in _IDS and (on_edges or _real(value)):
                raise InputError(
                    f"{owner} has data in {name!r} and not in {key!r}; name the attribute with "
                    f"{option}=, or give a number for all, such as {option}={on_edges:d}"
                    + _USE_DIMOD
                    * (name == "bias")
                )
        if on_edges and beside:
            raise InputError(f"{owner} has no {key!r}, as others do; give every edge one")
    return named_numbers(key, [(item, attributes.get(key, on_edges)) for item, attributes in items])


def _real(value: Any) -> bool:
    """A graph that was read from a file may have its numbers as text."""
    try:
        return not isinstance(value, bool) and math.isfinite(float(value))
    except (TypeError, ValueError, OverflowError):
        return False


def from_pgmpy(network: Any, evidence: Mapping[Any, Hashable] | None = None) -> Model | Any:
    """The product of the factors of a pgmpy Markov network, factor graph or Bayesian network.

    The variables' names are kept. A binary pairwise network gives a Model, in which x_i = 1 stands
    for a variable's second state. Any other, or any with `evidence`, gives a FactorGraph.
    """
    graph = _pgmpy_graph(network)
    factors = replace(Factors.of(graph), state_names=None)
    if evidence is None and factors.is_model:
        return factors.model()
    return graph if evidence is None else graph.given(evidence)


def read_bif(name: str, text: str) -> Factors:
    if _bif_entries(text) > MAX_ENTRIES:
        raise InputError(f"{name}: the tables are beyond the limit of {MAX_ENTRIES:,} entries")
    try:
        with warnings.catch_warnings(action="ignore"):
            from pgmpy.readwrite import BIFReader
    except ImportError:
        raise InputError(f"{name}: BIF is read by pgmpy; install bethe-opt[pgmpy]") from None
    with read_by_library(name, "pgmpy cannot read it as BIF"):
        network = BIFReader(string=text).get_model()
        network.check_model()
    if not network.nodes:
        raise InputError(f"{name}: pgmpy finds no variable in it")
    return Factors.of(_pgmpy_graph(network))


def _bif_entries(text: str) -> int:
    """pgmpy allocates each table by its heading, however few rows follow."""
    text, entries = text.replace('"', " "), 0
    states = {
        name.strip(): len(listed.split("," if "," in listed else None))
        for name, listed in re.findall(r"variable([^{};]{1,500})\{[^{}]*\{([^{}]*)\}", text)
    }
    for heading in re.findall(r"probability\s*\(([^()]*)\)", text):
        names = re.split("[|,]", heading) if "|" in heading else heading.replace(",", " ").split()
        entries += math.prod(states.get(name.strip(), 1) for name in names)
    return entries


def _pgmpy_graph(network: Any) -> FactorGraph:
    if hasattr(network, "get_cpds"):
        _require(network, "to_markov_model", "a discrete pgmpy network")
        factors = [cpd.to_factor() for cpd in network.get_cpds()]
        if bare := set(network.nodes) - {cpd.variable for cpd in network.get_cpds()}:
            raise InputError(f"variable {bare.pop()!r} has no table of conditional probabilities")
    else:
        _require(network, "get_factors", "a pgmpy Markov network")
        factors = network.factors
    states = _pgmpy_states(factors)
    # A factor graph has its factors among its nodes.
    names = [node for node in network.nodes if not hasattr(node, "scope")]
    for name in names:
        if name not in states:
            raise InputError(f"variable {name!r} is in no factor, so its states are unknown")
    tables = []
    for factor in factors:
        title = f"the factor on {tuple(factor.variables)!r}: values"
        logs = logs_of(title, factor.values.reshape(-1), (None,))
        tables.append((factor.variables, logs.reshape(factor.values.shape)))
    return FactorGraph.from_log_tables({name: states[name] for name in [*names, *states]}, tables)


def _pgmpy_states(factors: list[Any]) -> dict[Hashable, list[Any]]:
    states: dict[Hashable, list[Any]] = {}
    for factor in factors:
        for name in factor.variables:
            listed = list(factor.state_names[name])
            first = states.setdefault(name, listed)
            if len(listed) != len(first) or (first != listed and set(first) == set(listed)):
                raise InputError(
                    f"variable {name!r} has states {first} in one factor and {listed} in another"
                )
    return states


def _require(given: object, method: str, expected: str) -> None:
    if not hasattr(given, method):
        raise InputError(f"expected {expected}, not a {type(given).__name__}")
