"""The answer of `fit`."""

from dataclasses import dataclass
from typing import Any

from bethe_opt.learning.loss import Mixture
from bethe_opt.model.model import Model
from bethe_opt.search.interval import Status, html_table, interval_text, text_table


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """lower <= the least loss of any model on the graph <= the loss of `model` <= upper."""

    model: Model
    lower: float
    upper: float
    eps: float
    ridge: float
    status: Status
    message: str
    mixture: Mixture
    """The `weights`, `marginals` and `edge_marginals` of the wells that mix, the heaviest first."""
    miss: float
    """The most by which the mixture misses the data's P(x_i = 1) or P(x_i = x_j)."""
    one_well_miss: float
    """The same for the nearest of its components."""
    needs_mixture: bool
    """Whether the mixture is much nearer, and has moments that no model's optimum has."""
    assumptions: tuple[str, ...]
    """What the solve that proved `upper` took on trust."""
    seconds: float

    @property
    def width(self) -> float:
        """upper - lower."""
        return self.upper - self.lower

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        arrays = {
            name: getattr(self.model, name).tolist() for name in ("theta", "edges", "weights")
        }
        return {
            "format_version": 1,
            **vars(self),
            "width": self.width,
            "model": arrays | {"names": self.model.names},
            "mixture": {name: part.tolist() for name, part in self.mixture._asdict().items()},
        }

    def _interval(self) -> str:
        return interval_text(self.lower, self.upper, self.eps)

    def _rows(self) -> list[tuple[str, str]]:
        moments = [("moments", f"the fit is within {self.miss:.2g} of the data's")]
        if self.needs_mixture:
            count = len(self.mixture.weights)
            moments = [
                (
                    "moments",
                    f"no one well matches the data: the nearest is {self.one_well_miss:.2g} off",
                ),
                ("", f"a mixture of {count} is within {self.miss:.2g}; see mixture"),
            ]
        return [
            ("loss", self._interval()),
            ("", f"the least Bethe loss, in nats for each sample, at a ridge of {self.ridge:g}"),
            ("status", f"{self.status}: {self.message}"),
            *moments,
            ("model", f"{self.model.n:,} variables, {self.model.m:,} edges"),
            ("time", f"{self.seconds:.3g} s"),
        ]

    def __str__(self) -> str:
        return text_table(self._rows())

    def __repr__(self) -> str:
        return f"<Fit: {self.status}, least loss in {self._interval()}>"

    def _repr_html_(self) -> str:
        return html_table(self._rows())
