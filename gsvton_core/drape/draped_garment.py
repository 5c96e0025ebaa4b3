"""A simulated garment with its textures, trimmed edges, collar or hood, and ties."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..body.measurement import CENTIMETRES_PER_METRE
from ..garment.ties import Tie
from ..pattern.sewing_pattern import PieceId, PieceKind, Side
from ..scene.body import ARM_REGIONS, Body, compute_vertex_normals
from .cloth_gaussians import DrapedPiece
from .cloth_texture import PieceTexture, create_neckwear_sampler
from .hanging_ties import create_tie_sampler, hang_tie
from .neckwear import NECKWEAR_SHAPES, build_neckwear
from .piece_fields import PieceFields
from .simulation import SimulatedGarment
from .tension import measure_tensions
from .worn_cloth import WornCloth

_ARMHOLE_BAND = 1.0  # cm; the binding of a free edge that has no hem of its own
_TIE_CLEARANCE = 0.012  # metres from the body below the hem, so that trousers fit under a tie
_MAX_LOGO_DISTANCE = 0.012  # metres from the logo's centre to a vertex; about one edge


@dataclass(frozen=True, eq=False)
class DrapedGarment:
    simulated: SimulatedGarment
    positions: np.ndarray  # (V, 3)
    textures: Mapping[PieceId, PieceTexture]
    pieces: Mapping[PieceId, DrapedPiece]
    trims: Sequence[DrapedPiece]  # a collar or a hood, and ties; they are not simulated

    def iterate_pieces(self) -> Iterator[tuple[PieceKind | None, DrapedPiece]]:
        """Yield each piece with its kind, which is None for a trim."""
        yield from ((key.kind, piece) for key, piece in self.pieces.items())
        yield from ((None, trim) for trim in self.trims)

    @cached_property
    def cloth(self) -> WornCloth:
        """The simulated surface."""
        mesh, state = self.simulated.mesh, self.simulated.state
        distances = {key: piece.edge_distances for key, piece in self.pieces.items()}
        edge_distances = mesh.merge_values(distances) / CENTIMETRES_PER_METRE
        return WornCloth(self.positions, mesh.faces, edge_distances, state.anchors)

    @property
    def cloth_with_trims(self) -> WornCloth:
        cloth = self.cloth
        for trim in self.trims:
            nearest_indices = KDTree(cloth.vertices).query(trim.vertices)[1]
            cloth = WornCloth(
                np.vstack([cloth.vertices, trim.vertices]),
                np.vstack([cloth.faces, len(cloth.vertices) + trim.flat.faces]),
                np.append(
                    cloth.edge_distances, trim.edge_distances.clip(0) / CENTIMETRES_PER_METRE
                ),
                np.append(cloth.body_indices, cloth.body_indices[nearest_indices]),
            )
        return cloth

    @property
    def has_logo_on_cloth(self) -> bool:
        """Whether the centre of the style's logo is on the front."""
        points = [
            self.textures[key].map_to_garment(piece.flat.points[piece.edge_distances > 0])
            for key, piece in self.pieces.items()
            if self.textures[key].is_front
        ]
        centre = complex(*self.simulated.sizing.style.logo_place)
        return bool((np.abs(np.concatenate(points) - centre) < _MAX_LOGO_DISTANCE).any())


def texture_garment(simulated: SimulatedGarment, positions: np.ndarray) -> DrapedGarment:
    """Return `simulated` with the textures of its spec, and its vertices at `positions` (V, 3)."""
    mesh, sizing = simulated.mesh, simulated.sizing
    normals = compute_vertex_normals(positions, mesh.faces)
    tensions, textures, pieces = measure_tensions(simulated), {}, {}
    for key, flat in mesh.pieces.items():
        piece, indices = mesh.pattern.pieces[key], mesh.vertex_indices[key]
        texture = textures[key] = PieceTexture(key, piece, sizing)
        bands = {
            name: piece.band_widths.get(name, _ARMHOLE_BAND) for name in mesh.get_free_edges(key)
        }
        fields = PieceFields.tabulate(flat, bands, piece.folds, texture, tensions[key])
        pieces[key] = DrapedPiece(
            flat,
            fields,
            positions[indices],
            normals[indices],
            texture.sample_colours,
            texture.is_front,
        )
    trims = []
    if shape := NECKWEAR_SHAPES.get(sizing.spec.neckline or ""):
        bodice = {side: pieces[PieceId(PieceKind.BODICE, side)] for side in Side}
        front = textures[PieceId(PieceKind.BODICE, Side.FRONT)]
        sampler = create_neckwear_sampler(front)
        trims.append(build_neckwear(shape, bodice, simulated.body, sampler, front.opening))
    for tie in sizing.spec.ties:
        key = PieceId(PieceKind.BODICE, Side.FRONT)
        trims.append(_attach_tie(tie, pieces[key], textures[key], simulated.body))
    return DrapedGarment(simulated, positions, textures, pieces, trims)


def _attach_tie(tie: Tie, front: DrapedPiece, texture: PieceTexture, body: Body) -> DrapedPiece:
    """Return `tie`, hanging from the point of the bodice's `front` that shows its root."""
    index = np.abs(texture.piece.map_to_photo(front.flat.points) - tie.root).argmin()
    surface = body.vertices + _TIE_CLEARANCE * compute_vertex_normals(body.vertices, body.faces)
    is_below = (surface[:, 1] > front.vertices[:, 1].max()) & ~np.isin(body.regions, ARM_REGIONS)
    scale = texture.sizing.scale
    return hang_tie(
        tie,
        scale,
        front.vertices[index],
        front.normals[index],
        np.vstack([front.vertices, surface[is_below]]),
        create_tie_sampler(tie, scale),
    )
