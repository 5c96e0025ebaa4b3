"""The count of a garment's intersections, against the independent library ipctk."""

from dataclasses import replace

import ipctk
import numpy as np
from scipy.spatial import KDTree
from support.cloth_meshes import create_sheet, merge_sheets

from gsvton_core.drape.intersections import count_intersections, list_edges
from gsvton_core.scene.body import BONE_NAMES

CHEST_POSITION = np.array([0.0013, -1.3, -0.1])
MAX_CROSSING_DISTANCE = 0.04  # metres between the centres of an edge and a face that cross


def count_with_ipctk(cloth, vertices, faces):
    edges, triangles = list_edges(cloth.faces), vertices[faces]
    segments = cloth.vertices[edges]
    candidates = KDTree(triangles.mean(1)).query_ball_point(segments.mean(1), MAX_CROSSING_DISTANCE)
    return sum(
        ipctk.is_edge_intersecting_triangle(*segment, *triangles[face])
        for edge, segment, face_indices in zip(edges, segments, candidates, strict=True)
        for face in face_indices
        if vertices is not cloth.vertices or {*edge}.isdisjoint(faces[face])
    )


def test_counts_match_ipctk(mannequin_subject):
    body = mannequin_subject.body
    cloth = merge_sheets(
        create_sheet(CHEST_POSITION, lambda x, y: 0.02 * np.sin(40 * x + 9 * y), 0.16, 13),
        create_sheet(CHEST_POSITION + 0.003, lambda x, y: 0.02 * np.sin(50 * y + x), 0.15, 12),
    )
    expected = tuple(count_with_ipctk(cloth, mesh.vertices, mesh.faces) for mesh in (body, cloth))
    assert min(expected) > 50
    assert count_intersections(cloth, body) == expected
    trimmed = replace(cloth, edge_distances=-cloth.edge_distances)
    assert count_intersections(trimmed, body) == (0, 0)


def test_cloth_that_is_pinched_between_body_parts_is_counted(mannequin_subject):
    body = mannequin_subject.body
    sheet = create_sheet(np.array([0.15, -1.27, 0.01]), size=0.04, vertex_count=5)
    rotations = body.bone_rotations.copy()
    arm_bone = BONE_NAMES.index("LEFT_UPPER_ARM")
    rotations[arm_bone] = rotations[arm_bone] @ rotations[arm_bone]  # presses the arm to the ribs
    pressed_body = body.apply_pose(rotations, body.joints[0])
    expected = count_with_ipctk(sheet, pressed_body.vertices, body.faces)
    assert expected > 0
    assert count_intersections(sheet, pressed_body) == (expected, 0)
