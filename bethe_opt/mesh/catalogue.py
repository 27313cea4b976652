"""The meshes by name."""

from bethe_opt.base.checks import one_of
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
    return MESHES[one_of("mesh", name, MESHES)]
