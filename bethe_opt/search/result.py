"""The answer of `solve`, and its stored form."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from bethe_opt.base.arrays import Floats, default_errors
from bethe_opt.base.errors import InputError
from bethe_opt.base.records import PathLike, read_stored
from bethe_opt.base.rounding import ROUNDING
from bethe_opt.base.schema import json_object
from bethe_opt.methods.common.warm_states import Rounds
from bethe_opt.model.free_energy import edge_marginals, free_energy_at, probabilities
from bethe_opt.model.model import Model
from bethe_opt.search.interval import FORMAT_VERSION, BetheInterval, Status
from bethe_opt.search.journal import Event, Stage
from bethe_opt.search.outcome import Outcome

_SHOWN = 12
NEAR_TIE = 3.0
"""A well that is within this many nats of the best has more than a twentieth of its weight."""


class _Well(NamedTuple):
    log_z: float
    marginals: Floats


class LocalMinimum(_Well):
    """A well of F. It unpacks as `log_z`, which is -F there, and `marginals`."""

    edge_marginals: Floats | None = None
    """(m, 2, 2); None in a result that version 0.2 or earlier stored."""


def _well(log_z: float, marginals: Floats, tables: Floats | None) -> LocalMinimum:
    well = LocalMinimum(log_z, marginals)
    well.edge_marginals = tables
    return well


def well_at(model: Model, z: Floats) -> LocalMinimum:
    return _well(-free_energy_at(model, z), probabilities(z)[:, 1].copy(), edge_marginals(model, z))


class Solution:
    """Where the optimum is, in log-odds. What takes long to derive is computed on first use."""

    _other_points: Callable[[], list[Floats]] = list
    rounds: Rounds | None = None
    """For the next solve that starts from this one. They are neither saved nor pickled."""

    def __init__(self, model: Model, outcome: Outcome, reduction: str, rounds: Rounds) -> None:
        self.rounds = rounds
        self._model, self._other_points = model, outcome.other_minima
        self.point, self.low, self.high = outcome.point, outcome.low, outcome.high
        self.names = model.names
        self.reduction = reduction
        """Names the presolve that the box was proved under."""

    @cached_property
    @default_errors
    def edge_marginals(self) -> Floats | None:
        return None if self.point is None else edge_marginals(self._model, self.point)

    @cached_property
    @default_errors
    def other_minima(self) -> list[LocalMinimum]:
        return [well_at(self._model, z) for z in self._other_points()]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self._model)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_SOLUTION_KEYS, "other_minima")}


_SOLUTION_KEYS = ("point", "low", "high", "names", "reduction", "edge_marginals", "fingerprint")


def fingerprint(model: Model) -> str:
    digest = hashlib.sha256(repr((model.n, model.m, float(model.offset))).encode())
    for array in (model.unary, model.edges, model.tables):
        digest.update(np.ascontiguousarray(array, "<f8").tobytes())
    return digest.hexdigest()


@dataclass(frozen=True, eq=False, repr=False)
class Result(BetheInterval):
    """lower <= log Z_B <= upper, in natural logs, whatever the status."""

    lower: float
    upper: float
    eps: float
    status: Status
    message: str
    model_class: str
    backend: str
    """The one that was asked for; `route` says what ran."""
    mesh: str
    route: list[Stage]
    mesh_points: int
    """The largest N that was solved, or 0."""
    persistent_share: float
    """The share of the first box's width that was cut away before any branching."""
    seconds: float
    trace: list[Event]
    _solution: Solution = field(repr=False)
    assumptions: tuple[str, ...] = ()
    """What the upper end and the box take on trust, beyond the solver's own rules."""
    settings: dict[str, Any] | None = None
    """The version, seed, limits and options that made it; None if it was stored by version 0.1."""
    convention: str | None = None
    """In words, how the model's file or object was read, where there is more than one way."""

    @cached_property
    @default_errors
    def marginals(self) -> Floats | None:
        """P(x_i = 1) at the point that attains `lower`. They are not certified; `box` is."""
        point = self._solution.point
        return None if point is None else probabilities(point)[:, 1].copy()

    @property
    def edge_marginals(self) -> Floats | None:
        """(m, 2, 2): the table of each of the model's edges at that point."""
        return self._solution.edge_marginals

    @cached_property
    @default_errors
    def box(self) -> Floats:
        """(n, 2): an interval that holds each pseudo-marginal at every global optimum."""
        low, high = self._solution.low, self._solution.high
        below = probabilities(low)[:, 1] * np.where(low < np.inf, 1 - ROUNDING, 1.0)
        above = probabilities(high)[:, 1] * (1 + ROUNDING) + np.where(high > -np.inf, 1e-300, 0.0)
        return np.column_stack((np.where(below < 1e-300, 0.0, below), np.minimum(above, 1.0)))

    @property
    def other_minima(self) -> list[LocalMinimum]:
        """The other local minima that were found, the best first. There may be more."""
        return self._solution.other_minima

    @property
    def wells(self) -> list[LocalMinimum]:
        """The point that attains `lower`, and then `other_minima`."""
        if self.marginals is None:
            return []
        return [_well(self.lower, self.marginals, self.edge_marginals), *self.other_minima]

    @property
    @default_errors
    def well_weights(self) -> Floats:
        """The share of each of `wells`, in proportion to exp(log_z)."""
        values = np.array([self.lower, *(well.log_z for well in self.other_minima)])
        if self.marginals is None:
            return values[:0]
        weights: Floats = np.exp(values - np.logaddexp.reduce(values))
        return weights

    @property
    def near_tie(self) -> bool:
        """Whether another well was found within 3 nats of `lower`."""
        return any(well.log_z > self.lower - NEAR_TIE for well in self.other_minima)

    @property
    def averaged_marginals(self) -> Floats | None:
        """P(x_i = 1), averaged over `wells` by `well_weights`."""
        return self._averaged([self.marginals, *(well.marginals for well in self.other_minima)])

    @property
    def averaged_edge_marginals(self) -> Floats | None:
        """(m, 2, 2): each edge's table, averaged in the same way."""
        return self._averaged([well.edge_marginals for well in self.wells])

    @default_errors
    def _averaged(self, arrays: list[Floats | None]) -> Floats | None:
        known = [array for array in arrays if array is not None]
        if not known or len(known) < len(arrays):
            return None
        return np.minimum(np.tensordot(self.well_weights, known, 1), 1.0)

    @property
    def names(self) -> tuple[Any, ...] | None:
        """The model's names for its variables, if it has any."""
        return self._solution.names

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. `save` also stores the edge marginals, box, trace and settings."""
        averaged = self.averaged_marginals
        return {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in _PLAIN},
            "width": self.width,
            "route": [asdict(stage) for stage in self.route],
            "marginals": None if self.marginals is None else self.marginals.tolist(),
            "names": self.names,
            "convention": self.convention,
            "assumptions": list(self.assumptions),
            "other_minima": [
                {"log_z": log_z, "marginals": marginals.tolist()}
                for log_z, marginals in self.other_minima
            ],
            "near_tie": self.near_tie,
            "averaged_marginals": None if averaged is None else averaged.tolist(),
        }

    def _stored(self) -> dict[str, Any]:
        solution = self._solution
        logits = {"point": solution.point, "low": solution.low, "high": solution.high}
        return self.to_dict() | {
            "edge_marginals": self.edge_marginals,
            "other_minima": [
                well._asdict() | {"edge_marginals": well.edge_marginals}
                for well in self.other_minima
            ],
            "box": self.box,
            "trace": self.trace,
            "settings": self.settings,
            # JSON has no infinity, so the largest finite number stands for it.
            "log_odds": {k: None if z is None else np.nan_to_num(z) for k, z in logits.items()},
            "reduction": solution.reduction,
            "fingerprint": solution.fingerprint,
        }

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote."""
        record = json_object(read_stored(path))
        if "factor_marginals" in record:
            raise InputError(f"{path} is a factor graph's result, which FactorResult.load reads")
        if "log_odds" not in record:
            raise InputError(f"{path} is not a saved result; --save writes one")
        return cls._restored(record, str(path), "_solution", _SavedSolution)

    def _model_rows(self) -> list[tuple[str, str]]:
        size = f"{self.model_class}, {len(self._solution.low)} variables"
        return [*self._well_rows(), ("model", size)]

    def _well_rows(self) -> Iterator[tuple[str, str]]:
        if self.marginals is None or not self.other_minima:
            return
        second, count = self.other_minima[0], 1 + len(self.other_minima)
        behind = self.lower - second.log_z
        if abs(behind) <= min(self.eps, 1e-3):
            standing = "ties with this one"
        elif 0 < behind < NEAR_TIE:
            standing = f"nearly ties, {behind:.2g} nats lower"
        else:
            standing = f"is {abs(behind):.3g} nats {'lower' if behind > 0 else 'higher'}"
        yield "wells", f"{count} found; the next {standing}"
        if self.near_tie:
            apart = np.abs(second.marginals - self.marginals).max()
            is_mirror = np.abs(second.marginals + self.marginals - 1).max() < 0.01
            how = "are the mirror image" if is_mirror else f"differ by up to {apart:.2g}"
            yield "", f"its marginals {how}; see other_minima and averaged_marginals"

    @property
    def _names_backend(self) -> bool:
        return self.backend != "auto"

    def _marginal_rows(self) -> Iterator[tuple[str, str]]:
        marginals = () if self.marginals is None else self.marginals
        for i, q in enumerate(marginals[:_SHOWN]):
            yield f"P({self.names[i] if self.names else f'x{i}'} = 1)", f"{q:.4g}"
        if len(marginals) > _SHOWN:
            yield "", f"and {len(marginals) - _SHOWN:,} more in marginals"


_NESTED = "route", "trace", "_solution", "assumptions", "settings", "convention"
_PLAIN = [f.name for f in fields(Result) if f.name not in _NESTED]


_Pair = tuple[float, float]
_Tables = list[tuple[_Pair, _Pair]] | None


class _SavedPoints(msgspec.Struct):
    point: list[float] | None
    low: list[float]
    high: list[float]

    def __post_init__(self) -> None:
        if not len(self.low) == len(self.high) == len(self.point or self.low):
            raise ValueError("its lists differ in length")


class _SavedWell(msgspec.Struct):
    log_z: float
    marginals: list[float]
    edge_marginals: _Tables = None


class _SavedSolution(msgspec.Struct):
    log_odds: _SavedPoints
    names: list[Any] | None
    edge_marginals: _Tables
    reduction: str
    fingerprint: str
    other_minima: list[_SavedWell] = []

    def restored(self) -> Solution:
        solution = Solution.__new__(Solution)
        vars(solution).update(
            {key: _log_odds(z) for key, z in msgspec.structs.asdict(self.log_odds).items()},
            names=tuples(self.names),
            edge_marginals=_tables(self.edge_marginals),
            other_minima=[
                _well(well.log_z, np.array(well.marginals), _tables(well.edge_marginals))
                for well in self.other_minima
            ],
            reduction=self.reduction,
            fingerprint=self.fingerprint,
        )
        return solution


def _tables(values: _Tables) -> Floats | None:
    return None if values is None else np.array(values, float).reshape(-1, 2, 2)


def _log_odds(values: list[float] | None) -> Floats | None:
    if values is None:
        return None
    z = np.array(values, np.float64)
    return np.where(np.abs(z) == np.finfo(np.float64).max, np.copysign(np.inf, z), z)


def tuples(name: Any) -> Any:
    """JSON turns tuples into lists, and no name is a list."""
    return tuple(map(tuples, name)) if isinstance(name, list) else name
