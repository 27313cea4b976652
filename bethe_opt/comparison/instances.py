"""What a sweep runs on: files, folders, families and objects, each packed to travel to a worker."""

import logging
import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bethe_opt.base.digests import fingerprint
from bethe_opt.base.errors import InputError
from bethe_opt.base.records import PathLike
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.index import INDEX, Entry, read_index
from bethe_opt.factors.graph import FactorGraph
from bethe_opt.formats.catalogue import FACTOR_FORMATS, SUFFIXES
from bethe_opt.formats.energies import read_problem
from bethe_opt.formats.files import STANDARD_INPUT, suffix_of
from bethe_opt.formats.generators import FAMILIES, Spec
from bethe_opt.formats.models import digest_of, load
from bethe_opt.formats.specs import files_of, generate, is_spec, members, spelled
from bethe_opt.model.model import Model

Source = PathLike | Model | FactorGraph | Energy

SIZES = ("n", "size", "rows", "cols", "visible", "hidden", "causes", "findings")
_TELLING = set(SUFFIXES) - {"edges", "csv", "tsv", "json", "npy", "npz", "mtx", "mm"}
"""Suffixes that only models have. Results and other data lie beside them under the rest."""


@dataclass(frozen=True)
class Instance:
    name: str
    digest: str
    """Of the contents and not of the name, so that a file may move but not change."""
    origin: Literal["file", "spec", "model", "energy"]
    source: str
    """What to load, in a folder that holds the `files`."""
    files: dict[str, bytes]
    reading: dict[str, Any] = field(default_factory=dict)
    family: str = ""
    """A spec without its size and seed."""
    indexed: dict[str, Any] = field(default_factory=dict)
    """The fields of a row that come from the index of the file's folder."""

    @property
    def paths(self) -> list[PathLike]:
        """The user's files that were read, which no output may replace."""
        return files_of(self.name) if self.origin in ("file", "spec") else []

    def load(self, *, as_energy: bool) -> tuple[Model | FactorGraph | Energy, str | None]:
        """The problem, and the convention that its file was read in, if it needed one."""
        if self.origin in ("model", "energy"):
            return pickle.loads(Path(self.source).read_bytes()), None
        if as_energy:
            reading = {key: value for key, value in self.reading.items() if key != "temperature"}
            problem = read_problem(self.source, **reading)
            return problem.energy, problem.convention
        model = load(self.source, **self.reading)
        return model, model.convention


def instances_of(source: Source, reading: Mapping[str, Any], name: str | None) -> list[Instance]:
    """`reading` has the options for reading files. `name` is for a Model or Energy."""
    if isinstance(source, Model | FactorGraph | Energy):
        origin: Any = "energy" if isinstance(source, Energy) else "model"
        digest = digest_of(source)
        files = {"pickle": pickle.dumps(source)}
        return [Instance(name or f"{origin} {digest[:8]}", digest, origin, "pickle", files)]
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a {type(source).__name__} is not a file, a folder, a family, a Model or an Energy"
        )
    if source == STANDARD_INPUT:
        raise InputError("a sweep cannot read standard input; save the instance to a file")
    if os.path.isdir(source):
        index = read_index(Path(source))
        return [_file(path, reading, index) for path in _folder(Path(source), reading)]
    if is_spec(source):
        return list(_family(Spec.parse(str(source))))
    return [_file(Path(source), reading, {})]


def _folder(folder: Path, reading: Mapping[str, Any]) -> list[Path]:
    """The files whose suffix names a format; or all of them, where the user has named one."""
    stated = reading["format"] or reading["kind"]
    files = [path for path in sorted(folder.glob("[!.]*")) if path.is_file() and path.name != INDEX]
    paths = [path for path in files if stated or suffix_of(path) in _TELLING]
    if not paths:
        raise InputError(
            f"the folder {folder} has no .uai, .LG, .wcsp or the like; others need --kind or --format"
        )
    if left := sorted(path.name for path in {*files} - {*paths} if suffix_of(path) != "evid"):
        logging.getLogger("bethe_opt.formats").warning(
            "%s: passing over %s%s; name a file, or give --kind or --format, to have it read",
            folder,
            ", ".join(left[:3]),
            f" and {len(left) - 3:,} more" * (len(left) > 3),
        )
    return paths


def _contents(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _file(path: Path, reading: Mapping[str, Any], index: Mapping[str, Entry]) -> Instance:
    contents = _contents(path)
    # The other options are for the quadratic objectives among the files.
    if (reading["format"] or suffix_of(path)) in FACTOR_FORMATS:
        reading = {**reading, "kind": None, "temperature": None, "maximise": False}
    meaning = [reading["format"] or suffix_of(path), reading["kind"], reading["temperature"]]
    digest = fingerprint(contents, repr(meaning + ["maximise"] * reading["maximise"]).encode())
    indexed: dict[str, Any] = {}
    if index and (entry := index.get(fingerprint(contents))):
        indexed["origin"] = entry.origin
        if meaning[0] == "lg":  # no other reading is the very energy that the bounds are for
            indexed.update(known_lower=entry.lower_bound, known_upper=entry.energy)
    files = {path.name: contents}
    return Instance(str(path), digest, "file", path.name, files, dict(reading), indexed=indexed)


def _family(family: Spec) -> Iterator[Instance]:
    files = {"graph": _contents(Path(family.given["file"]))} if "file" in family.given else {}
    drawn = set()
    for given in members(family):
        name = spelled(family, given)
        if (unseeded := spelled(family, given, "seed")) not in drawn:
            generate(name)  # a mistake is refused now, and not in every run
            drawn.add(unseeded)
        Spec(family.family, given).whole("seed", 0)
        packed = {**given, "file": "graph"} if files else given
        in_full = spelled(family, {**FAMILIES[family.family], **packed})
        digest = fingerprint(in_full.encode(), *files.values())
        kin = spelled(family, given, "seed", *SIZES)
        yield Instance(name, digest, "spec", spelled(family, packed), files, family=kin)
