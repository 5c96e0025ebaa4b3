"""Detects a watch's dial as an affine image of a superellipse, with OpenCV's core modules only.

Exponent 2 is a round or oval dial, and larger exponents approach a rectangle.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from ..imaging.masks import erode_mask, fill_all_holes
from ..imaging.opencv import import_opencv
from ..imaging.resample import to_uint8

# Lengths in "radii" are relative to the largest circle inside the product's filled silhouette.
_WORKING_RADIUS = 72  # pixels; the image is rescaled so that this circle has this radius
_WORKING_EXTENT = 2.2  # radii from that circle's centre; contains any case
_COARSE_SIDE = 256  # pixels; the least resolution at which that circle is found
_GAMMA = 0.6  # raises the contrast of a dark dial in a dark case
_BLUR_SIGMA = 1.0  # working pixels; suppresses JPEG noise
_KEY_COLOUR = np.array([0, 1, 0], np.float32)  # replaces the backdrop, so any silhouette is an edge
_CANNY_THRESHOLDS = 12, 30  # Sobel magnitudes of 8-bit values

# Candidates.
_THRESHOLD_QUANTILES = np.linspace(0.1, 0.9, 7)  # of the product's luma; each gives contours
_MIN_CONTOUR_LENGTH = 1.5 * _WORKING_RADIUS  # pixels; shorter contours are numerals and hands
_MIN_ARC_LENGTH, _ARC_COUNT = 24, 20  # contour pixels; the longest arcs, which are paired
_COHERENCE_WINDOW, _MIN_COHERENCE = 3, 0.9  # pixels; the mean resultant of the doubled angles
_MIN_SEMI_AXIS, _MAX_SEMI_AXIS = 0.25, 1.9  # radii
_MIN_ASPECT = 0.4  # minor over major semi-axis, of an oval dial that is also foreshortened
_MAX_EXPONENT = 12.0  # a rectangle with slightly rounded corners
# The fourth harmonic of a whitened outline's relative radius, for each exponent.
_HARMONIC_AMPLITUDES, _HARMONIC_EXPONENTS = (0.0, 0.058, 0.085, 0.11, 0.13), (2, 3, 4, 6, 12)

# Refinement by iterative closest points.
_ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)  # the outline's samples
_SEARCH_RADII = 5, 4, 3, 2  # working pixels along the normal, for each iteration
_REFINED_COUNT = 24  # the candidates with the most matched samples; bounds the cost
_MIN_ALIGNMENT = 0.93  # cosine between an edge's gradient and the outline's normal
_DAMPING = 0.3  # squared pixels; a circle's rotation is otherwise undetermined
_INVERSE_EXPONENT_STEP = 0.02  # of the finite difference; moves a corner by about a pixel

# Selection.
_MIN_SUPPORT = 0.6  # fraction of the outline that lies on an edge
_MIN_CONCLUSIVE_SUPPORT = 0.85  # with less, the slower candidates from arcs are tried too
_SUPPORT_EXPONENT = 4  # a complete outline outscores a larger, partial one
_MIN_OPAQUE_FRACTION = 0.8  # of the interior; the opening of a strap's loop is not a dial
_INTERIOR_SCALES = np.array([0.2, 0.45, 0.7, 0.9])  # of the outline; where opacity is sampled


@dataclass(frozen=True, eq=False)
class DialOutline:
    """A superellipse in the pixel coordinates of a product image."""

    centre: np.ndarray  # (2,)
    axes: np.ndarray  # (2, 2); rows: the two conjugate semi-axes
    exponent: float


def compute_distance_transform(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest pixel outside `mask` or outside the image."""
    cv2 = import_opencv()
    return cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]


def fit_ellipse(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the semi-axes (2, 2), minor first, of the ellipse through `points`."""
    centre, diameters, degrees = import_opencv().fitEllipse(points.astype(np.float32))
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    axes = np.array([[cosine, sine], [-sine, cosine]]) * np.reshape(diameters, (2, 1)) / 2
    return np.array(centre), axes[np.argsort(diameters)]


def detect_dial(image: np.ndarray, mask: np.ndarray) -> DialOutline | None:
    """Return the largest complete dial or bezel outline in `mask` of float RGB `image`, or None."""
    cv2 = import_opencv()
    stride = max(1, max(mask.shape) // _COARSE_SIDE)
    distances = stride * compute_distance_transform(fill_all_holes(mask[::stride, ::stride]))
    row, column = stride * np.array(np.unravel_index(distances.argmax(), distances.shape))
    extent = round(_WORKING_EXTENT * distances.max())
    top, left = max(row - extent, 0), max(column - extent, 0)
    scale = _WORKING_RADIUS / max(float(distances.max()), 1)
    box = slice(top, row + extent + 1), slice(left, column + extent + 1)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    working, alpha = (
        cv2.resize(np.asarray(array[box], np.float32), None, None, scale, scale, interpolation)
        for array in (image, mask)
    )
    mask = fill_all_holes(alpha > 0.5)
    channels = cv2.GaussianBlur(
        to_uint8(np.where(mask[..., None], working**_GAMMA, _KEY_COLOUR)), (0, 0), _BLUR_SIGMA
    )
    edge_normals = _compute_edge_normals(channels)
    candidates = _propose_hulls(cv2.cvtColor(channels, cv2.COLOR_RGB2GRAY), mask, edge_normals)
    best, support = _select_outline(candidates, edge_normals, alpha)
    if support < _MIN_CONCLUSIVE_SUPPORT:
        candidates = np.vstack([candidates, _propose_arc_pairs(mask, edge_normals)])
        best, support = _select_outline(candidates, edge_normals, alpha)
    if not support:
        return None
    return DialOutline(
        (best[:2] + 0.5) / scale + (left, top), best[2:6].reshape(2, 2) / scale, float(1 / best[6])
    )


def _select_outline(
    candidates: np.ndarray, edge_normals: np.ndarray, alpha: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the best of `candidates` (N, 7) after refinement, and its support; 0 if none fits.

    A candidate holds the centre, the two semi-axes and the inverse exponent.
    """
    candidates = _select_plausible(candidates)
    for search_radius in _SEARCH_RADII:
        candidates = _refine_outlines(candidates, edge_normals, search_radius)
    points = _sample_outlines(candidates)
    support = _match_edges(points, edge_normals, 1)[1].mean(1)
    centres = candidates[:, None, None, :2]
    interior = centres + _INTERIOR_SCALES[:, None, None] * (points[:, None] - centres)
    is_opaque = _sample_nearest(alpha, interior).mean((1, 2)) > _MIN_OPAQUE_FRACTION
    sizes = np.sqrt(np.abs(np.linalg.det(candidates[:, 2:6].reshape(-1, 2, 2))))
    scores = support**_SUPPORT_EXPONENT * sizes * (is_opaque & (support > _MIN_SUPPORT))
    if not scores.any():
        return np.zeros(7), 0.0
    return candidates[scores.argmax()], float(support[scores.argmax()])


def _compute_edge_normals(channels: np.ndarray) -> np.ndarray:
    """Return the unit gradient of uint8 `channels` as complex (H, W); it is 0 off the edges."""
    cv2 = import_opencv()
    dx, dy = (cv2.Sobel(channels, cv2.CV_16S, *order) for order in ((1, 0), (0, 1)))
    is_edge = cv2.Canny(dx, dy, *_CANNY_THRESHOLDS, L2gradient=True) > 0
    gradients = dx[is_edge] + 1j * dy[is_edge]
    strongest = gradients[np.arange(len(gradients)), np.abs(gradients).argmax(1)]
    normals = np.zeros(is_edge.shape, np.complex64)
    normals[is_edge] = strongest / np.abs(strongest)
    return normals


def _find_contours(mask: np.ndarray, min_length: float) -> list[np.ndarray]:
    """Return OpenCV's contours of `mask` that have over `min_length` points."""
    cv2 = import_opencv()
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return [contour for contour in contours if len(contour) > min_length]


def _propose_hulls(luma: np.ndarray, mask: np.ndarray, edge_normals: np.ndarray) -> np.ndarray:
    """Return (N, 7) candidates from the contours of the edges and of `luma` at several levels."""
    cv2 = import_opencv()
    thresholds = np.quantile(luma[mask], _THRESHOLD_QUANTILES) if mask.any() else []
    hulls = [
        cv2.convexHull(contour)
        for binary in (edge_normals != 0, *(luma > threshold for threshold in thresholds))
        for contour in _find_contours(binary, _MIN_CONTOUR_LENGTH)
    ]
    min_area = np.pi * (_MIN_SEMI_AXIS * _WORKING_RADIUS) ** 2
    return np.reshape(
        [_fit_convex_hull(hull) for hull in hulls if cv2.contourArea(hull) > min_area], (-1, 7)
    )


def _propose_arc_pairs(mask: np.ndarray, edge_normals: np.ndarray) -> np.ndarray:
    """Return (N, 7) elliptical candidates through pairs of arcs, for a dial with a broken edge."""
    cv2, is_edge, candidates = import_opencv(), edge_normals != 0, []
    # Without its corners and junctions, an edge is a smooth arc of a single outline.
    doubled = (edge_normals**2).view(np.float32).reshape(*is_edge.shape, 2)
    sums, counts = (
        cv2.boxFilter(array, -1, (_COHERENCE_WINDOW,) * 2)
        for array in (doubled, is_edge.astype(np.float32))
    )
    is_arc = is_edge & (np.hypot(sums[..., 0], sums[..., 1]) > _MIN_COHERENCE * counts)
    # The silhouette's arcs are the longest, but they seldom belong to the dial.
    is_arc &= erode_mask(mask, _COHERENCE_WINDOW)
    arcs = _find_contours(is_arc, _MIN_ARC_LENGTH)
    for pair in combinations_with_replacement(sorted(arcs, key=len)[-_ARC_COUNT:], 2):
        centre, axes = fit_ellipse(np.vstack(pair))
        candidates.append([*centre, *axes.ravel(), 0.5])
    return np.reshape(candidates, (-1, 7))


def _fit_convex_hull(hull: np.ndarray) -> list[float]:
    """Return the 7 parameters of the superellipse with the moments of OpenCV's polygon `hull`."""
    moments = import_opencv().moments(hull)
    area = moments["m00"]
    centre = np.array([moments["m10"], moments["m01"]]) / area
    covariance = np.reshape([moments[key] for key in ("mu20", "mu11", "mu11", "mu02")], (2, 2))
    variances, directions = np.linalg.eigh(covariance / area)
    axes = 2 * np.sqrt(variances.clip(1))[:, None] * directions.T
    whitened = (hull[:, 0] - centre) @ np.linalg.inv(axes)
    support = (whitened @ np.array([np.cos(_ANGLES), np.sin(_ANGLES)])).max(0)
    harmonic = 2 * np.mean(support * np.exp(4j * _ANGLES))
    exponent = np.interp(abs(harmonic), _HARMONIC_AMPLITUDES, _HARMONIC_EXPONENTS)
    # The harmonic peaks at the corners, which are 45 degrees from the axes.
    angle = np.angle(harmonic) / 4 + np.pi / 4
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return [*centre, *((support.mean() - abs(harmonic)) * rotation @ axes).ravel(), 1 / exponent]


def _select_plausible(parameters: np.ndarray) -> np.ndarray:
    parameters = parameters[np.isfinite(parameters).all(1)]
    major, minor = np.linalg.svdvals(parameters[:, 2:6].reshape(-1, 2, 2)).T / _WORKING_RADIUS
    return parameters[
        (minor > _MIN_SEMI_AXIS) & (major < _MAX_SEMI_AXIS) & (minor > _MIN_ASPECT * major)
    ]


def _sample_unit_outlines(inverse_exponents: np.ndarray) -> np.ndarray:
    """Return (N, K, 2) points on the unit superellipses of the N `inverse_exponents`."""
    directions = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
    inverse = inverse_exponents[:, None, None]
    return directions / (np.abs(directions) ** (1 / inverse)).sum(-1, keepdims=True) ** inverse


def _sample_outlines(parameters: np.ndarray) -> np.ndarray:
    axes = parameters[:, 2:6].reshape(-1, 2, 2)
    return parameters[:, None, :2] + _sample_unit_outlines(parameters[:, 6]) @ axes


def _sample_nearest(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `image` at the nearest integer indices to `points` (..., 2), and 0 outside it."""
    x, y = np.moveaxis((points + 1.5).astype(np.int32), -1, 0)
    return np.pad(image, 1)[y.clip(0, len(image) + 1), x.clip(0, image.shape[1] + 1)]


def _match_edges(
    points: np.ndarray, edge_normals: np.ndarray, search_radius: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the offset to the nearest aligned edge, whether there is one, and the unit normal.

    `points` (N, K, 2) are closed outlines; edges are searched `search_radius` pixels each way.
    """
    normals = (np.roll(points, -1, 1) - np.roll(points, 1, 1))[..., ::-1] * (1, -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    # Steps under a pixel cannot skip a diagonal edge.
    offsets = np.array(sorted(np.linspace(-1, 1, 2 * search_radius + 3) * search_radius, key=abs))
    gradients = _sample_nearest(
        edge_normals, points[:, :, None] + offsets[:, None] * normals[:, :, None]
    )
    is_aligned = (
        np.abs(gradients.real * normals[..., :1] + gradients.imag * normals[..., 1:])
        > _MIN_ALIGNMENT
    )
    return offsets[is_aligned.argmax(-1)], is_aligned.any(-1), normals


def _refine_outlines(
    parameters: np.ndarray, edge_normals: np.ndarray, search_radius: int
) -> np.ndarray:
    """Return the plausible `parameters` after one Gauss-Newton step toward the nearest edges."""
    points = _sample_outlines(parameters)
    offsets, is_matched, normals = _match_edges(points, edge_normals, search_radius)
    kept = np.argsort(-is_matched.sum(1), kind="stable")[:_REFINED_COUNT]
    parameters, points, offsets, is_matched, normals = (
        array[kept] for array in (parameters, points, offsets, is_matched, normals)
    )
    unit_points = _sample_unit_outlines(parameters[:, 6])
    step_sizes = np.array([1, 1, 1, 1, 1, 1, _INVERSE_EXPONENT_STEP])
    rounder_points = _sample_outlines(parameters + np.eye(7)[6] * step_sizes)
    jacobian = is_matched[..., None] * np.dstack(
        [
            normals,
            unit_points[..., :1] * normals,
            unit_points[..., 1:] * normals,
            ((rounder_points - points) * normals).sum(-1),
        ]
    )
    steps = np.linalg.solve(
        jacobian.mT @ jacobian + _DAMPING * np.eye(7), jacobian.mT @ offsets[..., None]
    )
    parameters = parameters + steps[..., 0] * step_sizes
    parameters[:, 6] = parameters[:, 6].clip(1 / _MAX_EXPONENT, 0.5)
    return _select_plausible(parameters)
