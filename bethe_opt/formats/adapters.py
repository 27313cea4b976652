"""Models from matrices, tables and the objects of other libraries, which are not imported."""

import math
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bethe_opt.base.arrays import Floats, Ints, as_floats, refuse
from bethe_opt.base.errors import InputError
from bethe_opt.formats.couplings import matrix_edges, named_edges, named_numbers
from bethe_opt.formats.factors import ABSENT, Factors
from bethe_opt.model.model import Model

Names = Iterable[Hashable] | None
_SPINS, _BITS = np.array([-1.0, 1.0]), np.array([0.0, 1.0])


def from_matrix(theta: ArrayLike, W: Any, constant: float = 0.0, *, names: Names = None) -> Model:
    """`Model`, with the weights in a dense or scipy sparse matrix, symmetric or triangular."""
    fields = as_floats("theta", theta, (None,))
    return Model(fields, *matrix_edges("W", W, len(fields)), constant, names=names)


def from_ising(
    h: ArrayLike | Mapping[Any, float],
    J: Any,
    offset: float = 0.0,
    *,
    temperature: float = 1.0,
    names: Names = None,
) -> Model:
    """The model with log weight (offset + sum_i h_i s_i + sum_{i<j} J_ij s_i s_j) / temperature.

    The spin s_i is +1 where x_i = 1 and -1 where x_i = 0, so a positive J is attractive. `J` is a
    dense or scipy sparse matrix, symmetric or triangular, or a dict {(u, v): J_uv}. `h` is an
    array, or with such a dict {u: h_u}, whose keys and then J's name the variables.
    """
    by_pairs = isinstance(J, Mapping) and not hasattr(J, "tocoo")  # scipy's dok_array is a dict
    if isinstance(h, Mapping):
        if names is not None or not by_pairs:
            raise InputError("with h as a dict, J must be a dict too, and their keys are the names")
        names = list(dict.fromkeys([*h, *(end for pair in _pairs(J) for end in pair)]))
        fields = named_numbers("h", [(name, h.get(name, 0.0)) for name in names])
    else:
        fields = as_floats("h", h, (None,))
        refuse("h", np.isinf(fields), "is infinite")
    names = None if names is None else list(names)
    if by_pairs:
        edges = named_edges("J", _pairs(J), range(len(fields)) if names is None else names)
        couplings = named_numbers("J", J.items())
    else:
        edges, couplings = matrix_edges("J", J, len(fields))
    return _quadratic(fields, edges, couplings, offset, _SPINS, _checked(temperature), names)


def _pairs(J: Mapping[Any, float]) -> list[tuple[Hashable, Hashable]]:
    for pair in J:
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise InputError(f"a key of J must be a pair of variables, not {pair!r}")
        if pair[0] != pair[1] and pair[::-1] in J:
            raise InputError(f"J has both {pair!r} and {pair[::-1]!r}; give each pair once")
    return list(J)


def from_dimod(bqm: Any, *, temperature: float = 1.0) -> Model:
    """The model with weights exp(-energy / temperature), for a dimod BinaryQuadraticModel.

    x_i = 1 stands for the value 1, or the spin +1. Labels and the offset are kept.
    """
    _require(bqm, "to_numpy_vectors", "a dimod BinaryQuadraticModel")
    names = list(bqm.variables)
    fields = named_numbers("linear", [(name, bqm.linear[name]) for name in names])
    terms = list(bqm.quadratic.items())
    edges = named_edges("quadratic", [pair for pair, _ in terms], names)
    couplings = named_numbers("quadratic", terms)
    values = _SPINS if bqm.vartype.name == "SPIN" else _BITS
    return _quadratic(fields, edges, couplings, bqm.offset, values, -_checked(temperature), names)


def _quadratic(
    fields: Floats,
    edges: Ints,
    couplings: Floats,
    offset: float,
    values: Floats,
    divisor: float,
    names: Names,
) -> Model:
    """Each term keeps a table of its own, so that nothing is rounded but the division."""
    with np.errstate(over="ignore"):
        return Model.from_log_tables(
            np.multiply.outer(fields, values) / divisor,
            edges,
            np.multiply.outer(couplings, np.outer(values, values)) / divisor,
            float(as_floats("offset", offset, ()) / divisor),
            names=names,
        )


def _checked(temperature: float) -> float:
    if not (isinstance(temperature, Real) and 0 < temperature < math.inf):
        raise InputError(f"temperature must be positive and finite, not {temperature!r}")
    return float(temperature)


def from_tables(
    unary: ArrayLike,
    edges: ArrayLike,
    tables: ArrayLike,
    offset: float = 0.0,
    *,
    names: Names = None,
) -> Model:
    """The model with weight exp(offset) prod_i unary[i][x_i] prod_e tables[e][x_i, x_j].

    Entries are non-negative, and a zero is a hard constraint. `Model.from_log_tables` takes logs.
    """
    singles, pairs = _logs("unary", unary, (None, 2)), _logs("tables", tables, (None, 2, 2))
    return Model.from_log_tables(singles, edges, pairs, offset, names=names)


def _logs(name: str, values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    weights = as_floats(name, values, shape)
    refuse(name, weights < 0, "is negative; if the entries are logs, use Model.from_log_tables")
    refuse(name, weights == np.inf, "is infinite")
    with np.errstate(divide="ignore"):
        return np.log(weights)


def from_networkx(
    graph: Any, *, theta: str | float = "theta", weight: str | float = "weight", constant: float = 0
) -> Model:
    """`Model` on an undirected networkx graph, whose nodes are the names.

    `theta` and `weight` each name an attribute, or are one number for all. A node without its
    attribute has theta = 0, and an edge without its attribute has W = 1, as usual in networkx.
    """
    _require(graph, "is_directed", "a networkx graph")
    if graph.is_directed():
        raise InputError("the graph is directed; choose a weight for each pair with to_undirected")
    names = list(graph.nodes)
    links = [((u, v), attributes) for u, v, attributes in graph.edges(data=True)]
    return Model(
        _attribute("theta", theta, list(graph.nodes(data=True)), 0.0),
        named_edges("edges", [pair for pair, _ in links], names),
        _attribute("weight", weight, links, 1.0),
        constant,
        names=names,
    )


def _attribute(usual: str, key: str | float, items: list[tuple[Any, Any]], absent: float) -> Floats:
    if not isinstance(key, str):
        return np.full(len(items), as_floats(usual, key, ()))
    if key != usual and items and not any(key in attributes for _, attributes in items):
        raise InputError(f"{usual}={key!r} names an attribute that the graph does not have")
    return named_numbers(key, [(name, attributes.get(key, absent)) for name, attributes in items])


def from_pgmpy(network: Any) -> Model:
    """The product of the factors of a pgmpy Markov network, factor graph or Bayesian network.

    x_i = 1 stands for a variable's second state. The variables' names are kept.
    """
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
    index = {name: i for i, name in enumerate(dict.fromkeys([*names, *states]))}
    scopes, costs = np.full((len(factors), 2), ABSENT), [np.empty(0)]
    for k, factor in enumerate(factors):
        title = f"the factor on {tuple(factor.variables)!r}"
        scope = [index[name] for name in factor.variables if len(states[name]) == 2]
        if len(scope) > 2:
            raise InputError(f"{title} has {len(scope)} variables, but the model must be pairwise")
        scopes[k, : len(scope)] = scope
        costs.append(-_logs(f"{title}: values", factor.values.reshape(-1), (None,)))
    labels = np.array([len(states[name]) for name in index], dtype=np.int64)
    return Factors(labels, scopes, np.concatenate(costs)).model(index)


def _pgmpy_states(factors: list[Any]) -> dict[Hashable, list[Any]]:
    states: dict[Hashable, list[Any]] = {}
    for factor in factors:
        for name in factor.variables:
            listed = list(factor.state_names[name])
            first = states.setdefault(name, listed)
            if len(listed) > 2:
                raise InputError(
                    f"variable {name!r} has {len(listed)} states, but the model must be binary"
                )
            if len(listed) != len(first) or first != listed == first[::-1]:
                raise InputError(
                    f"variable {name!r} has states {first} in one factor and {listed} in another"
                )
    return states


def _require(given: object, method: str, expected: str) -> None:
    if not hasattr(given, method):
        raise InputError(f"expected {expected}, not a {type(given).__name__}")
