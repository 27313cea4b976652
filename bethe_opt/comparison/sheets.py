"""The report as CSV. Names and messages come from users, and stay text."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields

from bethe_opt.comparison.examine import Refutation
from bethe_opt.comparison.rows import Row
from bethe_opt.comparison.standings import Ranking, Standing
from bethe_opt.comparison.tables import printable
from bethe_opt.energy.accounts import in_words

_COLUMNS = ["instance", "solver", "status", "lower", "upper", "width", "false_claim"]
_COLUMNS += [f.name for f in fields(Row) if f.name not in (*_COLUMNS, "trace")]


def as_csv(rankings: Sequence[Ranking], claims: Sequence[Refutation]) -> str:
    """A line for each run."""
    refutations = {claim.key: claim.message for claim in claims}
    records = (
        {
            **row.to_dict(),
            "solver": ranking.solver(row),
            "width": row.width if row.width < math.inf else None,
            "false_claim": refutations.get(row.key),
            "versions": " ".join(f"{name}={value}" for name, value in row.versions.items()),
            "programs": "; ".join(in_words(row.programs)),
            "copies": "; ".join(row.copies),
        }
        for ranking in rankings
        for row in ranking.rows
    )
    return _csv(_COLUMNS, records)


def as_summary(rankings: Sequence[Ranking]) -> str:
    """A line for each standing: in a whole sweep, in each family, and in each class."""

    def records(ranking: Ranking) -> Iterator[dict[str, object]]:
        for standing in [*ranking.standings, ranking.virtual_best]:
            yield {**vars(standing), "by": "sweep"}
        for by, groups in ranking.groups.items():
            yield from ({**vars(s), "by": by} for standings in groups.values() for s in standings)

    columns = dict.fromkeys(["sweep", "mode", "by", "group", *(f.name for f in fields(Standing))])
    return _csv(list(columns), (record for ranking in rankings for record in records(ranking)))


def _csv(columns: list[str], records: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    # Text is quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_inert(record[column]) for column in columns] for record in records)
    return text.getvalue()


def _inert(value: object) -> object:
    """An apostrophe stops a spreadsheet from running text as a formula. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
