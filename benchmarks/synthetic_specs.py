"""Garment specs that are built from measurements, without a product photo."""

from collections.abc import Mapping

import numpy as np

from gsvton_core.garment.flat_pattern import Cut
from gsvton_core.garment.garment_types import GARMENT_TYPES, NECKLINE_TYPES, Prior
from gsvton_core.garment.layout import Layout
from gsvton_core.garment.neckline import Neckline
from gsvton_core.garment.pattern_fit import Placement
from gsvton_core.garment.pattern_image import PatternImage
from gsvton_core.garment.spec import GarmentSpec
from gsvton_core.segmentation.cutout import Cutout

_MAX_SCORE = 2.8  # standard deviations; the bound of the fit to a photo
_BARE_SHOULDERS = (False, False), (True, False), (False, True)
# No cloth lies near the hem of this photo, so the hem is level.
_BLANK_SOURCE = PatternImage(
    Cutout(np.zeros((1, 1, 3), np.float32), np.ones((1, 1), bool)),
    Placement(np.array(0j), np.array(1 + 0j), np.array(1j)),
)


def create_spec(cut: Cut, scores: Mapping[str, float] | None = None) -> GarmentSpec:
    """Return an untextured spec of `cut`.

    `scores` holds standard scores by measurement name, including "neck_depth". A measurement that
    is absent from it has the median of its prior.
    """
    scores, values = scores or {}, dict[str, float]()
    for name, prior in cut.measurement_priors.items():
        values[name] = values.get(prior.reference, 1) * _evaluate_prior(prior, scores.get(name, 0))
    values |= {name: float(prior.mean) for name, prior in cut.pose_priors.items()}
    neckline, has_bodice = None, cut.garment_type.has_bodice
    if has_bodice and all(cut.has_shoulders):
        neckline_type = NECKLINE_TYPES[cut.neckline]
        depth = _evaluate_prior(neckline_type.depth, scores.get("neck_depth", 0))
        neckline = Neckline(values["neck_width"] / 2, depth, neckline_type.exponents[0])
    return GarmentSpec(
        front=Layout(
            _BLANK_SOURCE, cut, values, values["length"], neckline, cut.neckline == "hood"
        ),
        back=None,
        neckline=cut.neckline if has_bodice else None,
        front_opening=None,
        fabric=None,
        pattern=None,
        presentation=None,
        width_factor=1.0,
        confidence=1.0,
    )


def sample_spec(generator: np.random.Generator) -> GarmentSpec:
    """Return a spec with a uniform type, sleeve and neckline, and measurements from the priors."""
    cut = Cut(str(generator.choice(list(GARMENT_TYPES))))
    if cut.garment_type.has_bodice:
        sleeve = str(generator.choice(cut.garment_type.sleeves))
        neckline = str(generator.choice(list(NECKLINE_TYPES)))
        bare_shoulders = _BARE_SHOULDERS[generator.integers(len(_BARE_SHOULDERS))]
        has_shoulders = bare_shoulders if neckline == "off-shoulder" else (True, True)
        cut = Cut(cut.type_name, sleeve, neckline, has_shoulders)
    names = [*cut.measurement_priors, "neck_depth"]
    scores = generator.normal(size=len(names)).clip(-_MAX_SCORE, _MAX_SCORE)
    return create_spec(cut, dict(zip(names, scores.tolist(), strict=True)))


def _evaluate_prior(prior: Prior, score: float) -> float:
    lower_log_deviation = prior.lower_log_deviation or prior.log_deviation
    log_deviation = lower_log_deviation if score < 0 else prior.log_deviation
    return prior.median * float(np.exp(log_deviation * score))
