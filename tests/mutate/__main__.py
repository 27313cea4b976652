"""Put errors into the trusted code, one at a time, and list those that no test notices.

    python -m tests.mutate [FILE...]

It exits 0 if survivors.toml explains them all, and neither it nor trusted.toml is stale. It needs
fork, and is too slow for CI.
"""

import argparse
import ast
import collections
import hashlib
import random
import re
import sys
from functools import cache

import pytest

from tests.mutate.lists import ROOT, TESTS, faults, is_explained, module_of, mutants_of, name_of
from tests.mutate.patching import find, with_callers
from tests.mutate.running import Runner

KILLED = ROOT / ".pytest_cache" / "killed-mutants"
_PYTEST = "-qq -n0 -s -x -p no:cacheprovider -p no:warnings -p no:faulthandler"


def chosen(file, options):
    found = [each for each in mutants_of(file) if re.search(options.only, each.function)]
    if options.sample < len(found):
        places = random.Random(options.seed).sample(range(len(found)), options.sample)
        return [found[k] for k in sorted(places)]
    return found


@cache
def targets(file, name):
    return with_callers(find(module_of(file), name), map(module_of, TESTS))


def try_file(runner, file, options, killed):
    counts = collections.Counter()
    for mutant in chosen(file, options):
        key = hashlib.sha256((file + ast.dump(mutant.mutated())).encode()).hexdigest()[:16]
        killer, among = killed.get(key), options.tests or TESTS[file]
        is_settled = killer or (options.resume and is_explained(file, mutant))
        if not is_settled and (
            killer := runner.killer(mutant, targets(file, mutant.function), among)
        ):
            with KILLED.open("a", encoding="utf-8") as log:
                print(key, killer, file=log)
        verdict = "killed" if killer else "explained" if is_explained(file, mutant) else "survived"
        counts[verdict] += 1
        if verdict == "survived" or options.verbose:
            place = f"{file}:{mutant.line} {mutant.function}"
            print(verdict, place, "|", mutant.change, *["|", killer] * bool(killer), flush=True)
    return counts


def summary(name, counts):
    parts = ", ".join(f"{counts[word]} {word}" for word in ("killed", "explained", "survived"))
    return f"{name}: {counts.total()} mutants, {parts}"


def parsed():
    parser = argparse.ArgumentParser("python -m tests.mutate", description=__doc__.split("\n")[0])
    parser.add_argument("files", nargs="*", type=name_of, help="by default, all in trusted.toml")
    parser.add_argument("--only", default="", help="a regular expression for functions' names")
    parser.add_argument("--sample", type=int, default=sys.maxsize, help="so many of each file's")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    parser.add_argument("--tests", nargs="+", help="in place of each file's own")
    parser.add_argument("--resume", action="store_true", help="skip the killed and the explained")
    parser.add_argument("--verbose", action="store_true", help="list every mutant, and its killer")
    parser.add_argument("--count", action="store_true", help="only count, and check the lists")
    options = parser.parse_args()
    if strangers := set(options.files) - set(TESTS):
        parser.error(f"not among the trusted files: {', '.join(strangers)}")
    return options


def main():
    options, total = parsed(), collections.Counter()
    files = [file for file in options.files or TESTS if chosen(file, options)]
    stale = list(faults()) if options.count or not options.files else []
    print(*stale, sep="\n")
    if options.count:
        print(*(f"{file}: {len(chosen(file, options))} mutants" for file in files), sep="\n")
        return bool(stale)
    KILLED.parent.mkdir(exist_ok=True)
    KILLED.touch()
    lines = KILLED.read_text("utf-8").splitlines() if options.resume else []
    killed = dict(line.split(" ", 1) for line in lines)

    def work(runner):
        for file in files:
            counts = try_file(runner, file, options, killed)
            print(summary(file, counts), flush=True)
            total.update(counts)
        print(summary("in all", total))

    tests = options.tests or [each for file in files for each in TESTS[file]]
    paths = sorted({str(ROOT / each.split("::")[0]) for each in tests})
    status = pytest.main([*_PYTEST.split(), *paths], [Runner(work, tests)])
    return status or bool(total["survived"] or stale)


if __name__ == "__main__":
    sys.exit(main())
