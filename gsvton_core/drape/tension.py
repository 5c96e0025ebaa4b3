"""The direction in which simulated cloth is pulled. Fine folds form along it."""

import numpy as np
from scipy import sparse

from ..pattern.sewing_pattern import PieceId, compute_smoothstep
from ..scene.body import compute_vertex_normals
from .simulation import SimulatedGarment

_SATURATION_STRAIN = 0.008  # difference of the principal strains at which folds are fully formed
_FREE_GAPS = 0.006, 0.022  # metres from the body: cloth that lies on it, and cloth that hangs free
_SUPPORTED_STRENGTH = 0.2  # of the folds of cloth that lies on the body


def measure_tensions(simulated: SimulatedGarment) -> dict[PieceId, np.ndarray]:
    """Return a complex value for each point of each piece.

    Its argument is twice the angle of the greatest stretch from the piece's x axis, and its modulus
    is the strength of the folds, from 0 to 1.
    """
    mesh, state, body = simulated.mesh, simulated.state, simulated.body
    rest, corners = simulated.rest_shape.rest_corners, state.positions[mesh.faces]
    gradients = np.linalg.solve(rest[:, 1:] - rest[:, :1], corners[:, 1:] - corners[:, :1])
    along_x, along_y = gradients.swapaxes(0, 1)
    strains = np.vecdot(along_x - 1j * along_y, along_x + 1j * along_y) / 2
    normals = compute_vertex_normals(body.vertices, body.faces)[state.anchors]
    gaps = np.vecdot(state.positions - body.vertices[state.anchors], normals)
    strengths = np.maximum(compute_smoothstep(gaps, *_FREE_GAPS), _SUPPORTED_STRENGTH)
    face_counts = [len(flat.faces) for flat in mesh.pieces.values()]
    tensions = {}
    for (key, flat), values in zip(
        mesh.pieces.items(), np.split(strains, np.cumsum(face_counts)[:-1]), strict=True
    ):
        face_indices = np.arange(flat.faces.size) // 3
        incidence = sparse.csr_array((np.ones(flat.faces.size), (flat.faces.ravel(), face_indices)))
        means = incidence @ values / incidence.sum(1).clip(1)
        means /= np.hypot(np.abs(means), _SATURATION_STRAIN / 2)
        tensions[key] = means * strengths[mesh.vertex_indices[key]]
    return tensions
