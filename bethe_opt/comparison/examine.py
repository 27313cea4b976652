"""Cross-examination: a bound that another run's labelling or point refutes is a false claim.

Only one end of a row is a claim. The other is attained, and was recomputed from the instance: the
energy of a labelling, or -F at a point. So of two rows that disagree, it is known which is wrong.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from bethe_opt.comparison.grouping import grouped
from bethe_opt.comparison.rows import Row


@dataclass(frozen=True)
class Refutation:
    """A claim of one run that a row refutes."""

    key: str
    """The row that made the claim."""
    backend: str
    instance: str
    witness: str
    """The row that refutes it, which may be the same one."""
    message: str


def history(row: Row) -> list[tuple[float, float, float]]:
    """(seconds, best bound, best value) so far, as a minimisation, up to the run's answer."""
    bound, value, steps = -math.inf, math.inf, []
    for seconds, *ends in [*row.trace, (row.seconds or 0.0, row.lower, row.upper)]:
        low, high = _signed(row, *ends)
        bound, value = max(bound, low), min(value, high)
        steps.append((seconds, bound, value))
    return steps


def attained(row: Row) -> float:
    """The best value that the run reached, signed so that less is better."""
    return history(row)[-1][2]


def best_known(rows: Iterable[Row]) -> float:
    """The best value that these runs reached, or that their instance's index gives."""
    return min(v for row in rows for v in (attained(row), row.known_upper) if v is not None)


def _signed(row: Row, lower: float | None, upper: float | None) -> tuple[float, float]:
    """An interval of this row as (bound, attained value) of a minimisation."""
    low = -math.inf if lower is None else lower
    high = math.inf if upper is None else upper
    return (low, high) if row.mode == "energy" else (-high, -low)


def false_claims(rows: Iterable[Row]) -> list[Refutation]:
    # log Z_B is the model's own, whatever the mesh; a least energy is that very energy's.
    problems = grouped(rows, lambda row: (row.mode, row.energy_digest or row.digest))
    claims = []
    for answers in problems.values():
        best = min(answers, key=lambda row: best_known([row]))
        for row in answers:
            if row.status == "false_claim":
                claims.append(Refutation(row.key, row.backend, row.instance, row.key, row.message))
            elif message := _refutation(row, best):
                claims.append(Refutation(row.key, row.backend, row.instance, best.key, message))
    return claims


def _refutation(row: Row, best: Row) -> str | None:
    bound, least = history(row)[-1][1], best_known([best])
    if row.mode == "energy":
        claim = f"no energy is below {bound!r}"
        finder = best.backend if attained(best) == least else "the solve that saved it"
        fact = f"{finder} found a labelling of energy {least!r}"
    else:
        claim = f"log Z_B is at most {-bound!r}"
        fact = f"{best.backend} found a point that attains {-least!r}"
    if row.status == "infeasible":
        bound, claim = math.inf, "the instance is infeasible"
    return f"claims that {claim}, but {fact}" if bound > least + best.rounding else None
