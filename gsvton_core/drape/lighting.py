"""Estimates the light of a capture from the person in it.

Albedo is unknown, so brightness is only compared between nearby points of one material. A print
then affects just the pairs that cross its outline, and those are rejected as outliers.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..body.body_model import select_spaced_points
from ..imaging.colour import LUMA_WEIGHTS, max_abs_channel_difference
from ..render import render_splat
from ..scene.body import compute_vertex_normals
from ..scene.orbit import build_orbit_cameras, compute_orbit_direction
from ..scene.similarity import normalize_vectors
from ..scene.subject import GARMENT_LABELS, SKIN_LABELS, Label, Subject

# Sampling.
_VIEW_COUNT = 6
_IMAGE_SIDE = 192  # pixels, about 1 cm each, which averages out weaves and fine patterns
_SAMPLE_SPACING = 0.02  # metres between the body vertices that are sampled
_MIN_FACING_COSINE = 0.45  # a more oblique vertex may project outside the person's outline
_MAX_SURFACE_DISTANCE = 0.06  # metres along a view's ray; a further surface is another body part

# Regression. Brightness is the natural log of display luma.
_LOG_OFFSET = 0.03  # added to colours in 0..1, so that ratios are stable near black
_PAIR_DISTANCE = 0.07  # metres; the trunk's normal turns by about 25 degrees over it
_MIN_LUMA = 0.16  # darker cloth shows mostly sheen and noise
_MAX_CHROMA_DIFFERENCE = 0.08  # log ratio per channel; a larger one is a change of material
_OUTLIER_RESIDUAL = 0.2  # brightness; Tukey's weight reaches zero here
_REWEIGHTING_ITERATIONS = 6
_RIDGE_WEIGHT = 20.0  # squared normal differences; a few hundred pairs outweigh the zero prior

# The key light. A gradient is the change of brightness per unit change of the normal.
_DEFAULT_KEY_YAW, _DEFAULT_KEY_PITCH = 35.0, 35.0  # degrees; off-axis, so that folds show
_PRIOR_GRADIENT = 0.08  # a measured gradient of this length has the weight of the default key
_KEY_PITCH_BOUNDS = 15.0, 45.0  # degrees; a higher key would leave hanging cloth unlit
_KEY_YAW_BOUNDS = 30.0, 60.0  # degrees from the front; the product's front is always lit
_GRADIENT_LENGTHS, _KEY_RATIOS = [0.03, 0.25], [1.3, 2.8]  # from evenly lit to strongly keyed

# Skin has a log ratio of red to blue in this range under white light, whatever its tone. Clothes
# are no evidence, since a cream shirt looks like a white one under warm light.
_NEUTRAL_SKIN_WARMTH = 0.2, 0.6
_WARMTH_GAIN = 0.25  # the fraction of the excess that is attributed to the light
_MAX_WARMTH = 0.06  # log ratio of red to blue; about 4 CIELAB units on white
# The darkest skin has highlights above the upper level, so only underexposure dims the cloth.
_HIGHLIGHT_QUANTILE = 0.99
_HIGHLIGHT_LEVELS, _EXPOSURES = [0.15, 0.5], [0.75, 1.0]


@dataclass(frozen=True, eq=False)
class Lighting:
    """A distant key light over an ambient sky, in the upright frame."""

    key_direction: np.ndarray  # (3,), a unit vector towards the light
    key_ratio: float  # the key's irradiance at normal incidence over the ambient irradiance
    colour: np.ndarray  # (3,), the factor on a fully lit display colour: cast times exposure


@dataclass(frozen=True, eq=False)
class _Samples:
    """Body vertices and their captured colours. A vertex has one row per view that shows it."""

    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3)
    colours: np.ndarray  # (N, 3), from 0 to 1
    labels: np.ndarray  # (N,)
    view_indices: np.ndarray  # (N,)


def estimate_lighting(subject: Subject) -> Lighting:
    """Return the light on `subject`, which must have a body. It is computed once per subject."""

    def compute_lighting() -> Lighting:
        samples = _sample_colours(subject)
        gradient = _fit_brightness_gradient(samples)
        key_ratio = float(np.interp(np.linalg.norm(gradient), _GRADIENT_LENGTHS, _KEY_RATIOS))
        return Lighting(_compute_key_direction(gradient), key_ratio, _estimate_colour(samples))

    return subject.get_or_compute(Lighting, compute_lighting)


def _sample_colours(subject: Subject) -> _Samples:
    """Return the skin and clothes in renderings from within the capture's coverage."""
    if (body := subject.body) is None:
        raise ValueError("subject.body must be fitted before the lighting is estimated.")
    indices = select_spaced_points(body.vertices, _SAMPLE_SPACING)
    points = body.vertices[indices]
    normals = compute_vertex_normals(body.vertices, body.faces)[indices]
    is_person = subject.labels != Label.OTHER
    splat, labels = subject.splat.select(is_person).to("cpu"), subject.labels[is_person]
    tree = KDTree(splat.positions.numpy(), balanced_tree=False)
    yaws = np.linspace(0, 360, _VIEW_COUNT, endpoint=False).tolist()
    angles = [(yaw, 0.0) for yaw in subject.coverage.distribute_yaws(yaws)]
    cameras = build_orbit_cameras(points, angles, _IMAGE_SIDE, _IMAGE_SIDE)
    rows = []
    for view_index, camera in enumerate(cameras):
        rendering = render_splat(splat, camera, median_depth=True)
        assert rendering.median_depth is not None
        pixels, depths, _ = camera.project_to_indices(points)
        surface_depths = rendering.median_depth.numpy().ravel()[pixels]
        is_visible = (np.abs(surface_depths - depths) < _MAX_SURFACE_DISTANCE) & (
            np.vecdot(normals, normalize_vectors(camera.position - points)) > _MIN_FACING_COSINE
        )
        surface_points = camera.unproject(camera.project(points)[0], surface_depths)[is_visible]
        visible = np.flatnonzero(is_visible)
        colours = rendering.image.numpy().reshape(-1, 3)[pixels[visible]]
        colours /= rendering.alpha.numpy().reshape(-1, 1)[pixels[visible]]
        sample_labels = labels[tree.query(surface_points)[1]]
        rows.append((visible, colours.clip(0, 1), sample_labels, np.full(len(visible), view_index)))
    visible, colours, labels, view_indices = map(np.concatenate, zip(*rows, strict=True))
    is_used = np.isin(labels, SKIN_LABELS + GARMENT_LABELS)
    columns = points[visible], normals[visible], colours, labels, view_indices
    return _Samples(*(column[is_used] for column in columns))


def _fit_brightness_gradient(samples: _Samples) -> np.ndarray:
    """Return the gradient (3,) of brightness with respect to the normal; zero without evidence."""
    luma = samples.colours @ LUMA_WEIGHTS
    brightness = np.log(luma + _LOG_OFFSET)
    chroma = np.log(samples.colours + _LOG_OFFSET) - brightness[:, None]
    # Integer coordinates are over `_PAIR_DISTANCE` apart, so a pair shares its view and label.
    keys = np.column_stack([samples.points, samples.view_indices, samples.labels])
    first, second = KDTree(keys).query_pairs(_PAIR_DISTANCE, output_type="ndarray").T
    is_comparable = (np.minimum(luma[first], luma[second]) > _MIN_LUMA) & (
        max_abs_channel_difference(chroma[first] - chroma[second]) < _MAX_CHROMA_DIFFERENCE
    )
    first, second = first[is_comparable], second[is_comparable]
    normal_differences = samples.normals[first] - samples.normals[second]
    brightness_differences = brightness[first] - brightness[second]
    gradient = np.zeros(3)
    for _ in range(_REWEIGHTING_ITERATIONS):
        residuals = brightness_differences - normal_differences @ gradient
        weighted = normal_differences.T * (1 - (residuals / _OUTLIER_RESIDUAL) ** 2).clip(0) ** 2
        gradient = np.linalg.solve(
            weighted @ normal_differences + _RIDGE_WEIGHT * np.eye(3),
            weighted @ brightness_differences,
        )
    return gradient


def _compute_key_direction(gradient: np.ndarray) -> np.ndarray:
    """Return the direction (3,) of `gradient`, blended with the default key and bounded."""
    side = 1.0 if gradient[0] > 0 else -1.0
    default = compute_orbit_direction(side * _DEFAULT_KEY_YAW, _DEFAULT_KEY_PITCH)
    x, y, z = gradient + _PRIOR_GRADIENT * default
    yaw = np.clip(np.degrees(np.arctan2(abs(x), -z)), *_KEY_YAW_BOUNDS)
    pitch = np.clip(np.degrees(np.arctan2(-y, np.hypot(x, z))), *_KEY_PITCH_BOUNDS)
    return compute_orbit_direction(side * yaw, pitch)


def _estimate_colour(samples: _Samples) -> np.ndarray:
    """Return the colour cast times the exposure (3,). No channel exceeds 1."""
    if len(skin := samples.colours[np.isin(samples.labels, SKIN_LABELS)]) == 0:
        return np.ones(3)
    red, _, blue = np.log(skin + _LOG_OFFSET).T
    skin_warmth = np.median(red - blue)
    excess = skin_warmth - np.clip(skin_warmth, *_NEUTRAL_SKIN_WARMTH)
    warmth = np.clip(_WARMTH_GAIN * excess, -_MAX_WARMTH, _MAX_WARMTH)
    cast = np.exp(warmth * np.array([0.5, 0, -0.5]))
    highlight_level = np.quantile(samples.colours.max(1), _HIGHLIGHT_QUANTILE)
    return cast / cast.max() * np.interp(highlight_level, _HIGHLIGHT_LEVELS, _EXPOSURES)
