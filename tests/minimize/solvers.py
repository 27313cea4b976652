"""Which outside solvers there are to test."""

import shutil

import pytest

from tests.minimize.test_backends import installed

PROGRAMS = {"cbc": "cbc", "glpk": "glpsol", "scip": "scip"}


def available(spec):
    for name, program in PROGRAMS.items():
        if f"solver={name}" in spec and not shutil.which(program):
            pytest.skip(f"the program {program} is not on the PATH")
    installed(spec.partition(":")[0])
    return spec
