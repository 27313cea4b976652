"""Rankings, and the files that a report writes."""

import csv
import math
import re
import shutil
import subprocess

import pytest

from bethe_opt import Account
from bethe_opt.comparison import curves
from bethe_opt.comparison.config import sweeps_of
from bethe_opt.comparison.names import family_of
from bethe_opt.comparison.plan import plan
from bethe_opt.comparison.tables import standing_cells
from tests.comparison.made_up import reported, row


def certified(instance, backend, seconds=1.0, **more):
    return row(instance, backend, "certified", seconds, "certify", lower=1.0, upper=1.0, **more)


def optimal(instance, backend, seconds=1.0, **more):
    return row(instance, backend, "optimal", seconds, lower=1.0, upper=1.0, **more)


@pytest.mark.parametrize("never", [{"calls": 0}, {"labels": 0}], ids=["new", "old"])
def test_a_backend_that_was_never_called_gets_no_credit(tmp_path, never):
    stalled = row("hard", "anneal", "stalled", mode="certify", lower=1.0, upper=9.0, calls=2)
    rows = [certified("easy", name, 0.01, **never) for name in ("anneal", "mplp", "auto")]
    rows += [stalled, certified("hard", "mplp", calls=3), certified("hard", "auto", 2.0)]
    found = reported(tmp_path, rows)
    assert [(s.solver, s.solved, s.uncalled) for s in found.standings] == [
        ("mplp", 1, 1),
        ("auto", 2, 0),
        ("anneal", 0, 1),
    ]
    assert [s.mean_seconds for s in found.standings] == pytest.approx([1, 2, 10])
    assert "on 1 of 2 problems no named backend" in str(found)
    assert re.search(r"anneal +0/1 +1 ", str(found))


@pytest.mark.parametrize("run", [certified, optimal])
def test_a_solver_gets_no_credit_for_the_bounds_of_another_program(tmp_path, run):
    helped = {"cpsat": Account(1, 0.5, 1), "mplp": Account(338, 0.25, 337, 2)}
    rows = [
        run("k8", "cpsat", programs=helped),
        run("k8", "alone", 5.0, programs={"x": Account(9)}),
    ]
    found = reported(tmp_path, rows, html=(page := tmp_path / "r.html"))
    assert [(s.solver, s.solved) for s in found.standings] == [("alone", 1), ("cpsat", 0)]
    assert found.rows[0].programs == helped
    assert "(by mplp)" in str(found)
    assert re.search(r"cpsat +mplp +338 +0.25 +337 +2", str(found))
    assert "<td>338</td>" in page.read_text()


def test_a_backend_is_not_excused_from_a_mesh_that_it_had_no_room_for(tmp_path):
    rows = [row("big", "elimination", "memory_limit", mode="certify", calls=0)]
    (standing,) = reported(tmp_path, rows).standings
    assert (standing.uncalled, standing.mean_seconds) == (0, pytest.approx(10))


def test_open_problems_rank_by_final_energy_and_then_by_gap(tmp_path):
    rows = [
        row("cut", "anneal", "feasible", 0.001, upper=-99.9),
        row("cut", "blind", "feasible", 0.001, upper=-100.0),
        row("cut", "loose", "feasible", 1.0, lower=-200.0, upper=-100.0),
        row("cut", "tight", "feasible", 10.0, lower=-125.0, upper=-100.0),
        row("cut", "absent", "refused"),
    ]
    found = reported(tmp_path, rows, html=tmp_path / "r.html")
    assert [s.solver for s in found.standings] == ["tight", "loose", "blind", "anneal", "absent"]
    assert [s.gap for s in found.standings[:3]] == pytest.approx([0.2, 0.5, 1])
    assert [s.excess for s in found.standings[2:4]] == pytest.approx([0, 0.001])
    assert "energy -100, width 25" in (tmp_path / "r.html").read_text()


def test_the_virtual_best_and_the_standings_in_each_group(tmp_path):
    rows = [optimal("a/Grids_1.uai", "x", 1.0), optimal("a/Grids_1.uai", "y", 4.0)]
    rows += [
        row("a/DBN_2.uai.gz", "x", "hung", model_class=None),
        optimal("a/DBN_2.uai.gz", "y", 1.0, model_class="submodular"),
    ]
    found = reported(tmp_path, rows, summary=tmp_path / "s.csv")
    lines = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
    firsts = {(r["by"], r["group"], r["solver"]): r for r in lines if r["rank"] in "01"}
    assert set(firsts) == {
        ("sweep", "", "y"),
        ("sweep", "", "virtual best"),
        ("family", "Grids", "x"),
        ("family", "DBN", "y"),
        ("class", "general", "x"),
        ("class", "submodular", "y"),
    }
    (best,) = found.to_dict()["virtual_best"]
    assert (best["solved"], best["mean_seconds"]) == (2, pytest.approx(1))


def test_names_are_short_and_distinct(tmp_path):
    rows = [optimal(name, "x") for name in ("/d/a.uai.gz", "/d/b.uai", "/e/b.uai", "1/2 mine")]
    rows += [optimal(f"grid:size={k},W=4", "x", family="grid:W=4") for k in (3, 4)]
    (ranking,) = reported(tmp_path, rows)._rankings
    names = {"a", "/d/b.uai", "/e/b.uai", "1/2 mine", "grid size=3", "grid size=4"}
    assert set(ranking.table) == names
    assert "grid:W=4" in ranking.conditions


def test_quadratic_files_have_short_names_and_families(tmp_path):
    files = "../d/bqp50.qubo", "d/bqp100.COO.gz", "d/g05_60.0"
    rows = [optimal(name, "x", convention="maxcut, maximised: E = the cut") for name in files]
    found = reported(tmp_path, rows)
    assert set(found._rankings[0].table) == {"bqp50", "bqp100", "g05_60.0"}
    assert list(map(family_of, rows)) == ["bqp", "bqp", "g05"]
    assert "the energy is -E" in str(found)


def test_values_that_differ_by_rounding_are_both_the_best(tmp_path):
    ends = {"x": 10.0, "y": math.nextafter(10, 0)}
    rows = [
        row("m", k, "stalled", mode="certify", lower=v, upper=11, calls=1) for k, v in ends.items()
    ]
    assert [s.best for s in reported(tmp_path, rows).standings] == [1, 1]


def test_lines_join_only_what_is_related(tmp_path):
    rows = [optimal(f"{k}.uai", "x", labels=k) for k in (2, 3)]
    for height, length in [(2, 4), (2, 5), (2, 7), (3, 4), (3, 5), (3, 7)]:
        status = "feasible" if length == 5 else "optimal"
        name = f"grid:rows={height},cols={length}"
        rows.append(row(name, "x", status, family="grid", n=height * length))
    (ranking,) = reported(tmp_path, rows)._rankings
    plots = {plot.caption: plot for plot in curves.growth_with_n(ranking)}
    assert {caption: plot.join for caption, plot in plots.items()} == {
        "grid rows=2": "lines",
        "grid rows=3": "lines",
        "Files": "none",
    }
    curve = plots["grid rows=2"].curves["x"]
    assert [(n, math.isnan(seconds)) for n, seconds in curve] == [(8, 0), (10, 1), (14, 0)]
    assert plots["grid rows=2"].unsolved == {"x": [(10, 10.0)]}


def test_a_solver_that_always_times_out_is_drawn_and_legends_keep_one_order(tmp_path):
    rows = [optimal("1.uai", "z", labels=2), optimal("2.uai", "m", labels=3)]
    rows += [row(f"{k}.uai", "a", "feasible", 10.1, labels=k + 1) for k in (1, 2)]
    reported(tmp_path, rows, figures=tmp_path)
    (sizes,) = tmp_path.glob("sizes-*.svg")
    assert re.findall(r"<!-- ([amz]|not solved) -->", sizes.read_text()) == [*"amz", "not solved"]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("pm1s_80.0", "pm1s"),
        ("G11.txt", "G"),
        ("or_chain_10.fg", "or_chain"),
        ("ising2.5-100_5555", "ising2.5"),
        ("10_14_s.uai", "others"),
        ("complete-n=6-W=8-seed=3-00001.LG", "complete:W=8"),
        ("torus-size=4-J=-0.5-h=1e-3.LG", "torus:J=-0.5,h=1e-3"),
    ],
)
def test_a_family_is_a_name_without_its_numbering(name, family):
    assert family_of(optimal(name, "x")) == family


def test_a_run_that_gives_up_is_shown_with_its_own_time_and_scored_by_its_limit(tmp_path):
    found = reported(tmp_path, [optimal("a", "x"), row("a", "y", "feasible", 0.016)])
    cells = standing_cells(found._rankings[0])[1]
    assert (cells["solver"], cells["seconds"], cells["scored"]) == ("y", "0.016", "10")


def test_names_that_differ_in_case_are_one_solver(tmp_path):
    rows = [optimal("a", "MPLP"), optimal("b", "mplp"), optimal("b", "Mplp", 2.0)]
    rows += [optimal("a", "lab:Own"), optimal("a", "Lab:Own")]
    found = {s.solver: s.runs for s in reported(tmp_path, rows).standings}
    assert found == {"mplp": 2, "lab:Own": 1, "Lab:Own": 1}
    runs = plan(sweeps_of({"instances": "tree", "backends": ["MPLP", "mplp", "Auto"]}, None))
    assert [run.settings.backend for run in runs] == ["mplp", "auto"]


def test_latex_has_each_instance_its_size_and_the_machine(tmp_path):
    made = {"cpu": "Z80", "cores": 2, "os": "Linux", "versions": {"numba": "0.61"}, "m": 45}
    rows = [optimal(f"p{k}", "x", 0.25, **made) for k in range(50)]
    rows += [row("p49", "y", "feasible", upper=7.0, **made)]
    reported(tmp_path, rows, latex=(path := tmp_path / "tables.tex"))
    text = path.read_text()
    assert "made on Z80, 2 cores, Linux. They used numba 0.61." in text
    assert "Each run had 10 s of wall{-}clock time, 1 thread and the seed 0." in text
    assert r"p49 & 0.25 s & energy 7 \\" in text
    assert r"p49 & general & 10 & 45 & 20 \\" in text
    assert text.count("continued") == 2


def test_notes_on_mixed_code_and_machines(tmp_path):
    place = {"os": "Linux", "cores": 2}
    rows = [optimal("a", "x", cpu="slow", load=7.0, **place)]
    rows += [optimal("b", "x", cpu="fast", load=1.0, code="edited", **place)]
    text = " ".join(reported(tmp_path, rows).notes)
    assert all(words in text for words in ("several versions", "2 kinds", "1 of 2 runs had more"))


ODD = r"_a$\frac$ & 5% #1 [x] {~^} <\input{x}>"


def test_names_stay_text_in_figures(tmp_path):
    rows = [optimal(f"../{ODD}", ODD)]
    reported(tmp_path, rows, figures=(folder := tmp_path / "figures"))
    (width,) = folder.glob("width-*.svg")
    assert r"<!-- _a$\frac$ &amp; 5% #1" in width.read_text()  # the legend's text, as it was typed
    assert "<!-- seconds -->" in width.read_text()
    assert {path.stem for path in folder.glob("*.pdf")} == {p.stem for p in folder.glob("*.svg")}
    assert b"/Type3" not in width.with_suffix(".pdf").read_bytes()


def test_names_stay_text_in_latex(tmp_path):
    rows = [optimal(name, ODD, sweep=ODD) for name in ("[a]1.uai", "*b1.uai")]
    reported(tmp_path, rows, latex=(path := tmp_path / "tables.tex"))
    assert r"\_a\$\textbackslash{}frac\$ \& 5\% \#1 {[}x{]}" in path.read_text()
    assert r"\input" not in path.read_text()
    if shutil.which("pdflatex"):
        paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}"
        command = ["pdflatex", "-halt-on-error", paper + r"\end{document}"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
