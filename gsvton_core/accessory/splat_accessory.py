"""Wraps a product photo around a subject's wrist or finger, as new Gaussians."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from ..anchors.forearm import ANGLES, AXIAL_OFFSETS, Forearm, find_forearm
from ..errors import TryOnError
from ..imaging.skin import SkinModel
from ..scene.curve import resample_curve
from ..scene.harmonics import CONSTANT_BASIS
from ..scene.similarity import normalize_vectors
from ..scene.splat import Splat
from ..scene.subject import Label, Subject
from .accessory_texture import AccessoryTexture

# Metres between Gaussians, by kind. A ring's facets would average to grey at a watch's spacing.
_SPACINGS = {"watch": 0.0004, "bracelet": 0.0004, "ring": 0.0002}
_SURFEL_RADIUS_PER_SPACING = 0.7
# Metres above the skin, by kind: the band, and the case or the centrepiece.
_HEIGHTS = {"watch": (0.0025, 0.008), "bracelet": (0.0025, 0.0025), "ring": (0.0016, 0.0036)}
_MAX_WATCH_DISTANCE = 0.07  # metres from the wrist joint to the centroid of one that is replaced
_STRAP_HALF_WIDTH = 0.012  # metres; the strap clears the limb's largest radii within this
_CUFF_REACH = 0.01  # metres above the accessory, within which a cuff belongs to this arm
_CUFF_QUANTILE = 0.9  # of a cuff's axial offsets; ignores stray Gaussians

# Detection of a watch in the capture.
_SEARCH_HALF_WIDTH = 0.035  # metres along the arm, to each side of the new accessory
_MIN_HAND_OFFSET = 0.03  # metres from the joint; the skin model is fitted beyond this
_MIN_SKIN_OPACITY = 0.3  # fainter Gaussians have unreliable colours
_MIN_SKIN_SAMPLE_COUNT = 20  # fewer give no reliable skin model
_MIN_SKIN_SCORE = 0.4  # a Gaussian that scores less may be part of a watch
_MIN_WATCH_FRACTION = 0.2  # of the searched Gaussians; less is noise
_SECTOR_COUNT, _MIN_SECTOR_COUNT = 12, 10  # a strap, unlike a shadow, encircles the wrist
_WATCH_QUANTILES = [0.03, 0.97]  # of its axial offsets; ignores outliers
_WATCH_MARGIN = 0.008  # metres on each side, for the watch's blurred edge
_MAX_BULGE = 0.003  # metres above the lower of the skin radii on either side
_SKIN_NEIGHBOUR_COUNT = 40  # enough for the median colour to ignore outliers


def add_accessory_to_subject(
    subject: Subject,
    item: AccessoryTexture,
    side: str,
    size_mm: float = 0.0,
    turn_degrees: float = 0.0,
) -> tuple[Subject, Forearm]:
    """Return `subject` with `item`, a watch or bracelet, on the wrist on `side`, and the forearm.

    Any accessory already there is removed. A `size_mm` of 0 selects the default size, and
    `turn_degrees` rotates the accessory about the forearm.
    """
    wrist = subject.skeleton.get_joint_pair("WRIST")[int(side == "right")]
    subject = remove_added_accessories(subject, wrist, _MAX_WATCH_DISTANCE)
    forearm = find_forearm(subject, side, turn_degrees)
    if inpainted := _inpaint_captured_watch(subject, forearm):
        subject, axial_offset = inpainted
        forearm = find_forearm(subject, side, turn_degrees, axial_offset)
    accessory = build_band_splat(
        item, forearm, size_mm, is_crown_toward_hand=side == "left" or item.kind != "watch"
    )
    return append_accessory(
        subject, accessory, _find_cuff_edge(subject, forearm, accessory)
    ), forearm


def _find_cuff_edge(subject: Subject, forearm: Forearm, accessory: Splat) -> np.ndarray:
    """Return the mask (N,) of the Gaussians of a cuff's edge that would pierce `accessory`.

    A sleeve that reaches the middle of the accessory is kept, and covers it.
    """
    axial, angle, radius = forearm.to_cylindrical_coords(subject.splat.positions.numpy())
    item_axial, _, item_radius = forearm.to_cylindrical_coords(accessory.positions.numpy())
    cuff_mask = (subject.garment_labels == Label.UPPER) & (radius < item_radius.max() + _CUFF_REACH)
    cuff_mask &= (axial > item_axial.min()) & (axial < item_axial.max())
    if cuff_mask.any() and np.quantile(axial[cuff_mask], _CUFF_QUANTILE) > forearm.axial_offset:
        cuff_mask[:] = False
    return cuff_mask & (np.cos(angle) > 0)  # the narrower strap does not reach the cuff


def append_accessory(
    subject: Subject, accessory: Splat, removed_mask: np.ndarray | None = None
) -> Subject:
    """Return `subject` with `accessory` and without `removed_mask` (N,), as one edit."""
    if removed_mask is None:
        removed_mask = np.zeros(len(subject.splat), bool)
    labels = np.full(len(accessory), Label.OBJECT, np.uint8)
    return subject.replace_gaussians(removed_mask, accessory, labels, is_accessory=True)


def remove_added_accessories(subject: Subject, centre: np.ndarray, max_distance: float) -> Subject:
    """Return `subject` without each added accessory whose centroid is near `centre` (3,).

    `max_distance` is in metres.
    """
    if subject.provenance is None:
        return subject
    edit_ids, positions = subject.provenance.edit_ids, subject.splat.positions.numpy()
    removed_mask = np.zeros(len(positions), bool)
    for edit_id in np.unique(edit_ids[subject.accessory_mask]):
        edit_mask = subject.accessory_mask & (edit_ids == edit_id)
        if np.linalg.norm(positions[edit_mask].mean(0) - centre) < max_distance:
            removed_mask |= edit_mask
    return subject.select_gaussians(~removed_mask)


def _inpaint_captured_watch(subject: Subject, forearm: Forearm) -> tuple[Subject, float] | None:
    """Flatten a captured watch in `subject` onto `forearm`, and recolour the watch as skin.

    Returns the edited subject and the watch's axial offset in metres, or None without a watch.
    """
    colours, points = subject.splat.base_colours.numpy(), subject.splat.positions.numpy()
    axial, angle, radius = forearm.to_cylindrical_coords(points)
    unclothed_mask = forearm.gaussian_mask & (subject.garment_labels == Label.OTHER)
    hand_mask = (
        unclothed_mask
        & (axial > _MIN_HAND_OFFSET)
        & (subject.splat.opacities.numpy() > _MIN_SKIN_OPACITY)
    )
    band_mask = unclothed_mask & (np.abs(axial - forearm.axial_offset) < _SEARCH_HALF_WIDTH)
    if hand_mask.sum() < _MIN_SKIN_SAMPLE_COUNT or not band_mask.any():
        return None
    skin_model = SkinModel.from_colours(colours[hand_mask])
    watch_mask = band_mask & (skin_model.score_pixels(colours) < _MIN_SKIN_SCORE)
    sectors = np.unique((angle[watch_mask] * _SECTOR_COUNT / (2 * np.pi)).astype(int))
    if watch_mask.sum() < _MIN_WATCH_FRACTION * band_mask.sum() or len(sectors) < _MIN_SECTOR_COUNT:
        return None
    margins = np.array([-_WATCH_MARGIN, _WATCH_MARGIN])
    start, stop = np.quantile(axial[watch_mask], _WATCH_QUANTILES) + margins
    watch_mask = unclothed_mask & (axial > start) & (axial < stop)
    adjacent_radii = [
        forearm.sample_radius(np.array(end), angle[watch_mask])
        for end in (start - 0.005, stop + 0.005)
    ]
    skin_radii = adjacent_radii[0] + (adjacent_radii[1] - adjacent_radii[0]) * (
        axial[watch_mask] - start
    ) / (stop - start)
    local_points = (points[watch_mask] - forearm.origin) @ forearm.axes.T
    local_points[:, 1:] *= np.minimum(
        skin_radii.clip(max=np.minimum(*adjacent_radii) + _MAX_BULGE) / radius[watch_mask], 1
    )[:, None]
    flattened = subject.splat.select(watch_mask)
    source_mask = (
        unclothed_mask & ~watch_mask & (subject.splat.opacities.numpy() > _MIN_SKIN_OPACITY)
    )
    _, nearest = KDTree(points[source_mask]).query(
        points[watch_mask], min(_SKIN_NEIGHBOUR_COUNT, source_mask.sum())
    )
    harmonics = torch.zeros_like(flattened.harmonics)
    harmonics[:, 0] = torch.from_numpy(
        (np.median(colours[source_mask][nearest], axis=1) - 0.5) / CONSTANT_BASIS
    )
    positions = torch.from_numpy(forearm.origin + local_points @ forearm.axes).float()
    flattened = replace(flattened, positions=positions, harmonics=harmonics)
    return subject.replace_gaussians(
        watch_mask,
        flattened,
        np.full(len(flattened), Label.SKIN, np.uint8),
        subject.accessory_mask[watch_mask],
    ), float(start + stop) / 2


def build_band_splat(
    item: AccessoryTexture, forearm: Forearm, size_mm: float, is_crown_toward_hand: bool
) -> Splat:
    """Return the outer face and side walls of `item` as surfels on `forearm` (upright frame)."""
    radii = forearm.radii[np.abs(AXIAL_OFFSETS - forearm.axial_offset) < _STRAP_HALF_WIDTH].max(0)
    width = np.ptp(radii * np.sin(ANGLES))
    scale = item.compute_mm_per_pixel(size_mm, 1000 * float(width)) / 1000
    if item.kind != "watch" and not item.is_flat:
        item = item.remove_perspective()
    (strap_height, case_height), spacing = _HEIGHTS[item.kind], _SPACINGS[item.kind]
    case_half_length = scale * item.rigid_half_length if case_height > strap_height else 0
    path, case_mask = _compute_strap_path(
        radii, case_half_length, strap_height, case_height, spacing
    )
    tangents = normalize_vectors(ndimage.gaussian_filter1d(path, 2, axis=0, order=1, mode="wrap"))
    outward = tangents[:, ::-1] * (-1, 1)

    sign = 1 if is_crown_toward_hand else -1
    half_width = scale * item.image.shape[1] / 2
    offsets, lengths = np.meshgrid(
        np.arange(-half_width, half_width, spacing),
        (np.arange(len(path)) - len(path) // 2) * spacing,
    )
    # Seen from outside, with the fingers to the right, the lateral axis points down.
    colours = item.sample_rgba(sign * offsets / scale, sign * lengths / scale, spacing / scale)
    opaque_mask = colours[..., 3] > 0.5
    if not opaque_mask.any():
        raise TryOnError(f"The {item.kind} is too small to show. Give it a larger size.")
    grid = np.dstack(
        [offsets + forearm.axial_offset, np.broadcast_to(path[:, None], (*offsets.shape, 2))]
    )
    normals = np.broadcast_to(np.column_stack([np.zeros(len(path)), outward])[:, None], grid.shape)
    parts = [(grid[opaque_mask], normals[opaque_mask], colours[opaque_mask][:, :3])]

    # Extrude the rim down to the skin, so that the accessory has thickness from the side.
    padded = np.pad(np.pad(opaque_mask, ((4, 4), (0, 0)), "wrap"), ((0, 0), (4, 4)))
    rim_mask = opaque_mask & ~ndimage.binary_erosion(padded)[4:-4, 4:-4]
    gradient_y, gradient_x = (
        ndimage.gaussian_filter(padded * 1.0, 1.5, order=order)[4:-4, 4:-4][rim_mask]
        for order in ((1, 0), (0, 1))
    )
    rows = np.nonzero(rim_mask)[0]
    wall_normals = normalize_vectors(
        np.column_stack([gradient_x, gradient_y[:, None] * tangents[rows]]) + 1e-9
    )
    wall_colours = ndimage.gaussian_filter(colours[..., :3], (3, 1.5, 0))[rim_mask]
    height = np.where(case_mask, case_height, strap_height)[rows]
    for depth in np.arange(spacing, case_height + spacing, spacing):
        wall_mask = depth <= height
        shade = 0.85 - 0.35 * depth / height[wall_mask, None]
        parts.append(
            (
                (grid[rim_mask] - depth * normals[rim_mask])[wall_mask],
                wall_normals[wall_mask],
                wall_colours[wall_mask] * shade,
            )
        )
    points, all_normals, all_colours = (np.vstack(part) for part in zip(*parts, strict=True))
    return Splat.from_surfels(
        forearm.origin + points @ forearm.axes,
        all_normals @ forearm.axes,
        all_colours,
        _SURFEL_RADIUS_PER_SPACING * spacing,
        0.98,
    )


def _compute_strap_path(
    radii: np.ndarray,
    case_half_length: float,
    strap_height: float,
    case_height: float,
    spacing: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 2) evenly spaced points on the strap's convex path around `radii`, and a mask.

    The mask selects the points within `case_half_length` of the middle point, the case's centre.
    Points are (lateral, dorsal) in metres.
    """
    skin_points = radii[:, None] * np.column_stack([np.sin(ANGLES), np.cos(ANGLES)])
    centre_x, top_y = (
        (skin_points[:, 0].min() + skin_points[:, 0].max()) / 2,
        skin_points[:, 1].max() + case_height,
    )
    points = np.vstack(
        [
            skin_points * (1 + strap_height / radii[:, None]),
            [[centre_x - case_half_length, top_y], [centre_x + case_half_length, top_y]],
        ]
    )
    hull = points[ConvexHull(points).vertices[::-1]]
    path = resample_curve(np.vstack([hull, hull[0]]), spacing)
    path = np.roll(
        path, len(path) // 2 - np.linalg.norm(path - (centre_x, top_y), axis=1).argmin(), axis=0
    )
    return path, np.abs(np.arange(len(path)) - len(path) // 2) * spacing < case_half_length
