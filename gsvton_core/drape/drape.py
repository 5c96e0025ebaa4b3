"""Replaces a subject's garment with a product that is sewn to measure and simulated."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from ..body.measurement import CENTIMETRES_PER_METRE
from ..errors import TryOnError
from ..garment.garment import Garment
from ..garment.settings import SHADING, WEAR
from ..garment.style import Style
from ..pattern.sewing_pattern import PieceKind
from ..runtime import Runtime
from ..scene.body import BONE_NAMES, Body
from ..scene.splat import Splat
from ..scene.subject import CATEGORY_LABELS, Label, Subject
from .cloth_gaussians import build_piece_gaussians
from .draped_garment import DrapedGarment, texture_garment
from .dressing_body import DressingBody
from .flare import spread_flare
from .gathering import inflate_gathers
from .illumination import Illumination, build_illumination
from .lighting import estimate_lighting
from .person.layering import place_under_top, tuck_hem
from .person.redressing import redress_person
from .person.wearer import Wearer, measure_wearer
from .simulation import SimulatedGarment, simulate_garment

_LABEL_NAMES = {Label.UPPER: "top", Label.LOWER: "bottom"}
_WEAR_CATEGORIES = {"tucked": ("upper", "lower"), "over": ("upper",), "open": ("upper",)}
_MAX_TANGLE_RATIO = 10  # a smaller excess is a local pinch, which the cloth over it hides


class _DressingBodies(dict[tuple[Label, ...], DressingBody]):
    """Those of one subject, by the labels that the new garment replaces."""


@dataclass(frozen=True, eq=False)
class Drape:
    """The changes to a subject's Gaussians, and the cloth that they show."""

    removed_mask: np.ndarray  # (N,) bool
    added: Splat
    added_labels: np.ndarray  # uint8
    draped: DrapedGarment

    @property
    def simulated(self) -> SimulatedGarment:
        return self.draped.simulated

    def apply_to(self, subject: Subject) -> Subject:
        """Return `subject`, for which this drape was computed, wearing the garment."""
        return subject.replace_gaussians(self.removed_mask, self.added, self.added_labels)


def drape_garment(
    subject: Subject,
    garment: Garment,
    runtime: Runtime,
    shading: float = SHADING.default,
    style: Style | None = None,
) -> Subject:
    """Return `subject` wearing `garment`. `shading` is the exponent of the lighting; 0 is flat."""
    return compute_drape(subject, garment, runtime, shading, style).apply_to(subject)


def compute_drape(
    subject: Subject,
    garment: Garment,
    runtime: Runtime,
    shading: float = SHADING.default,
    style: Style | None = None,
) -> Drape:
    """Return the drape of `garment` on `subject`, whose surface and light are measured only once.

    Raises `TryOnError` if no Gaussian has the label that `garment` replaces, or if the cloth
    remains tangled.
    """
    style, labels = style or Style(), CATEGORY_LABELS[garment.category]
    if style.wear != WEAR.default and garment.category not in _WEAR_CATEGORIES[style.wear]:
        runtime.notify(
            f"The wear setting '{style.wear}' does not apply to {garment.category_phrase}."
        )
        style = replace(style, wear=WEAR.default)
    replaced_labels = () if style.is_layered else labels
    if replaced_labels and not (subject.labels == labels[0]).any():
        raise TryOnError(
            f"This subject has no {_LABEL_NAMES[labels[0]]} to replace. "
            "Prepare it with masks of one."
        )
    wearer = subject.get_or_compute(Wearer, lambda: measure_wearer(subject, runtime))
    wearer = replace(wearer, is_top_tucked=style.wear == "tucked")
    lighting = estimate_lighting(subject)
    style = replace(style, main_colour=garment.front.main_colour)
    dressing_body = _get_dressing_body(subject, wearer, replaced_labels)
    waistband_rise = CENTIMETRES_PER_METRE * wearer.waistband_rise
    with ThreadPoolExecutor(1) as pool:  # the solver's substeps occupy one core
        textures = pool.submit(garment.spec.build_textures)
        simulated = simulate_garment(garment.spec, style, dressing_body, runtime, waistband_rise)
        textures.result()
    _check_simulation(simulated, runtime)
    state = simulated.state
    positions = spread_flare(simulated, inflate_gathers(simulated.mesh, state.positions))
    positions = place_under_top(wearer, positions, state.anchors, replaced_labels)
    if simulated.sizing.tuck_level is not None:
        positions = tuck_hem(wearer, positions, state.anchors, simulated.mesh.measure_hem_heights())
    draped = texture_garment(simulated, positions)
    if style.logo is not None and not draped.has_logo_on_cloth:
        runtime.notify("The logo's position is off the garment. Move it onto the front.")
    illumination = build_illumination(lighting, dressing_body.body, draped.cloth_with_trims)
    with ThreadPoolExecutor(1) as pool:
        cloth_future = pool.submit(_build_cloth, draped, illumination, shading, labels)
        removed_mask, infill, infill_labels = redress_person(
            subject, wearer, draped.cloth, replaced_labels, illumination.compute_light
        )
        cloth, cloth_labels = cloth_future.result()
    is_captured = _find_captured_points(cloth.positions.numpy(), draped, wearer)
    return Drape(
        removed_mask,
        infill.concatenate(cloth.select(is_captured)),
        np.append(infill_labels, cloth_labels[is_captured]),
        draped,
    )


def _get_dressing_body(
    subject: Subject, wearer: Wearer, replaced_labels: tuple[Label, ...]
) -> DressingBody:
    bodies = subject.get_or_compute(_DressingBodies, _DressingBodies)
    if replaced_labels not in bodies:
        assert subject.body  # `measure_wearer` requires it
        clearances = wearer.compute_clearances(replaced_labels)
        bodies[replaced_labels] = DressingBody(subject.body, clearances)
    return bodies[replaced_labels]


def _check_simulation(simulated: SimulatedGarment, runtime: Runtime) -> None:
    """Raise `TryOnError` if the cloth is tangled, and notify of a smaller fault."""
    crossings = (
        f"It passes through the body at {simulated.body_intersections} points and through "
        f"itself at {simulated.self_intersections}."
    )
    if simulated.tangle_ratio > _MAX_TANGLE_RATIO:
        raise TryOnError(
            f"The garment tangled in two simulations. {crossings} Check the body in the subject's "
            "preview, or try a looser fit or another fabric."
        )
    if simulated.tangle_ratio > 1:
        runtime.notify(f"Check the garment where the limbs meet the trunk. {crossings}")
    elif not simulated.state.is_at_rest:
        runtime.notify("The cloth was still moving at the end of two simulations. Check its folds.")


def _build_cloth(
    draped: DrapedGarment, illumination: Illumination, shading: float, labels: tuple[Label, ...]
) -> tuple[Splat, np.ndarray]:
    """Return the garment's Gaussians and their uint8 labels.

    A dress is split at the waist, so that either half can be replaced.
    """
    build_gaussians = partial(
        build_piece_gaussians,
        thickness=draped.simulated.fabric.thickness,
        compute_light=lambda points, normals: (
            illumination.compute_light(points, normals) ** shading
        ),
    )
    splats, is_lower = [], []
    for kind, piece in draped.iterate_pieces():
        splats.append(build_gaussians(piece))
        is_below = _find_below_waist(splats[-1].positions.numpy(), draped.simulated.body)
        is_lower.append(is_below & (kind is PieceKind.BODICE) | (kind is PieceKind.LEG))
    cloth_labels = np.where(np.concatenate(is_lower), labels[-1], labels[0])
    return Splat.concatenate(*splats), cloth_labels.astype(np.uint8)


def _find_below_waist(points: np.ndarray, body: Body) -> np.ndarray:
    waist, chest = (body.joints[BONE_NAMES.index(name)] for name in ("WAIST", "CHEST"))
    return (points - waist) @ (waist - chest) > 0


def _find_captured_points(points: np.ndarray, draped: DrapedGarment, wearer: Wearer) -> np.ndarray:
    """Return which of the cloth's `points` (P, 3) are over parts of the person that exist."""
    is_captured = wearer.is_captured[draped.cloth.body_indices]
    is_missing = ~is_captured & (draped.cloth.vertices[:, 1] < wearer.crop_y)
    is_kept = points[:, 1] < wearer.crop_y
    if is_missing.any():
        is_kept &= ~is_missing[KDTree(draped.cloth.vertices).query(points)[1]]
    return is_kept
