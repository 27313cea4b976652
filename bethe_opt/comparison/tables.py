"""The report's tables as cells of text, and the terminal's view of them."""

import math
from collections.abc import Iterable, Sequence

from bethe_opt.base.sizes import format_bytes
from bethe_opt.comparison.examine import Refutation
from bethe_opt.comparison.fitting import FittedPolicy
from bethe_opt.comparison.rows import FAILED
from bethe_opt.comparison.scores import Score
from bethe_opt.comparison.standings import Ranking, Standing
from bethe_opt.energy.accounts import summed
from bethe_opt.energy.policy import SIZES, as_toml

LISTED = 24
"""The terminal lists a sweep's runs, groups or failures up to this many."""
WORDS = ("problem", "instance", "solver", "program", "status", "family", "class", "leaders")
"""The columns that are set to the left."""


def printable(text: str) -> str:
    """The text with escapes for what a terminal would obey or a page could not hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None or math.isinf(value) else f"{value:.{digits}g}"


def solved_cell(standing: Standing) -> str:
    return f"{standing.solved}/{standing.runs - standing.uncalled}"


def standing_cells(ranking: Ranking) -> list[dict[str, str]]:
    """A line for each solver, and one for the virtual best if it had a choice."""
    standings = [*ranking.standings, ranking.virtual_best][: 2 * len(ranking.standings) - 1]
    return [_cells(ranking, standing) for standing in standings]


def group_cells(ranking: Ranking, by: str) -> list[dict[str, str]]:
    shown = "#", "solver", "solved", "seconds", "scored", "excess", "gap"
    return [
        {by: "" if standing.rank > 1 else group}
        | {name: cell for name, cell in _cells(ranking, standing).items() if name in shown}
        for group, standings in ranking.groups[by].items()
        for standing in standings
        if standing.rank == 1 or standing.mean_seconds is not None
    ]


def program_cells(ranking: Ranking) -> list[dict[str, str]]:
    """What each program did in all, for the solvers that run several."""
    lines = []
    for solver in (standing.solver for standing in ranking.standings):
        programs = summed(row.programs for row in ranking.rows if ranking.solver(row) == solver)
        for name, did in programs.items() if len(programs) > 1 else ():
            counts = {key: str(count) for key, count in vars(did).items()}
            lines.append(
                {"solver": solver, "program": name, **counts, "seconds": number(did.seconds)}
            )
    return lines


def _cells(ranking: Ranking, standing: Standing) -> dict[str, str]:
    """Columns that would say nothing about this sweep are left out."""
    uncalled = any(other.uncalled for other in ranking.standings)
    unfinished = any(other.excess or other.gap for other in ranking.standings)
    charged = any(other.mean_seconds != other.spent_seconds for other in ranking.standings)
    ending = {
        "best": str(standing.best),
        "excess": number(standing.excess, 2),
        "gap": number(standing.gap, 2),
    }
    return {
        "#": str(standing.rank or ""),
        "solver": standing.solver,
        "solved": solved_cell(standing),
        **({"uncalled": str(standing.uncalled)} if uncalled else {}),
        "refused": str(standing.refused),
        "failed": str(standing.failed),
        "false": str(standing.false_claims),
        **(ending if unfinished else {}),
        "seconds": number(standing.spent_seconds),
        **({"scored": number(standing.mean_seconds)} if charged else {}),
        "primal": number(standing.primal_integral, 2),
        "width": number(standing.median_width, 2),
        "memory": format_bytes(standing.peak_memory) if standing.peak_memory else "-",
    }


def run_cell(score: Score, runs: Iterable[Score]) -> tuple[str, str, str]:
    """The style, the text and the tooltip of one run in the table of runs."""
    row = score.row
    details = f"{row.status}: [{number(row.lower, 12)}, {number(row.upper, 12)}]"
    details += f" after {number(row.seconds)} s. {row.message}"
    if score.refuted:
        return "false", "false claim", details
    if score.solved:
        fastest = score.seconds <= min(other.seconds for other in runs if other.solved)
        return "fastest" if fastest else "solved", f"{number(row.seconds)} s", details
    if not score.took_part:
        return "refused", row.no_credit if row.uncalled else "refused", details
    if row.status in FAILED:
        return "failed", row.status.replace("_", " "), details
    reached = [f"width {number(row.width, 2)}"] if row.width < math.inf else []
    if row.mode == "energy" and row.upper is not None:
        reached.insert(0, f"energy {number(row.upper, 7)}")
    kind = "open best" if score.excess == 0 else "open"
    return kind, ", ".join(reached) or "no answer", details


def as_text(rankings: Sequence[Ranking], claims: Sequence[Refutation], notes: list[str]) -> str:
    lines = []
    for ranking in rankings:
        lines += [f"{ranking.title}: {ranking.conditions}", ""]
        lines += _aligned(_run_cells(ranking)) + _aligned(standing_cells(ranking))
        lines += _aligned(program_cells(ranking))
        for by, groups in ranking.groups.items():
            if len(groups) > 1 and len(ranking.standings) > 1:
                lines += _aligned(_leader_cells(groups, by)[:LISTED])
        lines += _troubles(ranking)
    lines += [f"Note: {note}" for note in notes]
    lines += [f"FALSE CLAIM: {c.backend} on {c.instance}: {c.message}" for c in claims]
    if not claims:
        lines.append("Cross-examination found no false claim.")
    return "\n".join(map(printable, lines))


def _run_cells(ranking: Ranking) -> list[dict[str, str]]:
    """Every run if they are few, or else those of the first problems that nobody solved."""
    table = ranking.table
    if len(ranking.rows) > LISTED:
        open_ = [p for p, runs in table.items() if not any(s.solved for s in runs.values())]
        table = {p: table[p] for p in open_[: max(LISTED // len(ranking.standings), 1)]}
    energy = ranking.mode == "energy"
    return [
        {
            "problem": problem,
            "solver": solver,
            "status": "false_claim"
            if s.refuted
            else s.row.status + f" ({s.row.no_credit})" * s.row.uncalled,
            "bound" if energy else "lower": number(s.row.lower, 10),
            "energy" if energy else "upper": number(s.row.upper, 10),
            "width": number(s.row.width, 2),
            "seconds": number(s.row.seconds),
        }
        for problem, runs in table.items()
        for solver, s in runs.items()
    ]


def _leader_cells(groups: dict[str, list[Standing]], by: str) -> list[dict[str, str]]:
    def cell(standing: Standing) -> str:
        return f"{standing.solver} ({solved_cell(standing)}, {number(standing.spent_seconds, 2)} s)"

    def leaders(standings: list[Standing]) -> str:
        return ", ".join([cell(s) for s in standings if s.mean_seconds is not None][:3]) or "-"

    return [{by: group, "leaders": leaders(standings)} for group, standings in groups.items()]


def _troubles(ranking: Ranking) -> list[str]:
    """The failures, and one refusal for each solver or problem that met nothing but refusals."""
    idle = {standing.solver for standing in ranking.standings if standing.refused == standing.runs}
    lines = []
    for problem, runs in ranking.table.items():
        answers = {solver: score.row for solver, score in runs.items()}
        untaken = all(row.status == "refused" for row in answers.values())
        for solver, row in answers.items():
            if row.status in FAILED or solver in idle or untaken:
                lines.append(f"{row.status}: {solver} on {problem}: {row.message}")
                idle.discard(solver)
                untaken = False
    if len(lines) > LISTED:
        lines[LISTED:] = [f"and {len(lines) - LISTED} more, which the CSV and the page list"]
    return [*lines, ""] if lines else []


def fit_lines(fit: FittedPolicy) -> list[str]:
    """A policy's choices, and how it did."""
    choices = [
        {
            "on": choice.subject,
            "class": choice.kind or "any",
            "size": "any other"
            if choice.largest is None
            else f"up to {choice.largest} {SIZES[choice.subject]}",
            "backend": choice.backend,
        }
        for choice in fit.choices
    ]
    return ["The policy:", "", *_aligned(choices, list(choices[0])), *_trial_lines(fit)]


def _trial_lines(fit: FittedPolicy) -> list[str]:
    if not fit.trials:
        return ["It is untested, as that takes rows of two instances at least."]
    trials = [
        {
            "on": trial.subject,
            "chosen by": trial.chooser,
            "solved": f"{trial.solved}/{trial.problems}",
            "scored seconds": number(trial.mean_seconds),
        }
        for trial in fit.trials
    ]
    table = _aligned(trials, ("on", "chosen by"))[:-1]
    lines = ["On instances that were held out of the fit, in turn:", "", *table]
    merits = {(t.subject, t.chooser): (-t.solved, t.mean_seconds) for t in fit.trials}
    for (subject, chooser), merit in merits.items():
        if chooser == "auto" and merit < merits[subject, "the policy"]:
            lines += [
                "",
                f"Its [[{subject}]] choices did worse than auto. FittedPolicy it to more instances.",
            ]
    return lines


def as_policy(fit: FittedPolicy) -> str:
    remarks = [
        "Fitted by `bethe-opt report`. Give this file in place of a backend's name.",
        "The first table that matches counts. Where none does, auto chooses.",
        "",
        *_trial_lines(fit),
    ]
    return "".join(f"# {line}".rstrip() + "\n" for line in remarks) + "\n" + as_toml(fit.choices)


def _aligned(records: list[dict[str, str]], words: Sequence[str] = WORDS) -> list[str]:
    """The lines of a table, and an empty one after them."""
    from rich.cells import cell_len

    if not records:
        return []
    columns = []
    for name in records[0]:
        cells = [name, *(printable(record[name]) for record in records)]
        width = max(map(cell_len, cells))
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append(
            [c + g if name in words else g + c for c, g in zip(cells, gaps, strict=True)]
        )
    return [*("  " + "  ".join(line).rstrip() for line in zip(*columns, strict=True)), ""]
