"""The report as tables for a paper. Names and messages come from users, and stay text."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from bethe_opt.base.sizes import format_bytes
from bethe_opt.comparison.notes import machines, versions
from bethe_opt.comparison.rows import Row
from bethe_opt.comparison.scores import SHIFT
from bethe_opt.comparison.standings import Ranking
from bethe_opt.comparison.tables import (
    WORDS,
    group_cells,
    number,
    printable,
    program_cells,
    run_cell,
    standing_cells,
)

LINES, SOLVERS = 40, 4
"""A table with more lines or more solvers than fit a page is continued in another."""
FLOATS = 16
"""LaTeX fails if many more tables than this are waiting for a page."""

_TEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*-`'"},  # no ligatures or arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_COLUMNS = {
    "uncalled": "Uncalled runs never needed the named solver, and earn it no credit.",
    "best": "Best counts the runs that ended on the best value known.",
    "excess": "Excess is the mean relative distance from the last value to the best known.",
    "gap": "Gap is the mean relative distance from the last value to the run's own bound.",
    "seconds": f"Seconds is the geometric mean of the times taken, shifted by {SHIFT} s.",
    "scored": "Scored is that mean if an unsolved run counts as its time limit.",
    "primal": "Primal is the primal integral, from 0 for the best value at once to 1 for none.",
}

Records = list[dict[str, str]]


def as_latex(rankings: Sequence[Ranking]) -> str:
    """Text to `\\input` into a document that uses the package booktabs."""
    rows = [row for ranking in rankings for row in ranking.rows]
    lines = [r"% Written by bethe-opt report. It needs \usepackage{booktabs}.", ""]
    lines.append(_tex(_statement(rows)))
    written = itertools.count(1)
    for ranking in rankings:
        for caption, records in _tables(ranking):
            for first in range(0, len(records), LINES):
                words = f"{ranking.title}, continued." if first else f"{ranking.title}: {caption}"
                lines += _table(words, records[first : first + LINES])
                if next(written) % FLOATS == 0:
                    lines.append(r"\clearpage")
    return "\n".join([*lines, ""])


def _statement(rows: Sequence[Row]) -> str:
    where = "; and on ".join(machines(rows)) or "a machine that was not recorded"
    software = ", ".join(versions(rows)) or "software whose versions were not recorded"
    return (
        f"The runs were made on {where}. They used {software}. Each had a process of its own, "
        "and times leave out start-up and compilation."
    )


def _tables(ranking: Ranking) -> Iterator[tuple[str, Records]]:
    records = _narrowed(standing_cells(ranking))
    columns = " ".join(words for name, words in _COLUMNS.items() if name in records[0])
    size = _counted(len(ranking.table), "problem")
    yield f"the solvers on {size}, the best first. {_conditions(ranking)} {columns}", records
    for by, groups in ranking.groups.items():
        if len(groups) > 1:
            yield f"the solvers ranked within each {by}.", group_cells(ranking, by)
    if programs := program_cells(ranking):
        yield (
            "each program's calls and seconds, and the bounds and labellings that it gave.",
            programs,
        )
    solvers = [standing.solver for standing in ranking.standings]
    for first in range(0, len(solvers), SOLVERS):
        caption = "the time to solve each problem, or else what the run reached."
        yield caption, _by_problem(ranking, solvers[first : first + SOLVERS])
    yield "the size of each instance.", _sizes(ranking)


def _conditions(ranking: Ranking) -> str:
    """The settings that all the runs share, in sentences."""
    shared = ranking.shared
    seconds = "CPU time" if shared.get("cpu_time") else "wall-clock time"
    given: dict[str, Callable[[Any], str | None]] = {
        "time_limit": lambda limit: f"{limit:g} s of {seconds}",
        "memory_limit": lambda limit: f"{format_bytes(limit)} of memory",
        "threads": lambda threads: _counted(threads, "thread"),
        "seed": "the seed {}".format,
    }
    used: dict[str, Callable[[Any], str | None]] = {
        "eps": "a tolerance of {:g} nats".format,
        "gap": "an absolute gap of {:g}".format,
        "mesh": "the {} mesh".format,
        "bounds": {
            "mk": "Mooij and Kappen's box",
            "bbp": "the BBP box",
            "none": "no first box",
        }.get,
        "presolve": lambda on: "" if on else "no presolve",
        "persistency": lambda on: "" if on else "no persistency",
        "published": lambda on: "the published method alone" if on else "",
    }
    sentences = []
    for opening, phrases in (("Each run had", given), ("All used", used)):
        if found := [
            w for name in phrases if name in shared and (w := phrases[name](shared[name]))
        ]:
            listed = " and ".join(filter(None, [", ".join(found[:-1]), found[-1]]))
            sentences.append(f"{opening} {listed}.")
    if ranking.left_out:
        sentences.append(f"Instances were drawn with {'; '.join(ranking.left_out)}.")
    return " ".join(sentences)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _narrowed(records: Records) -> Records:
    """To fit a page: without the counts that are all 0, the width or the memory."""
    kept = [name for name in records[0] if any(record[name] != "0" for record in records)]
    return [{name: r[name] for name in kept if name not in ("width", "memory")} for r in records]


def _by_problem(ranking: Ranking, solvers: list[str]) -> Records:
    return [
        {"problem": problem}
        | {s: run_cell(runs[s], runs.values())[1] if s in runs else "-" for s in solvers}
        for problem, runs in ranking.table.items()
    ]


def _sizes(ranking: Ranking) -> Records:
    """In `energy` mode each mesh of a model is an instance of its own."""
    energies, records = ranking.mode == "energy", {}
    for problem, runs in ranking.table.items():
        row = max((s.row for s in runs.values()), key=lambda r: (bool(r.model_class), bool(r.n)))
        name = problem if energies else ranking.names[row.digest]
        records[name] = {
            "instance": name,
            "class": row.model_class or "-",
            "variables": number(row.n, 12),
            "edges": number(row.m, 12),
            **({"labels": number(row.labels, 12)} if energies else {}),
        }
    return list(records.values())


def _table(caption: str, records: Records) -> list[str]:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(map(_tex, cells)) + r" \\"

    alignment = "".join("l" if column in WORDS else "r" for column in records[0])
    return [
        "",
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_tex(caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(records[0]),
        r"\midrule",
        *(line(record.values()) for record in records),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


def _tex(text: str) -> str:
    return printable(text).translate(_TEX)
