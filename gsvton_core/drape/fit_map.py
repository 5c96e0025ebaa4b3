"""The strain of simulated cloth and its distance from the body, at each vertex."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..body.fit_checks import compute_signed_distances
from ..body.measurement import CENTIMETRES_PER_METRE
from ..cloth.mesh import ClothMesh
from ..scene.body import ARM_REGIONS, Body
from .draped_garment import DrapedGarment
from .worn_cloth import WornCloth

_CONTACT_DISTANCE_CM = 1.0  # includes the clearance at which the solver holds cloth off the skin
_HIGH_QUANTILE = 0.95  # of the area; the maximum would be a single pinched triangle


@dataclass(frozen=True, eq=False)
class FitMap:
    """The solver's result, before hems are tucked and gathers are added for display."""

    cloth: WornCloth
    body: Body
    strains_percent: np.ndarray  # (V,)
    distances_cm: np.ndarray  # (V,)
    vertex_areas: np.ndarray  # (V,) m^2 at rest; 0 where the cloth is trimmed away

    def to_report(self) -> dict[str, float]:
        """Return statistics over the cloth's area, as JSON values."""
        report: dict[str, float] = {}
        for name, values in (
            ("strain_percent", self.strains_percent),
            ("distance_cm", self.distances_cm),
        ):
            median, high = np.quantile(
                values, [0.5, _HIGH_QUANTILE], weights=self.vertex_areas, method="inverted_cdf"
            ).tolist()
            report |= {f"median_{name}": round(median, 2), f"p95_{name}": round(high, 2)}
        is_touching = self.distances_cm < _CONTACT_DISTANCE_CM
        contact_fraction = float(np.average(is_touching, weights=self.vertex_areas))
        return report | {"contact_fraction": round(contact_fraction, 3)}


def measure_fit(draped: DrapedGarment) -> FitMap:
    """Return the fit map of `draped`."""
    simulated = draped.simulated
    cloth = replace(draped.cloth, vertices=simulated.state.positions)
    strains, areas = measure_strains(simulated.rest_shape, cloth.vertices)
    distances = measure_body_distances(cloth, simulated.body)
    return FitMap(
        cloth,
        simulated.body,
        100 * strains,
        CENTIMETRES_PER_METRE * distances,
        areas * (cloth.edge_distances >= 0),
    )


def measure_strains(rest_shape: ClothMesh, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strain (V,) at `positions` (V, 3), and each vertex's rest area (V,) in m^2.

    The strain is the relative elongation of the warp or the weft, whichever is greater, and 0 if
    both are slack. Shear is excluded, since fabric shears with almost no force.
    """
    mesh = rest_shape.remove_degenerate_faces()
    rest, corners = mesh.rest_corners, positions[mesh.faces]
    gradients = np.linalg.solve(rest[:, 1:] - rest[:, :1], corners[:, 1:] - corners[:, :1])
    face_indices = np.arange(mesh.faces.size) // 3
    weights = sparse.csr_array(
        (np.abs(mesh.compute_signed_areas())[face_indices] / 3, (mesh.faces.ravel(), face_indices)),
        (len(positions), len(mesh.faces)),
    )
    areas = weights.sum(1)
    # Averaging precedes the maximum, so that the noise of single triangles cancels.
    elongations = weights @ (np.linalg.norm(gradients, axis=2) - 1)
    return elongations.max(1).clip(0) / np.where(areas > 0, areas, 1), areas


def measure_body_distances(cloth: WornCloth, body: Body) -> np.ndarray:
    """Return the metres (V,) from each vertex of `cloth` to `body`, or 0 if it is inside.

    Sleeves are measured to the arms and other cloth to the rest, so that a hand beside a loose hem
    does not count as contact.
    """
    is_arm = np.isin(body.regions, ARM_REGIONS)
    distances = np.zeros(len(cloth.vertices))
    for part_mask in is_arm, ~is_arm:
        if (vertex_mask := part_mask[cloth.body_indices]).any():
            part = replace(body, faces=body.faces[part_mask[body.faces].any(1)])
            distances[vertex_mask] = compute_signed_distances(part, cloth.vertices[vertex_mask])
    return distances.clip(0)
