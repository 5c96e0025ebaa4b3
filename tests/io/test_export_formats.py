"""Independent tools read the SOG, splat GLB and garment mesh that the pack writes."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree
from support.preconditions import require_precondition
from support.scenes import RecordingRuntime, create_random_splat
from support.splat_files import compute_covariances
from support.synthetic_garments import fit_tee_with_hem

from gsvton_core.drape.drape import compute_drape
from gsvton_core.drape.garment_mesh import build_garment_mesh
from gsvton_core.garment.construction_details import ConstructionDetails
from gsvton_core.garment.garment import Garment
from gsvton_core.garment.style import Style
from gsvton_core.io.splat.codebook import cluster_vectors
from gsvton_core.io.splat.splat_file import read_splat, write_splat
from gsvton_core.io.textured_mesh import write_mesh_glb
from gsvton_core.pipeline.export import export_splat

# The largest errors in position, relative covariance, opacity and harmonics. Those of SOG are
# about one step of its 16-bit and 8-bit codes.
TOLERANCES = {"glb": (1e-6, 1e-4, 1e-5, 1e-5), "sog": (1e-4, 0.04, 0.5 / 255 + 1e-6, 0.02)}


@pytest.fixture(scope="module")
def run_node(tmp_path_factory):
    """A function that runs Node.js beside the pinned npm tools, and returns its output."""
    npm = shutil.which("npm")
    require_precondition(npm, "no npm on the PATH")
    directory = tmp_path_factory.mktemp("npm")
    shutil.copytree(Path(__file__).parents[1] / "support/npm_tools", directory, dirs_exist_ok=True)
    options = "--ignore-scripts", "--omit=peer", "--no-audit", "--no-fund", "--prefer-offline"
    subprocess.run([npm, "ci", *options], cwd=directory, check=True)
    return lambda *arguments: subprocess.check_output(["node", *arguments], cwd=directory)


@pytest.fixture(scope="module")
def open_top(mannequin_subject, tmp_path_factory):
    """The drape of a top with a trimmed front and a red tie, and the path of its mesh."""
    directory = tmp_path_factory.mktemp("mesh")
    tie = [(95, 400), (113, 400), (113, 560), (95, 560)]
    spec = fit_tee_with_hem([(120, 440), (-120, 440)], tie)
    garment = Garment(replace(spec, details=ConstructionDetails(waist="tied")))
    runtime = RecordingRuntime(directory, [directory])
    drape = compute_drape(mannequin_subject, garment, runtime, style=Style(wear="open"))
    write_mesh_glb(path := directory / "garment.glb", build_garment_mesh(drape.draped))
    return drape, path


def assert_same_gaussians(actual, expected, suffix):
    position_error, covariance_error, opacity_error, harmonics_error = TOLERANCES[suffix]
    distances, indices = KDTree(actual.positions).query(expected.positions)
    assert len(actual) == len(set(indices)) == len(expected)
    assert distances.max() < position_error
    actual = actual.select(indices)
    covariances = compute_covariances(expected)
    errors = np.linalg.norm(compute_covariances(actual) - covariances, axis=(1, 2))
    assert (errors / np.linalg.norm(covariances, axis=(1, 2))).max() < covariance_error
    torch.testing.assert_close(actual.opacities, expected.opacities, rtol=0, atol=opacity_error)
    torch.testing.assert_close(actual.harmonics, expected.harmonics, rtol=0, atol=harmonics_error)


@pytest.mark.network
@pytest.mark.parametrize("suffix", TOLERANCES)
def test_splat_transform_reads_the_same_gaussians(suffix, run_node, tmp_path, runtime):
    splat = create_random_splat(1001)
    write_splat(path := tmp_path / f"a.{suffix}", splat)
    run_node("node_modules/@playcanvas/splat-transform/bin/cli.mjs", path, tmp_path / "b.ply")
    assert_same_gaussians(read_splat(tmp_path / "b.ply", runtime), splat, suffix)


@pytest.mark.parametrize("suffix", TOLERANCES)
@pytest.mark.parametrize(("count", "degree"), [(1, 0), (1, 1), (300, 2)])
def test_round_trip(suffix, count, degree, tmp_path, runtime):
    splat = create_random_splat(count, degree)
    splat.opacities[0] = 0
    write_splat(path := tmp_path / f"a.{suffix}", splat)
    assert_same_gaussians(read_splat(path, runtime), splat, suffix)


@pytest.mark.parametrize("suffix", TOLERANCES)
def test_size_limit_applies(suffix, tmp_path, runtime):
    export_splat(path := tmp_path / f"a.{suffix}", create_random_splat(1500, 1), runtime, 0.03)
    assert 15_000 < path.stat().st_size <= 30_000


def test_clustering_separates_distant_groups():
    rng = np.random.default_rng(0)
    vectors = rng.integers(0, 4, (3000, 2)) * 10 + rng.normal(0, 0.01, (3000, 2))
    centroids, labels = cluster_vectors(vectors, 40)
    assert len(centroids) == 40 and np.abs(centroids[labels] - vectors).max() < 0.1
    assert len(cluster_vectors(np.ones((100, 2)), 40)[0]) == 1


@pytest.mark.network
def test_khronos_validator_accepts_the_garment(open_top, run_node):
    report = json.loads(run_node("validate_glb.mjs", open_top[1]))
    assert (report["issues"]["numErrors"], report["issues"]["numWarnings"]) == (0, 0), report
    assert report["info"]["hasTextures"] and report["info"]["totalTriangleCount"] > 10_000


def test_garment_mesh_is_trimmed_textured_and_in_metres(open_top):
    drape, path = open_top
    mesh = trimesh.load_scene(path, process=False).geometry["garment"]
    vertices, cloth = mesh.vertices * (1, -1, -1), drape.draped.cloth
    distances = KDTree(vertices).query(drape.simulated.state.positions)[0]
    is_cut_away = cloth.edge_distances < -0.01
    assert distances[cloth.edge_distances > 0].max() < 1e-3
    assert is_cut_away.sum() > 50 and distances[is_cut_away].min() > 0.004
    assert (np.vecdot(mesh.face_normals, mesh.vertex_normals[mesh.faces[:, 0]]) > 0).mean() > 0.99

    red, green, _ = mesh.visual.to_color().vertex_colors[:, :3].T.astype(int)
    is_red, (tie,) = red > green + 100, drape.draped.trims
    is_tie = KDTree(tie.vertices).query(vertices)[0] < 1e-5
    assert is_red[is_tie].mean() > 0.5 and is_red[~is_tie].mean() < 0.02
    # The tie is on the person's front and left, which are +Z and +X in glTF.
    assert (mesh.vertices[is_tie].mean(0) > (0, 0.5, mesh.centroid[2])).all()
