"""A subject's earlobes: located by the body, and measured on the splat."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..render import render_depth
from ..scene.body import BodyRegion
from ..scene.camera import DOWN_AXIS
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from ..scene.subject import Label, Subject
from .body_frames import CAMERA_DISTANCE, compute_bone_axes, create_camera, require_body

# Lengths are in metres.
_EAR_RADIUS = 0.06  # from the ear's outermost vertex; includes the lobe
_LOBE_SLOPE = 0.55  # the lobe is the vertex furthest outward plus this much downward
_PIERCING_HEIGHT = 0.006  # above that vertex
_EARRING_YAW = np.radians(52)  # from the face's direction; shows from the front and the side
_PIXEL_SIZE, _VIEW_SIZE = 0.001, 49  # of the side view, whose side is in pixels
_STEP_SIGMAS = 1.5, 3.0  # pixels, along the rows and the columns
_EDGE_PRIOR_SIGMA = 0.009  # of the lobe's lower edge, from the body's
_MIN_EDGE_SLOPE = 0.35  # a captured ear with no steeper step down to the neck has no usable edge
_EAR_SEARCH_RADIUS = 0.05  # round the body's lobe; includes hair that hangs over it
_MAX_LOBE_ERROR = 0.02  # a captured surface further from the body's lobe is not the lobe
_MAX_HAIR_FRACTION = 0.5  # of the Gaussians at the surface; with more, the ear is hidden
_LABEL_NEIGHBOUR_COUNT = 12


@dataclass(frozen=True, eq=False)
class Earlobe:
    side: str  # the person's own left or right
    position: np.ndarray  # (3,), the piercing on the captured surface
    normal: np.ndarray  # (3,), the horizontal direction that an earring faces


def find_earlobes(subject: Subject) -> list[Earlobe]:
    """Return the lobes of `subject` that its hair does not hide."""
    body, lobes = require_body(subject, "pair of earrings"), []
    left_axis, down_axis, back_axis = compute_bone_axes(body, "HEAD")
    head_indices = np.flatnonzero(body.regions == BodyRegion.HEAD)
    rest_points, positions = body.rest_vertices[head_indices], subject.splat.positions.numpy()
    for side, sign in ("left", 1), ("right", -1):
        tip = rest_points[(sign * rest_points[:, 0]).argmax()]
        scores = sign * rest_points[:, 0] + _LOBE_SLOPE * rest_points[:, 1]
        is_ear = np.linalg.norm(rest_points - tip, axis=1) < _EAR_RADIUS
        lobe = body.vertices[head_indices[is_ear][scores[is_ear].argmax()]]
        lobe = lobe - _PIERCING_HEIGHT * down_axis
        direction = sign * np.sin(_EARRING_YAW) * left_axis - np.cos(_EARRING_YAW) * back_axis
        normal = normalize_vectors(direction - (direction @ DOWN_AXIS) * DOWN_AXIS)
        is_near = np.linalg.norm(positions - lobe, axis=1) < _EAR_SEARCH_RADIUS
        is_near &= ~subject.accessory_mask
        if is_near.sum() < _LABEL_NEIGHBOUR_COUNT:
            continue
        position = _measure_piercing(subject.splat.select(is_near), lobe, sign * left_axis)
        nearest = KDTree(positions[is_near]).query(position, _LABEL_NEIGHBOUR_COUNT)[1]
        if (subject.labels[is_near][nearest] == Label.HAIR).mean() <= _MAX_HAIR_FRACTION:
            lobes.append(Earlobe(side, position, normal))
    return lobes


def _measure_piercing(splat: Splat, prior: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the piercing near `prior` (3,), above the step in depth at the lobe's lower edge.

    `splat` is viewed from the unit `direction`.
    """
    camera = create_camera(prior, direction, _VIEW_SIZE, _VIEW_SIZE * _PIXEL_SIZE)
    depth, centre = render_depth(splat, camera), _VIEW_SIZE // 2
    errors = np.where(depth > 0, depth - CAMERA_DISTANCE, np.inf)
    clipped_errors = errors.clip(-_MAX_LOBE_ERROR, _MAX_LOBE_ERROR)
    slopes = ndimage.gaussian_filter(clipped_errors, _STEP_SIGMAS, (1, 0))[:, centre] / _PIXEL_SIZE
    offsets = _PIXEL_SIZE * (np.arange(_VIEW_SIZE) - centre) - _PIERCING_HEIGHT
    edge_row = (slopes * np.exp(-((offsets / _EDGE_PRIOR_SIGMA) ** 2) / 2)).argmax()
    row = centre
    if slopes[edge_row] > _MIN_EDGE_SLOPE:
        row = max(int(edge_row) - round(_PIERCING_HEIGHT / _PIXEL_SIZE), 0)
    if errors[row, centre] > _MAX_LOBE_ERROR:  # the ray passes the ear
        return prior
    return camera.unproject(np.array([[centre, row]]) + 0.5, depth[row, centre, None])[0]
