"""`fit` on the tables that come with scikit-learn."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Run, heading, row
from bethe_opt import fit
from bethe_opt.base.arrays import Bools


def _tables() -> Iterator[tuple[str, Bools]]:
    from sklearn import datasets

    cancer = datasets.load_breast_cancer().data
    for name, table in {
        "Diabetes": datasets.load_diabetes().data,
        "Wine": datasets.load_wine().data,
        "Breast cancer, columns 1 to 10": cancer[:, :10],
        "Breast cancer, columns 11 to 20": cancer[:, 10:20],
        "Breast cancer, columns 1 to 12": cancer[:, :12],
        "Breast cancer, columns 18 to 30": cancer[:, 17:],
    }.items():
        yield name, table > np.median(table, axis=0)


def fitting(run: Run) -> Iterator[str]:
    yield heading("Table", "Variables", "Lower", "Upper", "Wells in the mixture", "Seconds")
    for name, samples in run.rows(_tables()):
        found = fit(samples)
        ends, wells = (found.lower, found.upper), int((found.mixture.weights > 1e-3).sum())
        yield row(name, found.model.n, *(f"{end:.4f}" for end in ends), wells, found.seconds)
