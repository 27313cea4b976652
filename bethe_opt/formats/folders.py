"""Folders of energies with an index, which `compare` runs on as a benchmark set."""

import logging
import re
from dataclasses import asdict
from pathlib import Path

from bethe_opt.base.errors import InputError
from bethe_opt.base.records import PathLike
from bethe_opt.energy.energy import Energy
from bethe_opt.energy.index import add_to_index, open_folder
from bethe_opt.formats.exports import Export, write_energy
from bethe_opt.formats.models import digest_of
from bethe_opt.methods.common.solver import Call
from bethe_opt.model.model import Model
from bethe_opt.search.result import fingerprint


class EnergyFolder:
    """Give one to `solve` as `on_energy`, and every energy that a backend gets is written here.

    The files are LG, which reads back exactly, and `index.jsonl` lists them. `origin` is a name for
    the model. Several solves may share a folder, also at once; no file in it is ever replaced.

    If a file cannot be written, as on a full disk, the solve goes on with a warning. No more files
    are written, and `error` holds the cause.
    """

    def __init__(self, path: PathLike, origin: str | None = None) -> None:
        self.path, self.origin = open_folder(path), origin
        self._written: dict[str, Export] = {}
        self._number = 0
        self.error: InputError | None = None

    @property
    def count(self) -> int:
        """The files that have been written."""
        return len(self._written)

    def __call__(self, model: Model, call: Call) -> None:
        try:
            if not self.error:
                self._add(model, call)
        except InputError as error:
            self.error = error
            logging.getLogger("bethe_opt").warning("no more energies are saved: %s", error)

    def _add(self, model: Model, call: Call) -> None:
        origin = self.origin or f"model {fingerprint(model)[:8]}"
        done = self._write(call.energy, file_stem(origin))
        facts = {name: getattr(call, name) for name in ("step", "backend", "gap", "cutoff")}
        if call.solved:
            answer, value, *_ = call.solved
            facts.update(status=answer.status, lower_bound=answer.lower_bound, energy=value)
        index(done, origin, submodular=call.energy.shape.submodular, seconds=call.seconds, **facts)

    def _write(self, energy: Energy, stem: str) -> Export:
        """An energy that goes to two backends has two lines in the index, but one file."""
        if (digest := digest_of(energy)) not in self._written:
            path = self._reserve(stem)
            try:
                self._written[digest] = write_energy(energy, path, "lg")
            except BaseException:
                path.unlink()
                raise
        return self._written[digest]

    def _reserve(self, stem: str) -> Path:
        while True:
            self._number += 1
            path = self.path / f"{stem}-{self._number:05}.LG"
            try:
                path.touch(exist_ok=False)
                return path
            except FileExistsError:
                continue
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from None


def index(done: Export, origin: str, **facts: object) -> None:
    """List an exported file, with the way back from its values, in its folder's index."""
    known = asdict(done)
    known["file_format"] = known.pop("format")
    add_to_index(Path(known.pop("path")), origin, **known, **facts)


def file_stem(name: str) -> str:
    """A safe file name for a model's name or spec: `grid:size=8,W=4` gives `grid-size=8-W=4`."""
    words = re.findall(r"[\w.=+-]+", re.sub(r"(\.[A-Za-z]+)+$", "", name), re.ASCII)
    return "-".join(words)[-200:].strip(".-") or "energy"
