"""What trusted.toml and survivors.toml say, and whether they still fit the code."""

import re
import tomllib
from functools import cache
from importlib import import_module
from pathlib import Path

from tests.mutate.operators import definitions, mutants

ROOT = Path(__file__).parents[2]
_TRUSTED, _SURVIVORS = (
    tomllib.loads(Path(__file__).with_name(name).read_text("utf-8"))
    for name in ("trusted.toml", "survivors.toml")
)


def name_of(path):
    return Path(path).resolve().relative_to(ROOT).as_posix()


TESTS = {
    name_of(path): [f"tests/{each}" for each in tests.split()]
    for package, files in _TRUSTED["tests"].items()
    for pattern, tests in files.items()
    for path in sorted((ROOT / package).glob(pattern))
}
"""Each trusted file, and the tests that answer for it."""


@cache
def source_of(file):
    return (ROOT / file).read_text("utf-8")


def module_of(file):
    name = file.removeprefix("backends/").removesuffix(".py").removesuffix("/__init__")
    return import_module(name.replace("/", "."))


def matches(pattern, text):
    """In a pattern, `...` stands for any text."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("..."))), text)


@cache
def is_trusted(file, function):
    return not any(matches(each, f"{file} {function}") for each in _TRUSTED["untrusted"])


@cache
def mutants_of(file):
    return [each for each in mutants(source_of(file)) if is_trusted(file, each.function)]


def _patterns(file, function):
    return [each for group in _SURVIVORS.get(file, {}).get(function, {}).values() for each in group]


def is_explained(file, mutant):
    return any(matches(each, mutant.change) for each in _patterns(file, mutant.function))


def faults():
    """Entries that name nothing, and files that look trusted but are in neither list."""
    files = [name_of(p) for package in _TRUSTED["tests"] for p in (ROOT / package).rglob("*.py")]
    names = [f"{file} {name}" for file in files for name, _ in definitions(source_of(file))]
    for pattern in _TRUSTED["untrusted"]:
        if not any(matches(pattern, name) for name in names):
            yield f"no function is {pattern}"
    for package, patterns in _TRUSTED["tests"].items():
        yield from (
            f"no file is {each}" for each in patterns if not any((ROOT / package).glob(each))
        )
    for test in sorted({each for tests in TESTS.values() for each in tests}):
        path, _, start = test.partition("::")
        if not (ROOT / path).exists() or (start and f"def {start}" not in source_of(path)):
            yield f"no test is {test}"
    for file in files:
        claims = file.startswith("bethe_opt_check") or "base.rounding" in source_of(file)
        own = [name for name, _ in definitions(source_of(file))]
        if claims and file not in TESTS and any(is_trusted(file, name) for name in own):
            yield f"{file} is in neither list of trusted.toml"
    for file, functions in _SURVIVORS.items():
        for function in functions:
            own = (
                [m.change for m in mutants_of(file) if m.function == function]
                if file in TESTS
                else []
            )
            for pattern in _patterns(file, function):
                if not any(matches(pattern, change) for change in own):
                    yield f"no mutant is {file} {function} | {pattern}"
