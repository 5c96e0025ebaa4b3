"""Child script: solves the cameras of the job.json in a directory, and prints its progress.

It reads the sibling directory images/, and writes the largest model, if any, to sparse/.
"""

import json
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, combinations, count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pycolmap

_PAIR_BATCH_SIZE = 64  # image pairs per progress report
_MIN_REGISTERED_FRACTION = 0.8  # of the photos; with fewer, all pairs are matched at the fine side
# Pixels on an image's long side, at most. OpenCV's SIFT doubles the image for its first octave.
_COARSE_IMAGE_SIDE, _FINE_IMAGE_SIDE = 700, 1400
_MAX_FEATURE_COUNT = 4096  # per image; bounds the matching time
_MIN_CONTRAST = 0.02  # of a feature; COLMAP's default, which is half of OpenCV's
_THREAD_COUNT = min(os.cpu_count() or 1, 4)  # each holds an image pyramid, of up to 0.5 GB
# Mean per image at the coarse side. With fewer, the cameras are inaccurate, so the fine side is
# used, which takes up to four times as long.
_MIN_FEATURE_COUNT = 800
_PROBE_IMAGE_COUNT = 4  # images from which that mean is estimated
# COLMAP's limits on the angle between two descriptors: in radians, and relative to the second best.
_MAX_MATCH_ANGLE, _MAX_MATCH_RATIO = 0.7, 0.8
_MAX_RANSAC_TRIALS = 1000  # finds a fundamental matrix if half of the matches are inliers
# Relative decrease of the cost at which a bundle adjustment stops. COLMAP's default is 0.
_LOCAL_TOLERANCE, _GLOBAL_TOLERANCE = 1e-3, 1e-5
_GLOBAL_GROWTH_RATIO = 1.4  # of the model's size between global bundle adjustments

# Keypoints (N, 2) as (x, y) in the image file's pixels, and unit descriptors (N, 128).
type Features = tuple[np.ndarray, np.ndarray]


def report_progress(stage: str, completed_count: int, total_count: int) -> None:
    """Print `stage`, `completed_count` and `total_count` as one JSON line for the parent."""
    print(json.dumps([stage, min(completed_count, total_count), total_count]), flush=True)


def detect_features(path: Path, max_side: int) -> Features:
    """Return the RootSIFT features of the image at `path`, reduced to `max_side` pixels at most.

    OpenCV's SIFT is several times faster than COLMAP's on a CPU.
    """
    # `cv2.imread` cannot open every path that Windows allows.
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"{path.name} cannot be decoded")
    size = np.array(image.shape[::-1])
    reduced_size = np.ceil(size * min(max_side / size.max(), 1)).astype(int)
    detector = cv2.SIFT.create(
        _MAX_FEATURE_COUNT, contrastThreshold=_MIN_CONTRAST, enable_precise_upscale=True
    )
    keypoints, descriptors = detector.detectAndCompute(
        cv2.resize(image, reduced_size.tolist(), interpolation=cv2.INTER_AREA), None
    )
    if not keypoints:
        return np.empty((0, 2), np.float32), np.empty((0, 128), np.float32)
    # OpenCV's pixel centres are at integers, and COLMAP's at half-integers.
    coords = (np.array([keypoint.pt for keypoint in keypoints]) + 0.5) * size / reduced_size
    return coords.astype(np.float32), np.sqrt(descriptors / descriptors.sum(1, keepdims=True))


def select_image_side(image_directory: Path, names: list[str]) -> int:
    """Return the coarse side if a sample of the images `names` has enough features at that side."""
    sample = names[:: -(-len(names) // _PROBE_IMAGE_COUNT)]
    counts = [
        len(detect_features(image_directory / name, _COARSE_IMAGE_SIDE)[0]) for name in sample
    ]
    return _COARSE_IMAGE_SIDE if np.mean(counts) >= _MIN_FEATURE_COUNT else _FINE_IMAGE_SIDE


def extract_features(
    database_path: Path, image_directory: Path, groups: list[dict[str, Any]], max_side: int
) -> dict[str, np.ndarray]:
    """Store the cameras and keypoints in `database_path`, and return the descriptors by name.

    Each of `groups` shares one camera.
    """
    pycolmap.Database.open(database_path).close()
    for camera_id, group in enumerate(groups, start=1):
        pycolmap.import_images(
            database_path, image_directory, pycolmap.CameraMode.SINGLE, group["names"]
        )
        set_principal_point(database_path, camera_id, group["principal_point"])
    names = [name for group in groups for name in group["names"]]
    descriptors: dict[str, np.ndarray] = {}
    with (
        pycolmap.Database.open(database_path) as connection,
        ThreadPoolExecutor(_THREAD_COUNT) as pool,
    ):
        paths = (image_directory / name for name in names)
        results = pool.map(partial(detect_features, max_side=max_side), paths)
        for name, (keypoints, image_descriptors) in zip(names, results, strict=True):
            report_progress("Finding features", len(descriptors), len(names))
            connection.write_keypoints(connection.read_image_with_name(name).image_id, keypoints)
            descriptors[name] = image_descriptors
    return descriptors


def set_principal_point(database_path: Path, camera_id: int, fractions: list[float]) -> None:
    """Set the principal point of camera `camera_id` to (x, y) `fractions` of the image size.

    `fractions` are clamped to [0, 1]: COLMAP never refines the principal point, and rejects a
    camera whose principal point is outside the image.
    """
    x_fraction, y_fraction = (min(max(fraction, 0), 1) for fraction in fractions)
    with pycolmap.Database.open(database_path) as connection:
        camera = connection.read_camera(camera_id)
        camera.principal_point_x = x_fraction * camera.width
        camera.principal_point_y = y_fraction * camera.height
        connection.update_camera(camera)


def match_descriptors(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the uint32 index pairs (K, 2) of mutual nearest neighbours that pass the ratio test.

    `first` (N, 128) and `second` (M, 128) are unit descriptors. One matrix product is several
    times faster than COLMAP's matchers on a CPU.
    """
    if not len(first) or not len(second):
        return np.empty((0, 2), np.uint32)
    products = first @ second.T
    rows, columns = np.arange(len(first)), products.argmax(1)
    best_products = products[rows, columns]
    is_mutual = best_products == products.max(0)[columns]
    products[rows, columns] = 0
    cosines = np.array([best_products, products.max(1)])
    best_angles, second_angles = np.arccos(cosines.clip(max=1))
    is_distinct = best_angles < np.minimum(_MAX_MATCH_RATIO * second_angles, _MAX_MATCH_ANGLE)
    return np.column_stack([rows, columns])[is_mutual & is_distinct].astype(np.uint32)


def match_features(
    database_path: Path, descriptors: dict[str, np.ndarray], pairs: Sequence[Sequence[str]]
) -> None:
    """Match the `descriptors` of the image name `pairs`, and store them in `database_path`."""
    pairs_path = database_path.with_name("pairs.txt")
    options = pycolmap.TwoViewGeometryOptions()
    options.ransac.max_num_trials = _MAX_RANSAC_TRIALS
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        results = pool.map(
            lambda pair: match_descriptors(*(descriptors[name] for name in pair)), pairs
        )
        for batch_index, batch in enumerate(batched(pairs, _PAIR_BATCH_SIZE)):
            report_progress("Matching photos", batch_index * _PAIR_BATCH_SIZE, len(pairs))
            with pycolmap.Database.open(database_path) as connection:
                for pair in batch:
                    image_ids = [connection.read_image_with_name(name).image_id for name in pair]
                    connection.write_matches(*image_ids, next(results))
            pairs_path.write_text("".join(" ".join(pair) + "\n" for pair in batch))
            pycolmap.verify_matches(database_path, pairs_path, options)


def register_images(
    database_path: Path, image_directory: Path, total_count: int
) -> pycolmap.Reconstruction | None:
    """Run incremental mapping on `database_path`, and return the largest model, or None.

    The largest model is the one with the most registered images.
    """
    options = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
        extract_colors=False,
        min_model_size=3,
        max_num_models=4,
        init_num_trials=30,
        ba_global_frames_ratio=_GLOBAL_GROWTH_RATIO,
        ba_global_points_ratio=_GLOBAL_GROWTH_RATIO,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=_GLOBAL_TOLERANCE,
        ba_local_max_refinements=1,
        ba_local_function_tolerance=_LOCAL_TOLERANCE,
    )
    options.mapper.ba_global_ignore_redundant_points3D = True
    registered_counter = count(3)
    models = pycolmap.incremental_mapping(
        database_path,
        image_directory,
        database_path.with_name("models"),
        options,
        next_image_callback=lambda: report_progress(
            "Placing cameras", next(registered_counter), total_count
        ),
    )
    return max(models.values(), key=lambda model: model.num_reg_images(), default=None)


def main(job_directory: Path) -> None:
    job = json.loads((job_directory / "job.json").read_bytes())
    image_directory, names = job_directory.with_name("images"), job["names"]
    pycolmap.set_random_seed(0)
    cv2.setNumThreads(1)  # the images are processed in parallel
    max_side = select_image_side(image_directory, list(names))
    database_path = job_directory / "features.db"
    descriptors = extract_features(database_path, image_directory, job["groups"], max_side)
    match_features(database_path, descriptors, job["pairs"])
    model = register_images(database_path, image_directory, len(names))
    if model is None or model.num_reg_images() < _MIN_REGISTERED_FRACTION * len(names):
        matched_pairs = set(map(tuple, job["pairs"]))
        if max_side < _FINE_IMAGE_SIDE:
            database_path, matched_pairs = job_directory / "fine.db", set()
            descriptors = extract_features(
                database_path, image_directory, job["groups"], _FINE_IMAGE_SIDE
            )
        pairs = [pair for pair in combinations(names, 2) if pair not in matched_pairs]
        match_features(database_path, descriptors, pairs)
        model = register_images(database_path, image_directory, len(names))
    if model is not None:
        for image in model.images.values():
            image.name = names[image.name]
        job_directory.with_name("sparse").mkdir()
        model.write(job_directory.with_name("sparse"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
