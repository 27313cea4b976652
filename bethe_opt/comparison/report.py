"""What a set of rows shows: standings, false claims, and the files that are made of them."""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from bethe_opt.base.errors import InputError
from bethe_opt.base.outputs import Kind, check_outputs, text_file, write_each
from bethe_opt.base.records import PathLike
from bethe_opt.comparison.examine import Refutation, false_claims
from bethe_opt.comparison.fitting import FittedPolicy, fit
from bethe_opt.comparison.latex import as_latex
from bethe_opt.comparison.names import one_spelling
from bethe_opt.comparison.notes import notes
from bethe_opt.comparison.rows import LINES, Row
from bethe_opt.comparison.sheets import as_csv, as_summary
from bethe_opt.comparison.standings import Ranking, Standing, rankings
from bethe_opt.comparison.tables import as_policy, as_text, fit_lines

KINDS = {
    "csv": Kind("a report's CSV of runs", rb'"instance","solver","status",'),
    "html": Kind("a report's page", rb"\s*<!doctype html>.*<title>bethe-opt: "),
    "summary": Kind("a report's CSV of standings", rb'"sweep","mode","by",'),
    "latex": Kind("a report's LaTeX", rb"% Written by bethe-opt report"),
    "policy": Kind("a policy", rb".*format\s*=\s*.bethe-opt policy"),
}


@dataclass(frozen=True, repr=False)
class Report:
    """Printing it gives the terminal's table."""

    rows: tuple[Row, ...]
    policy: FittedPolicy | None = None
    """If one was asked for: its `choices`, and its `trials` on instances that were held out."""

    @cached_property
    def false_claims(self) -> list[Refutation]:
        """The claims that some row refutes."""
        return false_claims(self.rows)

    @cached_property
    def standings(self) -> list[Standing]:
        """Sweep by sweep, the best solver first."""
        return [standing for ranking in self._rankings for standing in ranking.standings]

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the standings."""
        return list(notes(self._rankings))

    @cached_property
    def _rankings(self) -> list[Ranking]:
        return rankings(self.rows, self._refuted)

    @property
    def _refuted(self) -> set[str]:
        return {claim.key for claim in self.false_claims}

    def to_dict(self) -> dict[str, object]:
        """What `bethe-opt report --json` prints."""

        def grouped(by: str) -> list[dict[str, Any]]:
            found = (group for ranking in self._rankings for group in ranking.groups[by].values())
            return [asdict(standing) for group in found for standing in group]

        policy = self.policy and {
            "choices": [choice._asdict() for choice in self.policy.choices],
            "trials": [asdict(trial) for trial in self.policy.trials],
        }
        return {
            "standings": [asdict(standing) for standing in self.standings],
            "virtual_best": [asdict(ranking.virtual_best) for ranking in self._rankings],
            "by_family": grouped("family"),
            "by_class": grouped("class"),
            "false_claims": [asdict(claim) for claim in self.false_claims],
            "notes": self.notes,
            "policy": policy,
            "rows": [row.to_dict() for row in self.rows],
        }

    def __str__(self) -> str:
        text = as_text(self._rankings, self.false_claims, self.notes)
        return "\n".join([text, "", *fit_lines(self.policy)]) if self.policy else text

    def __repr__(self) -> str:
        return f"<Report: {len(self.rows)} rows, {len(self.false_claims)} false claims>"


def report(
    rows: PathLike | Iterable[PathLike],
    *,
    csv: PathLike | None = None,
    html: PathLike | None = None,
    summary: PathLike | None = None,
    latex: PathLike | None = None,
    figures: PathLike | None = None,
    policy: PathLike | None = None,
) -> Report:
    """Rank and cross-examine the rows of one or more files, and write the outputs asked for.

    `csv` has a line for each run, and `html` is a page. `summary` has the standings as CSV, and
    `latex` has tables for a paper. `figures` is a folder, for each plot as PDF and SVG. `policy` is a
    TOML file that `solve`, `minimize` and `compare` take in place of a backend.

    Where several rows are for the same run, the last counts.
    """
    paths = [rows] if isinstance(rows, str | os.PathLike) else list(rows)
    texts = {"csv": csv, "html": html, "summary": summary, "latex": latex, "policy": policy}
    check_outputs([(path, KINDS[name]) for name, path in texts.items()], paths, [figures])
    if policy is not None and Path(policy).suffix.lower() != ".toml":
        raise InputError(f"cannot write {policy}: a policy is known by the suffix .toml")
    latest = {row.run: row for row in one_spelling([r for p in paths for r in LINES.read(p)])}
    if not latest:
        raise InputError(f"there are no rows in {', '.join(map(str, paths)) or 'no files'}")
    result = Report(tuple(latest.values()))
    if policy is not None:
        result = replace(result, policy=fit(result.rows, result._refuted))
    publish(result, **texts, figures=figures)
    return result


def publish(result: Report, **paths: PathLike | None) -> None:
    write_each(partial(_write, result, kind, path) for kind, path in paths.items() if path)


def _write(result: Report, kind: str, path: PathLike) -> None:
    rankings, claims = result._rankings, result.false_claims
    if kind == "figures":
        from bethe_opt.comparison.figures import save_figures

        return save_figures(rankings, Path(path))
    with text_file(path, KINDS[kind]) as stream:
        if kind == "html":
            from bethe_opt.comparison.page import as_html

            stream.write(as_html(rankings, claims, result.notes))
        elif kind == "csv":
            stream.write(as_csv(rankings, claims))
        elif kind == "policy" and result.policy:
            stream.write(as_policy(result.policy))
        else:
            stream.write({"summary": as_summary, "latex": as_latex}[kind](rankings))
