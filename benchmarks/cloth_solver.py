"""Measures the cloth solver on a square of jersey that falls over a sphere.

python -m benchmarks.cloth_solver scaling                  from 5,000 to 50,000 vertices
python -m benchmarks.cloth_solver style3d NEWTON_PYTHON    against Newton's Style3D solver

NEWTON_PYTHON is the interpreter of an environment that has `newton`.
"""

import argparse
import math
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from gsvton_core.cloth.collider import Collider
from gsvton_core.cloth.fabric import FABRIC_PRESETS
from gsvton_core.cloth.mesh import ClothMesh
from gsvton_core.cloth.solver import ClothState, simulate_cloth

from .common import get_peak_gigabytes, print_columns
from .synthetic_cloth import (
    CLEARANCE,
    build_sheet,
    build_sphere,
    count_self_intersections,
    find_anchors,
    place_horizontally,
)

_FABRIC = FABRIC_PRESETS["jersey"]
_EDGE_LENGTH = 0.012  # m, as in a garment; a larger mesh is a larger scene
_RADIUS_RATIO = 0.22  # of the square's side, so that about half of the cloth hangs in folds
_BODY_VERTEX_COUNT = 13_500  # as in the body model
_GARMENT_VERTEX_COUNT = 9000
_SCALING_VERTEX_COUNTS = (5000, 10_000, 20_000, 50_000)
_STYLE3D_SUBSTEP_COUNTS = (10, 1)  # per frame: the setting of Newton's example, and the minimum


@dataclass(frozen=True)
class Scene:
    mesh: ClothMesh
    flat_points: np.ndarray
    positions: np.ndarray
    collider: Collider


def build_scene(vertex_count: int) -> Scene:
    side = _EDGE_LENGTH * math.sqrt(vertex_count * math.sqrt(3) / 2)
    mesh, points = build_sheet(side, side, _EDGE_LENGTH)
    radius = _RADIUS_RATIO * side
    positions = place_horizontally(points, -radius - CLEARANCE)
    return Scene(mesh, points, positions, build_sphere(radius, _BODY_VERTEX_COUNT))


def measure_solver(scene: Scene) -> tuple[ClothState, float, float]:
    """Return the final state, the CPU seconds and the wall seconds, with the setup included."""
    anchors = find_anchors(scene.positions, scene.collider)
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    state = simulate_cloth(scene.mesh, scene.positions, _FABRIC, scene.collider, anchors)
    return state, time.process_time() - cpu_start, time.perf_counter() - wall_start


def print_scaling() -> None:
    columns, results = [], []
    for vertex_count in _SCALING_VERTEX_COUNTS:
        scene = build_scene(vertex_count)
        state, cpu_seconds, wall_seconds = measure_solver(scene)
        results.append((state.positions, scene.mesh.faces))
        cost = 1e6 * cpu_seconds / state.simulated_time / len(scene.positions)
        columns.append(
            {
                "Vertices": f"{len(scene.positions):,}",
                "At rest": "yes" if state.is_at_rest else "no",
                "Simulated time, s": f"{state.simulated_time:.1f}",
                "CPU time, s": f"{cpu_seconds:.1f}",
                f"Wall time with {torch.get_num_threads()} threads, s": f"{wall_seconds:.1f}",
                "CPU µs per vertex and simulated second": f"{cost:.0f}",
                "Peak RSS, GB": f"{get_peak_gigabytes():.2f}",
            }
        )
    for column, result in zip(columns, results, strict=True):  # last, as it raises the peak RSS
        column["Self intersections"] = str(count_self_intersections(*result))
    print_columns(columns)


def print_style3d_comparison(newton_python: Path) -> None:
    scene = build_scene(_GARMENT_VERTEX_COUNT)
    state, cpu_seconds, _ = measure_solver(scene)
    cost = cpu_seconds / state.simulated_time
    print(f"{len(scene.positions):,} vertices; CPU seconds per simulated second:")
    print(f"this solver: {cost:.2f}")
    with TemporaryDirectory() as directory:
        scene_path = Path(directory) / "scene.npz"
        np.savez(
            scene_path,
            positions=scene.positions,
            faces=scene.mesh.faces,
            flat_points=scene.flat_points,
            body_vertices=scene.collider.keyframes[0],
            body_faces=scene.collider.faces,
            parameters=[
                _FABRIC.areal_density,
                _FABRIC.stretch_stiffness,
                _FABRIC.shear_stiffness,
                _FABRIC.bending_rigidity,
                _FABRIC.friction,
                CLEARANCE,
            ],
        )
        script_path = Path(__file__).with_name("cloth_style3d.py")
        for substep_count in _STYLE3D_SUBSTEP_COUNTS:
            command = [
                str(newton_python),
                "-I",
                str(script_path),
                str(scene_path),
                str(substep_count),
            ]
            baseline = float(subprocess.check_output(command, text=True).split()[-1])
            print(f"Style3D, {substep_count} substeps: {baseline:.1f} ({baseline / cost:.0f}x)")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("scaling")
    commands.add_parser("style3d").add_argument("newton_python", type=Path)
    arguments = parser.parse_args()
    measure_solver(build_scene(100))  # compiles or loads the kernels
    if arguments.command == "scaling":
        print_scaling()
    else:
        print_style3d_comparison(arguments.newton_python)


if __name__ == "__main__":
    main()
