"""What every answer of `solve` has: an interval, and the ways to show and store it."""

import html
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, Literal, Self

from bethe_opt.base.errors import InputError
from bethe_opt.base.outputs import RESULT, text_file
from bethe_opt.base.records import PathLike, to_json
from bethe_opt.base.schema import check_version, stored
from bethe_opt.energy.accounts import credited, in_words, summed
from bethe_opt.search.journal import Event, Stage

Status = Literal["certified", "time_limit", "memory_limit", "interrupted", "stalled", "infeasible"]

FORMAT_VERSION = 1


class BetheInterval(ABC):
    """What the results on a Model and on a FactorGraph share."""

    lower: float
    upper: float
    eps: float
    status: Status
    message: str
    route: list[Stage]
    seconds: float
    trace: list[Event]
    convention: str | None

    @property
    def width(self) -> float:
        """upper - lower, or 0 if the model is infeasible."""
        return 0.0 if self.status == "infeasible" else self.upper - self.lower

    def save(self, path: PathLike) -> None:
        """Write versioned JSON, which `Result.load` reads. A name in .gz or .xz compresses it."""
        with text_file(path, RESULT) as stream:
            stream.write(to_json(self._stored()) + "\n")

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw the ends over time, their distance and the marginals, and give the three axes.

        They are pyplot's, so a notebook shows them; or they go to a .png, .svg or .pdf file.
        """
        from bethe_opt.search.plot import plot_result

        return plot_result(self, path)

    @classmethod
    def _restored(cls, record: dict[str, Any], path: str, key: str, saved: Any) -> Self:
        """The field `key` is made from the record by the structure `saved`."""
        check_version(record, FORMAT_VERSION, path)
        try:
            trace = [event | _ends(event) for event in record["trace"]]
            record |= {**_ends(record), "trace": trace, key: stored(record, saved, path).restored()}
        except (KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from None
        return stored(record, cls, path)

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def _stored(self) -> dict[str, Any]: ...

    @abstractmethod
    def _model_rows(self) -> list[tuple[str, str]]: ...

    def _rows(self) -> list[tuple[str, str]]:
        steps = (
            f"{s.step} ({credited(s.programs or {}) or s.backend})" if s.backend else s.step
            for s in self.route
        )
        programs = summed(stage.programs for stage in self.route if stage.step == "mesh")
        accounts = in_words(programs) if self._names_backend and len(programs) > 1 else []
        return [
            ("log Z_B", self._interval()),
            ("", "the Bethe optimum in natural log, not the true log Z"),
            ("status", f"{self.status}: {self.message}"),
            *self._model_rows(),
            ("route", " > ".join(dict.fromkeys(steps))),
            *(("" if k else "meshes", line) for k, line in enumerate(accounts)),
            ("time", f"{self.seconds:.3g} s"),
            *([("read as", self.convention)] if self.convention else []),
        ]

    def _interval(self) -> str:
        if self.status == "infeasible":
            return "-inf"
        return interval_text(self.lower, self.upper, self.eps)

    def __str__(self) -> str:
        return text_table(self._rows())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.status}, log Z_B in {self._interval()}>"

    def _repr_html_(self) -> str:
        return html_table([*self._rows(), *self._marginal_rows()])

    @abstractmethod
    def _marginal_rows(self) -> Iterator[tuple[str, str]]: ...

    @property
    def _names_backend(self) -> bool:
        return False


def text_table(rows: list[tuple[str, str]]) -> str:
    width = max(8, *(len(label) + 1 for label, _ in rows))
    return "\n".join(f"{label:{width}} {text}" for label, text in rows)


def html_table(rows: list[tuple[str, str]]) -> str:
    cell = '<{0} style="text-align: left">{1}</{0}>'.format
    lines = (cell("th", html.escape(label)) + cell("td", html.escape(text)) for label, text in rows)
    return "<table><tr>" + "</tr><tr>".join(lines) + "</tr></table>"


def interval_text(lower: float, upper: float, eps: float) -> str:
    """The ends in decimals, rounded outwards so that the printed interval is true as well."""
    scale = min(max(1e-15, eps * 1e-3, upper - lower), 1.0)
    step, context = Decimal(10) ** (math.floor(math.log10(scale)) - 2), Context(prec=60)

    def rounded(end: float, way: str) -> str:
        return f"{Decimal(end).quantize(step, way, context):f}" if math.isfinite(end) else str(end)

    return f"[{rounded(lower, ROUND_FLOOR)}, {rounded(upper, ROUND_CEILING)}]"


def _ends(record: dict[str, Any]) -> dict[str, Any]:
    """Only an infeasible model's ends are null."""
    return {key: -math.inf for key in ("lower", "upper") if record[key] is None}
