"""The command line, as a user runs it."""

import json
import math
import signal
import subprocess
import sys
import time

import pytest

from bethe_opt import generate, solve, write
from bethe_opt.cli import COMMANDS

K6 = "complete:n=6,W=5,seed=0"
PROGRAM = [sys.executable, "-c", "import sys; from bethe_opt.cli import main; sys.exit(main())"]


def test_solve_prints_a_true_interval_and_what_it_is(cli):
    run = cli("solve", K6, "--eps", "1e-6")
    lower, upper = json.loads(run.out.splitlines()[0].removeprefix("log Z_B"))
    result = solve(generate(K6), eps=1e-6)
    assert lower <= result.lower <= result.upper <= upper
    assert (run.status, run.err) == (0, "")
    assert all(
        word in run.out for word in ("not the true log Z", "certified", "frustrated", "route")
    )


def test_solve_as_json(cli):
    record = cli("solve", K6, "--json", "--time-limit", "none", "--backend", "mplp").json()
    assert (record["format_version"], record["backend"], record["eps"]) == (1, "mplp", 1e-3)
    assert record.keys() >= {"lower", "upper", "status", "message", "model_class", "seconds"}
    assert (len(record["marginals"]), record["route"][-1]["backend"]) == (6, "mplp")
    assert record["mesh_points"] > 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect", K6],
        ["backends"],
        ["mesh", K6, "--mesh", "curv-orig"],
        ["estimate", K6, "--method", "exact"],
        ["audit", "complete:n=4,W=1,2", "--method", "bp"],
        ["solve", K6, "--locate", "0.01"],
    ],
)
def test_commands_give_text_or_one_json_object(cli, arguments):
    assert cli(*arguments, "--json").json()["format_version"] == 1
    run = cli(*arguments)
    assert (run.status, run.err) == (0, "")
    assert len(run.out.splitlines()) > 2


def test_help_loads_no_numba():
    code = f"from bethe_opt.cli import main; [main([c, '-h']) for c in {COMMANDS}]; import sys; "
    code += "sys.exit('numba' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["absent.uai"], 2, "absent.uai"),
        ([K6, "--eps", "-1"], 2, "eps"),
        ([K6, "--time-limit", "soon"], 2, "soon"),
        ([K6, "--memory-limit", "lots"], 2, "lots"),
        ([K6, "--backend", "graphcut"], 2, "mplp"),
        ([K6, "--plot", "a.txt"], 2, ".png"),
        ([K6, "--backend", "tests.commands.broken:Broken"], 1, "crashed"),
    ],
)
def test_a_failure_is_one_line(cli, arguments, status, cause):
    run = cli("solve", *arguments, "--json")
    assert (run.status, run.out, run.err.count("\n")) == (status, "", 1)
    assert cause in run.err


def test_a_wide_interval_is_printed_with_status_3(cli):
    run = cli("solve", K6, "--time-limit", 0, "--json")
    assert (run.status, run.json()["status"]) == (3, "time_limit")
    assert run.json()["lower"] <= 8.6448825 <= run.json()["upper"]


def test_outputs_and_a_warm_start(cli, tmp_path):
    model, saved, pr, mar, plot = (
        tmp_path / name for name in ("m.uai", "r.json", "m.PR", "m.MAR", "p.png")
    )
    write(generate(K6), model)
    run = cli("solve", model, "--json", "--save", saved, "--pr", pr, "--mar", mar, "--plot", plot)
    assert float(pr.read_text().split()[1]) * math.log(10) == pytest.approx(run.json()["lower"])
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert cli("solve", model, "--warm-start", saved, "--eps", 1e-8).status == 0
    before = model.read_bytes()
    assert cli("solve", model, "--save", model).status == 2
    assert model.read_bytes() == before

    plain = tmp_path / "q.txt"
    plain.write_text("\ufeff" + json.dumps(run.json()["marginals"]) + "\r\n")
    for given in (mar, plain):
        audits = cli("audit", model, "--method", "bp", "--marginals", given, "--json").json()[
            "audits"
        ]
        assert audits[0]["methods"][-1]["optimiser_error"] == pytest.approx([0, 0], abs=1e-5)
    for text, cause in (
        ("0.5 0.5", "has 2 entries"),
        ("0 0 0\n0 0 1.5", "line 2"),
        ("MAR 6 2", "early"),
    ):
        plain.write_text(text)
        assert cause in cli("audit", model, "--marginals", plain).err


def test_an_export_maps_back_to_a_bound(cli, tmp_path):
    path = tmp_path / "energy.wcsp"
    done = cli("export", K6, "-o", path, "--eps", 2, "--json").json()
    least = done["offset"] + done["scale"] * cli("map", path, "--json").json()["energy"]
    assert 8.6448824 <= done["slack"] - least + done["rounding"] <= 8.6448826 + 2


def test_ctrl_c_prints_the_interval_and_exits_with_130(tmp_path):
    begun = tmp_path / "begun"
    backend = f"tests.commands.broken:Waiting:flag={begun}"
    command = [*PROGRAM, "solve", K6, "--json", "--backend", backend]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not begun.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        record = json.loads(process.communicate()[0])
    assert (process.returncode, record["status"]) == (130, "interrupted")
    assert record["lower"] <= 8.6448826 <= record["upper"]
