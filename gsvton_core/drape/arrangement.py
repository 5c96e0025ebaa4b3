"""Wraps the pieces of a sewn pattern round the dress form, as the start of a simulation."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..body.measurement import CENTIMETRES_PER_METRE
from ..pattern.bodice import remove_yoke_allowance
from ..pattern.dress_form import DressForm, Sections
from ..pattern.sewing_pattern import Piece, PieceId, PieceKind, compute_smoothstep
from ..pattern.triangulation import SewnMesh
from ..scene.body import ARM_REGIONS, LEG_REGIONS, BodyRegion, compute_vertex_normals
from ..scene.similarity import normalize_vectors

# Lengths are in centimetres.
_YOKE_BLEND = 7.0  # above the armpit, where cloth that lies on the chest starts to wrap round it
_YOKE_NEIGHBOUR_COUNT = 4
_ELBOW_BLEND = 6.0  # to each side of the elbow, over which a sleeve turns
_CROTCH_BLEND = 8.0  # above the crotch, over which the hips divide into legs
_MIN_LEG_X = 0.3  # keeps each trouser leg on its own side
_MAX_RADIUS_RATIO = 1.35  # over the body's; wider cloth starts in flutes
_FLUTE_COUNT = 7  # on each of the front and the back
_STITCH_WEIGHT = 0.05  # of a point's position against an edge's; spreads a gap over about 5 edges


def arrange_cloth(mesh: SewnMesh, form: DressForm) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices (V, 3) in metres, and the body vertex (V,) that each one covers."""
    wrap_functions = {
        PieceKind.BODICE: _wrap_bodice,
        PieceKind.SLEEVE: _wrap_sleeve,
        PieceKind.SKIRT: _wrap_skirt,
        PieceKind.LEG: _wrap_leg,
    }
    wrapped = {
        key: wrap_functions[key.kind](flat.points, key, mesh.pattern.pieces[key], form)
        for key, flat in mesh.pieces.items()
    }
    vertices = _close_seams(mesh, wrapped)
    anchors = np.zeros(mesh.vertex_count, np.int64)
    for key, indices in mesh.vertex_indices.items():
        candidates = np.flatnonzero(_find_covered_vertices(key, form))
        anchors[indices] = candidates[KDTree(form.surface[candidates]).query(vertices[indices])[1]]
    return vertices / CENTIMETRES_PER_METRE, anchors


def _find_covered_vertices(piece_id: PieceId, form: DressForm) -> np.ndarray:
    """Return a (V,) bool mask of the body vertices that the piece may lie on."""
    regions, (x, y, _) = form.body.regions, form.body.vertices.T
    is_shoulder = CENTIMETRES_PER_METRE * y < form.arm_joints[0, 1]
    if piece_id.kind is PieceKind.SLEEVE:
        is_covered = np.isin(regions, ARM_REGIONS[:2]) | (regions == BodyRegion.TORSO) & is_shoulder
    else:
        is_covered = np.isin(regions, (BodyRegion.NECK, BodyRegion.TORSO, *LEG_REGIONS[:2]))
        is_covered |= (regions == BodyRegion.UPPER_ARM) & is_shoulder
    return is_covered & (piece_id.limb_sign * x >= 0)


def _wrap_sections(
    sections: Sections, levels: np.ndarray, angles: np.ndarray, girths: np.ndarray
) -> np.ndarray:
    """Return points (N, 3) on ellipses of `girths`. `angles` turn from the front towards +x."""
    centres, half_sizes = (
        np.interp(levels, sections.levels, values)
        for values in (sections.centres, sections.half_sizes)
    )
    ratios = (girths / sections.get_girths(levels)).clip(1)
    radius_ratios = ratios.clip(max=_MAX_RADIUS_RATIO)
    # A sine wave of this amplitude takes up about the excess girth.
    amplitudes = np.sqrt(ratios / radius_ratios - 1) / _FLUTE_COUNT
    radius_ratios = radius_ratios * (1 + amplitudes * np.cos(2 * _FLUTE_COUNT * angles))
    x = centres.real + radius_ratios * half_sizes.real * np.sin(angles)
    z = centres.imag - radius_ratios * half_sizes.imag * np.cos(angles)
    return np.column_stack([x, levels, z])


def _wrap_trunk(
    points: np.ndarray, levels: np.ndarray, piece_id: PieceId, piece: Piece, form: DressForm
) -> np.ndarray:
    half_widths = piece.profile.compute_edges(points.imag)[1]
    angles = np.pi / 2 * points.real / half_widths - np.pi * piece_id.side
    return _wrap_sections(form.trunk, levels, angles, 4 * half_widths)


def _wrap_skirt(points: np.ndarray, piece_id: PieceId, piece: Piece, form: DressForm) -> np.ndarray:
    return _wrap_trunk(points, piece.origin + points.imag, piece_id, piece, form)


def _wrap_bodice(
    points: np.ndarray, piece_id: PieceId, piece: Piece, form: DressForm
) -> np.ndarray:
    """Return the bodice round the trunk, with its yoke projected onto the chest or the back."""
    levels = piece.origin + remove_yoke_allowance(points.imag)
    wrapped = _wrap_trunk(points, levels, piece_id, piece, form)
    normals = compute_vertex_normals(form.body.vertices, form.body.faces)
    is_facing = piece_id.side.sign * normals[:, 2] < 0
    is_facing &= np.isin(
        form.body.regions, (BodyRegion.NECK, BodyRegion.TORSO, BodyRegion.UPPER_ARM)
    )
    surface = form.surface[is_facing]
    armpit_y = piece.profile.levels[0]
    is_yoke = points.imag < armpit_y
    xy = np.column_stack([piece_id.side.sign * points.real, levels])[is_yoke]
    z = surface[KDTree(surface[:, :2]).query(xy, _YOKE_NEIGHBOUR_COUNT)[1], 2].mean(1)
    weights = compute_smoothstep(points.imag[is_yoke], armpit_y, armpit_y - _YOKE_BLEND)
    wrapped[is_yoke] += weights[:, None] * (np.column_stack([xy, z]) - wrapped[is_yoke])
    return wrapped


def _wrap_sleeve(
    points: np.ndarray, piece_id: PieceId, piece: Piece, form: DressForm
) -> np.ndarray:
    """Return the half sleeve on a tube round the bones of the arm."""
    shoulder, elbow, wrist = form.arm_joints
    upper_axis, lower_axis = normalize_vectors(np.array([elbow - shoulder, wrist - elbow]))
    past_elbow = (piece.origin + points.imag - np.linalg.norm(elbow - shoulder))[:, None]
    centres = elbow + past_elbow * np.where(past_elbow < 0, upper_axis, lower_axis)
    weights = compute_smoothstep(past_elbow, -_ELBOW_BLEND, _ELBOW_BLEND)
    axes = normalize_vectors(upper_axis + weights * (lower_axis - upper_axis))
    outward = np.cross(upper_axis, (0, 0, 1))
    outward = normalize_vectors(outward - (axes @ outward)[:, None] * axes)
    forward = piece_id.side.sign * np.cross(axes, outward)
    angles = np.pi * piece.profile.compute_fractions(points)[:, None]
    radii = np.abs(piece.profile.compute_edges(points.imag)[1])[:, None] / np.pi
    wrapped = centres + radii * (np.cos(angles) * outward + np.sin(angles) * forward)
    return wrapped * (piece_id.limb_sign, 1, 1)


def _wrap_leg(points: np.ndarray, piece_id: PieceId, piece: Piece, form: DressForm) -> np.ndarray:
    """Return the piece round a quarter of the hips, and then round half of a leg."""
    levels, fractions = piece.origin + points.imag, piece.profile.compute_fractions(points)
    widths = np.abs(np.subtract(*piece.profile.compute_edges(points.imag)))

    def face_side(angles: np.ndarray) -> np.ndarray:
        return np.pi * piece_id.side + piece_id.side.sign * angles

    hips = _wrap_sections(form.trunk, levels, face_side(np.pi / 2 * fractions), 4 * widths)
    leg = _wrap_sections(form.leg, levels, face_side(np.pi * (fractions - 0.5)), 2 * widths)
    weights = compute_smoothstep(levels, form.crotch_level - _CROTCH_BLEND, form.crotch_level + 1)
    wrapped = hips + weights[:, None] * (leg - hips)
    wrapped[:, 0] = piece_id.limb_sign * np.maximum(wrapped[:, 0], _MIN_LEG_X * weights)
    return wrapped


def _close_seams(mesh: SewnMesh, wrapped: dict[PieceId, np.ndarray]) -> np.ndarray:
    """Return the vertices (V, 3) whose edges best keep the directions and lengths in `wrapped`."""
    edge_vectors = np.vstack(
        [
            (wrapped[key][flat.faces] - wrapped[key][np.roll(flat.faces, 1, 1)]).reshape(-1, 3)
            for key, flat in mesh.pieces.items()
        ]
    )
    identity = sparse.eye_array(mesh.vertex_count, format="csr")
    differences = identity[mesh.faces.ravel()] - identity[np.roll(mesh.faces, 1, 1).ravel()]
    system = differences.T @ differences + _STITCH_WEIGHT * identity
    targets = differences.T @ edge_vectors + _STITCH_WEIGHT * mesh.merge_values(wrapped)
    return sparse.linalg.spsolve(system.tocsc(), targets, "MMD_AT_PLUS_A")
