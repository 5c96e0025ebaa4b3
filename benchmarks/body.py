"""Measures the body fit.

python -m benchmarks.body model             the compact model against the anny library
python -m benchmarks.body synthetic         girth errors on clothed synthetic bodies
python -m benchmarks.body people PATH...    protrusion through the clothes of captures or splats

The first two construct the library's model, which writes about 1 GB to ANNY_CACHE_DIR.
"""

import argparse
import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gsvton_core.body import anny_files
from gsvton_core.body.body_fit import fit_body
from gsvton_core.body.body_model import BodyModel, load_body_model
from gsvton_core.body.fit_checks import PROTRUSION_TOLERANCE, compute_signed_distances
from gsvton_core.body.observation import increase_opacity, observe_person
from gsvton_core.body.population import SEXES, Phenotypes, compute_target_weights
from gsvton_core.body.settings import KnownMeasurements
from gsvton_core.cli.terminal import TerminalRuntime, suppress_native_logs
from gsvton_core.errors import TryOnError
from gsvton_core.optimize.settings import FitSettings
from gsvton_core.pipeline import subject_preparation
from gsvton_core.pipeline.capture import open_capture
from gsvton_core.render.rendered_photo import RenderedPhoto
from gsvton_core.render.renderer import render_splat
from gsvton_core.runtime import Runtime
from gsvton_core.scene.body import Body, BodyMeasurements
from gsvton_core.scene.coverage import Coverage
from gsvton_core.scene.orbit import build_orbit_cameras, compute_orbit_angles
from gsvton_core.scene.skeleton import Skeleton
from gsvton_core.scene.splat import Splat
from gsvton_core.scene.subject import Label
from gsvton_core.scene.views import View, Views
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.subject.real_scale import estimate_real_scale
from gsvton_core.subject.skeleton_estimation import find_skeleton
from gsvton_core.subject.upright_frame import compute_upright_transform

from .synthetic_bodies import SyntheticBody, compute_anny_rest_pose, load_anny, sample_body
from .synthetic_clothes import dress_figure

REPORTED_SEEDS = range(20)  # development used seeds from 100
_FULL_COVERAGE = Coverage(0.0, 360.0, 3.0)
_DETECTION_VIEW_COUNT, _DETECTION_SIZE = 12, (384, 512)
_SCORING_VIEW_COUNT, _SCORING_SIZE = 16, (512, 768)  # unlike the views that the fit uses
_SCORING_POINT_COUNT = 40_000  # random pixels of those views; bounds the memory
_GIRTHS = slice(1, 4)  # of `BodyMeasurements`


@dataclass(frozen=True, eq=False)
class Person:
    """The inputs of `fit_body`."""

    splat: Splat
    labels: np.ndarray
    skeleton: Skeleton
    coverage: Coverage


def capture_body(truth: SyntheticBody, is_loose: bool, seed: int, runtime: Runtime) -> Person:
    """Return `truth` dressed, with MediaPipe's joints, in the upright frame that they give."""
    splat, labels = dress_figure(truth.figure, is_loose, np.random.default_rng([seed, is_loose]))
    angles = compute_orbit_angles(_DETECTION_VIEW_COUNT)
    cameras = build_orbit_cameras(splat.positions.numpy(), angles, *_DETECTION_SIZE)
    views = [
        View(f"{index}.png", camera, RenderedPhoto(splat, camera, 0.85))
        for index, camera in enumerate(cameras)
    ]
    skeleton = find_skeleton(Views(f"seed {seed}", tuple(views), np.empty((0, 3))), runtime)
    to_upright = compute_upright_transform(skeleton, np.array([0.0, 1.0, 0.0]))
    upright_skeleton = skeleton.apply_transform(to_upright)
    return Person(splat.apply_transform(to_upright), labels, upright_skeleton, _FULL_COVERAGE)


def fit_person(person: Person, height_cm: float, runtime: Runtime) -> Body:
    known = KnownMeasurements(height_cm=height_cm)
    return fit_body(person.splat, person.labels, person.skeleton, person.coverage, known, runtime)


def compute_girth_errors(body: Body, truth: BodyMeasurements) -> np.ndarray:
    """Return the chest, waist and hip errors of `body` at the height of `truth`, in centimetres."""
    fitted = np.array(astuple(body.measurements)) * truth.height_cm / body.measurements.height_cm
    return (fitted - astuple(truth))[_GIRTHS]


def sample_cloth_points(person: Person) -> np.ndarray:
    """Return the median depth points (N, 3) of a random sample of the clothed pixels."""
    is_person = person.labels != Label.OTHER
    splat = person.splat.select(is_person)
    is_cloth = np.isin(person.labels[is_person], [Label.UPPER, Label.LOWER])
    values = splat.positions.new_tensor(is_cloth[:, None])
    yaws = [yaw for yaw, _ in compute_orbit_angles(_SCORING_VIEW_COUNT, start=10)]
    angles = [(yaw, 8.0) for yaw in person.coverage.distribute_yaws(yaws)]
    parts = []
    for camera in build_orbit_cameras(splat.positions.numpy(), angles, *_SCORING_SIZE):
        rendering = render_splat(splat, camera, values=values, median_depth=True)
        assert rendering.median_depth is not None
        depth = rendering.median_depth.numpy()
        rows, columns = np.nonzero((depth > 0) & (rendering.image.numpy()[..., 0] > 0.5))
        parts.append(camera.unproject(np.column_stack([columns, rows]) + 0.5, depth[rows, columns]))
    return np.random.default_rng(0).permutation(np.concatenate(parts))[:_SCORING_POINT_COUNT]


def measure_protrusion(body: Body, points: np.ndarray) -> float:
    """Return the fraction of `points` (N, 3) that have `body` over 5 mm outside them."""
    return float((compute_signed_distances(body, points) < -PROTRUSION_TOLERANCE).mean())


def report_model(anny_model: Any, runtime: Runtime) -> None:
    """Print the build time, and vertex distances from the library's model in millimetres."""
    start_time = time.perf_counter()
    model = load_body_model(runtime)
    print(f"Building the compact model: {time.perf_counter() - start_time:.1f} s")
    directory = anny_files.find_data_directory()
    base_vertices = anny_files.read_base_mesh(directory).vertices
    for gender, sex in enumerate(SEXES):
        for muscle, weight in (0.5, 0.5), (0.2, 1.0):
            values = {"age": 0.8, "muscle": muscle, "weight": weight, "height": 0.4}
            values |= {"proportions": 0.3, "cupsize": 0.6}
            expected, _ = compute_anny_rest_pose(anny_model, model, values | {"gender": gender}, {})
            phenotypes = Phenotypes(sex, *(np.array([value]) for value in values.values()))
            vertices = base_vertices + sum(
                weights[0] * anny_files.read_target(directory, name)
                for name, weights in compute_target_weights(phenotypes).items()
            )
            errors = 1000 * np.linalg.norm(vertices[model.topology.base_indices] - expected, axis=1)
            print(
                f"Targets, {sex}, muscle {muscle}, weight {weight}: "
                f"mean {errors.mean():.3f} mm, maximum {errors.max():.3f} mm"
            )
    mean_errors = [
        _project_body(model, sample_body(anny_model, model, seed)) for seed in REPORTED_SEEDS
    ]
    print(
        f"Shape space against {len(mean_errors)} library bodies: "
        f"mean {np.mean(mean_errors):.1f} mm, worst body {max(mean_errors):.1f} mm"
    )


def _project_body(model: BodyModel, truth: SyntheticBody) -> float:
    """Return the mean distance in millimetres from `truth` to the nearest shape of `model`."""
    space, indices = model.shape_spaces[truth.sex], model.sample_indices
    translations = np.tile(np.eye(3), (len(indices), 1, 1))
    basis = np.concatenate([space.basis[indices], translations], axis=2).reshape(
        3 * len(indices), -1
    )
    offsets = (truth.figure.rest_vertices[indices] - space.mean[indices]).ravel()
    residuals = offsets - basis @ np.linalg.lstsq(basis, offsets)[0]
    return 1000 * float(np.linalg.norm(residuals.reshape(-1, 3), axis=1).mean())


def report_synthetic(anny_model: Any, runtime: Runtime) -> None:
    """Print each body's girth errors in centimetres, then their medians and maxima."""
    model = load_body_model(runtime)
    errors: dict[str, list[np.ndarray]] = {"tight": [], "loose": []}
    for seed in REPORTED_SEEDS:
        truth = sample_body(anny_model, model, seed)
        for clothes, rows in errors.items():
            sizes = np.round(astuple(truth.measurements)[:4])
            description = f"{seed} {truth.sex}, {truth.pose_name}, {sizes}, {clothes}"
            try:
                person = capture_body(truth, clothes == "loose", seed, runtime)
            except TryOnError as error:
                print(f"{description}: not detected. {error}")
                continue
            body = fit_person(person, truth.measurements.height_cm, runtime)
            rows.append(compute_girth_errors(body, truth.measurements))
            print(f"{description}: {rows[-1].round(1)}", flush=True)
    for clothes, rows in (errors | {"all": errors["tight"] + errors["loose"]}).items():
        medians, maxima = np.median(np.abs(rows), axis=0), np.abs(rows).max(0)
        print(f"{clothes} ({len(rows)}): median {medians.round(1)}, worst {maxima.round(1)}")


def report_person(name: str, person: Person, runtime: Runtime) -> None:
    """Fit `person` without known measurements, and print the time and the protrusion."""
    start_time = time.perf_counter()
    body = fit_person(person, 0.0, runtime)
    seconds = time.perf_counter() - start_time
    surface = observe_person(person.splat, person.labels, person.skeleton, person.coverage, runtime)
    confirmed_points = surface.points[np.isin(surface.labels, [Label.UPPER, Label.LOWER])]
    outer_points = sample_cloth_points(replace(person, splat=increase_opacity(person.splat)))
    print(
        f"{name}: body {seconds:.1f} s, measurements {np.round(astuple(body.measurements))}, "
        f"protrusion {measure_protrusion(body, sample_cloth_points(person)):.2%} of all pixels, "
        f"{measure_protrusion(body, outer_points):.2%} of them at 13% alpha "
        f"and {measure_protrusion(body, confirmed_points):.2%} of the fit's surface points"
    )


def prepare_person(path: Path, runtime: Runtime) -> Person:
    """Return the person in the capture or splat at `path`, and print the time of a splat fit."""
    capture = open_capture(path, ReadScope(), runtime, True)
    located = subject_preparation.locate_person(capture.views, runtime)
    start_time = time.perf_counter()
    if (splat := capture.splat) is None:
        splat = subject_preparation.fit_person(located, FitSettings(), runtime)
        print(f"{path.name}: splat {time.perf_counter() - start_time:.1f} s")
    subject = subject_preparation.label_subject(located, splat, runtime)
    may_be_metric = not len(subject.views.sparse_points)
    scale = estimate_real_scale(subject.skeleton, subject.to_upright.scale, may_be_metric)
    subject = subject.apply_scale(scale)
    return Person(subject.splat, subject.labels, subject.skeleton, subject.coverage)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=["model", "synthetic", "people"])
    parser.add_argument("paths", nargs="*", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as cache_directory, suppress_native_logs():
        runtime = TerminalRuntime()
        runtime.cache_directory = Path(cache_directory)
        if arguments.benchmark == "model":
            report_model(load_anny(), runtime)
        elif arguments.benchmark == "synthetic":
            report_synthetic(load_anny(), runtime)
        else:
            for path in arguments.paths:
                report_person(path.name, prepare_person(path, runtime), runtime)


if __name__ == "__main__":
    main()
