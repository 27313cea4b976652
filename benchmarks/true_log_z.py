"""How wide `logz` leaves the true log Z."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import Run, heading, row
from bethe_opt import estimate, generate, log_z_bounds, read

_FILES = [
    "learned/digits-20.LG",
    "binary/Grids_18.uai",
    "binary/relational_1.uai.gz",
    "binary/grid40x40.f2.uai",
]
_SPECS = ["torus:size=32,J=0.44", "sk:n=50,beta=1,field=0.1", "rbm:visible=100,hidden=50,W=1"]


def logz(run: Run) -> Iterator[str]:
    yield heading("Model", "Lower", "Upper", "Width", "Seconds", "Lower by", "Upper by", "TRW")
    for name in run.rows(_FILES + _SPECS):
        model = generate(name) if name in _SPECS else read(run.data / name)
        found = log_z_bounds(model, time_limit=6, memory_limit=4e9)
        trw = estimate(model, "trw", tolerance=1e-4, max_iterations=300).log_z
        ends = f"{found.lower:.2f}", f"{found.upper:.2f}", found.width, found.seconds
        methods = found.lower_method, found.upper_method
        yield row(f"`{Path(name).name}`", *ends, *methods, f"{trw:.2f}")
