"""The meshes by name."""

from bethe_opt.base.errors import InputError
from bethe_opt.mesh.chord import ChordMesh
from bethe_opt.mesh.curvature import CurvMesh
from bethe_opt.mesh.gradient import GradMesh
from bethe_opt.mesh.grid import Mesh

MESHES: dict[str, Mesh] = {
    "chord": ChordMesh(),
    "grad-simple": GradMesh(adaptive=False, minsum=False),
    "grad-minsum": GradMesh(adaptive=False, minsum=True),
    "grad-adaptive-simple": GradMesh(adaptive=True, minsum=False),
    "grad-adaptive-minsum": GradMesh(adaptive=True, minsum=True),
    "curv-orig": CurvMesh(improved=False),
    "curv-new": CurvMesh(improved=True),
}


def mesh_named(name: str) -> Mesh:
    if name not in MESHES:
        raise InputError(f"there is no mesh {name!r}; choose from {', '.join(MESHES)}")
    return MESHES[name]
