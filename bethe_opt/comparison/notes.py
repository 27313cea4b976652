"""What a reader must know before trusting a ranking."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bethe_opt.comparison.grouping import grouped
from bethe_opt.comparison.rows import Row
from bethe_opt.comparison.standings import Ranking

_LISTED = 5


def notes(rankings: Sequence[Ranking]) -> Iterator[str]:
    rows = [row for ranking in rankings for row in ranking.rows]
    yield from _copies(rows)
    for convention in sorted({row.convention for row in rows if row.convention})[:_LISTED]:
        names = sorted({row.instance for row in rows if row.convention == convention})
        yield f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: read as {convention}."
    if any(row.eps is None and "maximised: E" in (row.convention or "") for row in rows):
        yield "Where a file's own objective E is maximised, the energy is -E."
    for ranking in rankings:
        if idle := len(ranking.table) - len(ranking.comparable):
            yield (
                f"{ranking.title}: on {idle} of {len(ranking.table)} problems no named backend was "
                "ever called, or other programs did its work. They earn it no credit, and are left "
                "out of the means and ranks."
            )
    runs = grouped(rows, lambda row: row.backend)
    if mixed := [name for name in runs if len({row.code for row in runs[name]} - {None}) > 1]:
        yield f"The rows of {', '.join(mixed)} were made by several versions of the code."
    if old := sum(row.code is None for row in rows):
        yield f"{old} of {len(rows)} rows do not say what code made them; `--rerun` repeats them."
    if len(found := machines(rows)) > 1:
        yield f"The times are from {len(found)} kinds of machine: {'; '.join(found)}."
    if busy := sum((row.load or 0) > (row.cores or 0) + 0.5 and not row.cpu_time for row in rows):
        yield (
            f"{busy} of {len(rows)} runs had more load than cores, so their times may be long; "
            "`compare --cpu-time` limits and ranks by CPU time."
        )


def machines(rows: Sequence[Row]) -> list[str]:
    return sorted({f"{row.cpu}, {row.cores} cores, {row.os}" for row in rows if row.os})


def versions(rows: Sequence[Row]) -> list[str]:
    return sorted({f"{name} {value}" for row in rows for name, value in row.versions.items()})


def _copies(rows: Sequence[Row]) -> Iterator[str]:
    names: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        names[row.digest].update([row.instance, *row.copies])
    equal = sorted(sorted(found) for found in names.values() if len(found) > 1)
    for found in equal[:_LISTED]:
        yield f"These have equal contents, and count as one instance: {', '.join(found)}."
    if len(equal) > _LISTED:
        yield f"So it is with {len(equal) - _LISTED} more, which the CSV lists under `copies`."
