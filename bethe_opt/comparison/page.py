"""The report as one HTML page that needs no other file, no script and no network.

Users' names appear only in the HTML, where the template escapes them. The plots hold none: their
captions and legends are part of the page, so matplotlib never gets to interpret a name.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files

import jinja2

from bethe_opt.comparison.curves import PANELS, SECTIONS, Plot, legend
from bethe_opt.comparison.examine import Refutation
from bethe_opt.comparison.figures import MARKERS, Style, draw, styles_of
from bethe_opt.comparison.notes import machines, versions
from bethe_opt.comparison.rows import FAILED
from bethe_opt.comparison.standings import Ranking
from bethe_opt.comparison.tables import (
    number,
    printable,
    program_cells,
    run_cell,
    solved_cell,
    standing_cells,
)

MOST_PROBLEMS = 500
"""The page's table of runs ends here; the CSV has them all."""


def as_html(rankings: Sequence[Ranking], claims: Sequence[Refutation], notes: list[str]) -> str:
    styles = styles_of(rankings)
    rows = [row for ranking in rankings for row in ranking.rows]
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    template = environment.from_string(
        files("bethe_opt.comparison").joinpath("page.html").read_text("utf-8")
    )
    return template.render(
        rankings=rankings,
        claims=claims,
        rows=rows,
        failures=[row for row in rows if row.status in FAILED],
        versions=versions(rows),
        styles=styles,
        glyphs={**MARKERS, "": "▬"},
        notes=notes,
        machines=machines(rows),
        most_problems=MOST_PROBLEMS,
        legend=legend,
        sections=SECTIONS,
        most_panels=PANELS,
        solved_cell=solved_cell,
        number=number,
        standing_cells=standing_cells,
        program_cells=program_cells,
        cell=run_cell,
        picture=lambda plot: _picture(plot, styles),
    )


def _picture(plot: Plot, styles: Mapping[str, Style]) -> str:
    """The plot as the address of an SVG image."""
    draw(plot, styles, svg := io.BytesIO(), "svg", alone=False)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
