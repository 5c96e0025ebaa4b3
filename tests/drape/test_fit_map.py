"""The fit map's measurements, colour scales and files."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support.scenes import RecordingRuntime

from gsvton_core.cli.fit_map_options import add_fit_map_options, create_fit_map_settings
from gsvton_core.cloth.mesh import ClothMesh
from gsvton_core.drape.draped_garment import texture_garment
from gsvton_core.drape.dressing_body import DressingBody
from gsvton_core.drape.fit_map import measure_body_distances, measure_fit, measure_strains
from gsvton_core.drape.person.wearer import MIN_CLEARANCE
from gsvton_core.drape.simulation import simulate_garment
from gsvton_core.drape.worn_cloth import WornCloth
from gsvton_core.errors import TryOnError
from gsvton_core.garment.style import Style
from gsvton_core.imaging.colour import LUMA_WEIGHTS
from gsvton_core.pipeline.fit_map import DISTANCE_SCALE, STRAIN_SCALE, FitMapScene, write_fit_map
from gsvton_core.pipeline.fit_map_settings import FitMapSettings, list_fit_map_names
from gsvton_core.sample.garments import GARMENT_NAMES
from gsvton_core.sample.sample_garment import build_sample_garment
from gsvton_core.scene.body import BONE_NAMES, BodyRegion, compute_vertex_normals
from gsvton_core.scene.camera import Camera


@pytest.fixture(scope="module")
def drapes_by_fit(mannequin_subject, tmp_path_factory):
    """Stubs of `Drape` that have only the cloth, which is all that a fit map reads."""
    runtime = RecordingRuntime(tmp_path_factory.mktemp("cache"), [])
    garment = build_sample_garment(GARMENT_NAMES[0], has_back=False)
    body, drapes = mannequin_subject.body, {}
    for fit in -1, 1:
        clearances = np.full(len(body.vertices), MIN_CLEARANCE)
        simulated = simulate_garment(
            garment.spec, Style(fit=fit), DressingBody(body, clearances), runtime
        )
        drapes[fit] = SimpleNamespace(draped=texture_garment(simulated, simulated.state.positions))
    return drapes


@pytest.mark.parametrize(
    ("gradient", "expected"),
    [
        ([[1, 0], [0, 1]], 0),
        ([[1.07, 0], [0, 0.9]], 0.07),
        ([[1.01, 0], [0, 1.03]], 0.03),
        ([[0.8, 0], [0, 0.9]], 0),
        ([[1, 0], [0.6, 0.8]], 0),  # shear, with both yarns at their rest length
    ],
)
def test_strain_is_the_greater_elongation_of_warp_and_weft(gradient, expected):
    points = np.array([[0, 0], [0.1, 0.01], [0.12, 0.1], [0.02, 0.09]])
    faces = np.array([[0, 1, 2], [0, 2, 3], [0, 0, 1]])
    positions = Rotation.from_rotvec([1, 2, 3]).apply(np.pad(points @ gradient, ((0, 0), (0, 1))))
    strains, areas = measure_strains(ClothMesh(faces, points[faces], np.ones(3)), positions)
    assert strains == pytest.approx(np.full(4, expected), abs=1e-9)
    assert areas.sum() == pytest.approx(0.0088)


def test_distance_is_along_the_normal_and_ignores_an_arm_beside_the_trunk(mannequin_subject):
    body = mannequin_subject.body
    indices = np.flatnonzero(body.regions == BodyRegion.SHIN)
    normals = compute_vertex_normals(body.vertices, body.faces)[indices]
    hand_point = body.vertices[body.regions == BodyRegion.HAND][0]
    points = np.vstack([body.vertices[indices] + 0.015 * normals, hand_point])
    cloth = WornCloth(points, body.faces[:0], np.ones(len(points)), np.append(indices, indices[0]))
    distances = measure_body_distances(cloth, body)
    assert np.median(distances[:-1]) == pytest.approx(0.015, abs=0.0005)
    trunk = body.vertices[np.isin(body.regions, [BodyRegion.TORSO, BodyRegion.THIGH])]
    assert distances[-1] == pytest.approx(KDTree(trunk).query(hand_point)[0], abs=0.005)


def test_a_tight_fit_has_more_strain_and_contact_and_less_distance(drapes_by_fit):
    tight, loose = (measure_fit(drape.draped).to_report() for drape in drapes_by_fit.values())
    assert tight["median_strain_percent"] > 1.3 * loose["median_strain_percent"]
    assert tight["contact_fraction"] > loose["contact_fraction"] + 0.1
    assert tight["median_distance_cm"] < loose["median_distance_cm"] - 0.5


@pytest.mark.parametrize(("scale", "sign"), [(STRAIN_SCALE, -1), (DISTANCE_SCALE, 1)])
def test_a_scale_is_darker_where_tighter_and_matches_its_legend(scale, sign):
    ticks = np.array(scale.ticks)
    colours = scale.compute_colours(ticks)
    assert (sign * np.diff(colours @ LUMA_WEIGHTS) > 0.03).all()
    assert (scale.compute_colours(2 * ticks[-1:]) == colours[-1]).all()
    legend = scale.draw_legend(1000, 100, 1.0) / 255
    tick_columns = np.flatnonzero(np.diff((legend[63, :, 0] < 0.9).astype(int)) > 0) + 1
    assert legend[50, tick_columns[1:-1]] == pytest.approx(colours[1:-1], abs=0.02)


def test_the_rendered_chest_has_the_colours_of_its_values(drapes_by_fit, runtime):
    fit_map = measure_fit(drapes_by_fit[-1].draped)
    ones = np.ones(len(fit_map.strains_percent))
    fit_map = replace(fit_map, strains_percent=4 * ones, distances_cm=6 * ones)
    chest = fit_map.body.joints[BONE_NAMES.index("CHEST")]
    index = KDTree(fit_map.cloth.vertices).query(chest - (0, 0, 0.3))[1]
    point = fit_map.cloth.vertices[index]
    camera = Camera.from_look_at(point, point - (0, 0, 2), 33, 33, 2000)
    strain, distance = FitMapScene.from_fit_map(fit_map, runtime).render_views(camera)
    for image, scale, value in (strain, STRAIN_SCALE, 4), (distance, DISTANCE_SCALE, 6):
        assert image[16, 16] / 255 == pytest.approx(
            scale.compute_colours(np.array(value)), abs=0.02
        )


@pytest.mark.usefixtures("short_turntable")
def test_the_listed_files_are_written(drapes_by_fit, runtime, tmp_path):
    assert write_fit_map(tmp_path, drapes_by_fit[1], FitMapSettings(), runtime) == {}
    add_fit_map_options(parser := ArgumentParser())
    arguments = parser.parse_args(["--fit-map", "turntable"], Namespace(method="drape"))
    settings = create_fit_map_settings(arguments)
    report = write_fit_map(tmp_path, drapes_by_fit[1], settings, runtime, (66, 64))
    assert report["fit_map"]["p95_distance_cm"] > report["fit_map"]["median_distance_cm"] > 0
    assert {path.name for path in tmp_path.glob("fit*")} == {*list_fit_map_names(settings)}
    with Image.open(tmp_path / "fit-map.png") as image:
        assert image.width == 1680
    with av.open(tmp_path / "fit-map.mp4") as video:
        assert [(frame.width, frame.height) for frame in video.decode()] == [(132, 64)] * 2
    with pytest.raises(TryOnError, match="--method drape"):
        create_fit_map_settings(Namespace(fit_map="image", method="diffusion"))
