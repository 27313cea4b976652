"""The wall time of the README's first command, with an empty cache of kernels and a full one."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import ROOT, Run, heading, row

EXAMPLE = "complete:n=10,W=5,kind=mixed,seed=0"
_PROGRAM = "import sys; from bethe_opt.cli import main; sys.exit(main())"


def start_up(run: Run) -> Iterator[str]:
    yield heading("From", "`--help`", "The first answer", "Later answers", "Ratio")
    for source in run.rows(["A clone", "A wheel"]):
        with tempfile.TemporaryDirectory() as folder:
            paths = [ROOT, ROOT / "backends"] if source == "A clone" else [_wheel(Path(folder))]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
            environment.pop("PYTHONDONTWRITEBYTECODE", None)  # it would flatter the ratio
            if not run.trial:
                environment["NUMBA_CACHE_DIR"] = f"{folder}/kernels"
            commands = [["solve", EXAMPLE, "--eps", "1e-6"]] * 6 + [["--help"]]
            first, *later, helping = (_seconds(c, environment, folder) for c in commands)
        warm = statistics.median(later)
        yield row(source, helping, first, warm, first / warm)


def _wheel(folder: Path) -> Path:
    """Where it is installed. Its dependencies are those of this process."""
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    install = ["uv", "pip", "install", "--quiet", "--no-deps", "--compile-bytecode", "--python"]
    arguments = [sys.executable, "--target", folder / "site", next(folder.glob("*.whl"))]
    subprocess.run([*install, *map(str, arguments)], check=True)
    return folder / "site"


def _seconds(arguments: list[str], environment: dict[str, str], folder: str) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-c", _PROGRAM, *arguments]
    subprocess.run(command, env=environment, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began
