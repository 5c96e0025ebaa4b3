"""Chooses a garment's cut from what was recognised, and from how well each pattern fits."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from .flat_pattern import Cut
from .garment_types import GARMENT_TYPES, NECKLINE_TYPES, SLEEVES
from .pattern_fit import PatternFit, fit_patterns
from .recognition import Recognition

# One type for each silhouette, among which a photo is decided without a recognition.
_BASIC_TYPES = "t-shirt", "tank", "dress", "jumpsuit", "trousers", "shorts", "skirt"
_BASIC_NECKLINES = {"crew": 0.55, "scoop": 0.15, "v": 0.15, "hood": 0.1, "off-shoulder": 0.05}
_DRAWING_DISTRUST = 0.7  # the fraction of a drawing's recognition that is replaced by the above
# The cost of a cut is these multiples of its attributes' negative log probabilities. The model
# tells types far more reliably than sleeve lengths, which the silhouette shows directly.
_TYPE_WEIGHT, _SLEEVE_WEIGHT, _SHOULDER_WEIGHT = 3.0, 2.0, 1.5
# Sleeves that hang against the body leave a sleeveless silhouette, so there the model counts more.
_SLEEVELESS_WEIGHT = 4.0
# How common a sleeve or a neckline is, relative to the commonest. Zero-shot scores ignore this.
_BASE_RATES = {"three-quarter": 0.15, "scoop": 0.3, "square": 0.2, "high": 0.35, "collar": 0.6}
_MAX_COST_RANGE = 8.0  # a cut that starts this far behind the best is not fitted
_MAX_CUT_COUNT = 6  # with a reliable recognition; bounds the time
_MIN_PROBABILITY = 0.01
_MIN_RARE_PROBABILITY = 0.12  # of the neckline, for an unusual combination with the sleeves
_MIN_HOOD_PROBABILITY = 0.5
_MIN_BARE_PROBABILITY = 0.8  # the model also gives it to wide necklines and to bodysuits
_SHOULDER_FRACTIONS = {(False, False): 0.6, (True, False): 0.2, (False, True): 0.2}  # if bare
_ROUND_WIDTH_FACTOR = 0.82  # width on a body or a ghost mannequin, over the flat width
_POSTERIOR_TEMPERATURE = 2.0  # costs are overconfident, since no pattern is exact
# `PatternFit.outline_error` of a typical photo, and of a shape that is not this garment.
_OUTLINE_ERROR_RANGE = 0.025, 0.06


@dataclass(frozen=True, eq=False)
class CutSelection:
    fit: PatternFit
    width_factor: float  # the photo's widths over flat widths
    neckline_probabilities: dict[str, float]
    confidence: float  # 0 to 1, that the category and the sleeves are right and the pattern fits


def select_cut(
    mask: np.ndarray,
    recognition: Recognition | None,
    type_names: Collection[str],
    sleeves: Collection[str] = SLEEVES,
    may_be_bare: bool = True,
) -> CutSelection:
    """Return the best fit to `mask` among the types in `type_names` with one of `sleeves`.

    Without `may_be_bare`, both shoulders are covered.
    """
    distrust = 1.0
    presentation: Mapping[str, float] = {}
    if recognition:
        presentation = recognition.probabilities["presentation"]
        distrust = _DRAWING_DISTRUST * (recognition.get_best("presentation") == "drawing")

    def get_probabilities(attribute: str, defaults: Mapping[str, float]) -> dict[str, float]:
        recognised = recognition.probabilities[attribute] if recognition else {}
        return {
            name: (1 - distrust) * recognised.get(name, 0) * _BASE_RATES.get(name, 1)
            + distrust * default
            for name, default in defaults.items()
        }

    types = get_probabilities(
        "type", {name: (name in _BASIC_TYPES) / len(_BASIC_TYPES) for name in type_names}
    )
    necklines = get_probabilities("neckline", dict.fromkeys(NECKLINE_TYPES, 0.0) | _BASIC_NECKLINES)
    sleeve_probabilities = get_probabilities("sleeve", dict.fromkeys(sleeves, 1 / len(SLEEVES)))
    costs = _compute_cut_costs(types, sleeve_probabilities, necklines, distrust > 0)
    costs = {cut: cost for cut, cost in costs.items() if may_be_bare or all(cut.has_shoulders)}
    # A type that cannot have one of `sleeves` is a last resort.
    costs = {cut: cost for cut, cost in costs.items() if cut.sleeve in sleeves} or costs
    cuts = sorted(costs, key=costs.__getitem__)[: None if distrust else _MAX_CUT_COUNT]
    cut_costs = {cut: costs[cut] for cut in cuts if costs[cut] < costs[cuts[0]] + _MAX_COST_RANGE}
    is_round = presentation.get("worn", 0) + presentation.get("ghost mannequin", 0) / 2
    width_factor = _ROUND_WIDTH_FACTOR**is_round
    fits = fit_patterns(mask, cut_costs, width_factor)
    return CutSelection(fits[0], width_factor, necklines, _compute_confidence(fits))


def _compute_cut_costs(
    types: Mapping[str, float],
    sleeves: Mapping[str, float],
    necklines: Mapping[str, float],
    is_uncertain: bool,
) -> dict[Cut, float]:
    """Return the cost of each plausible cut, given the probabilities of its attributes."""

    def compute_cost(probability: float) -> float:
        return -float(np.log(max(probability, _MIN_PROBABILITY)))

    bare = necklines["off-shoulder"]
    covered = {name: p for name, p in necklines.items() if name != "off-shoulder"}
    if covered["hood"] < _MIN_HOOD_PROBABILITY:
        covered["hood"] = 0
    tops = {(max(covered, key=covered.__getitem__), (True, True)): 1 - bare}
    # A pattern without shoulders is flexible enough to fit many garments that have them.
    if is_uncertain or bare > _MIN_BARE_PROBABILITY:
        tops |= {("off-shoulder", sides): bare * p for sides, p in _SHOULDER_FRACTIONS.items()}
    if is_uncertain:
        tops.setdefault(("hood", (True, True)), necklines["hood"])
    costs = {}
    for name in _merge_similar_types(types):
        garment_type = GARMENT_TYPES[name]
        type_cost = _TYPE_WEIGHT * compute_cost(
            sum(types[n] for n in _get_similar_types(name, types))
        )
        if not garment_type.has_bodice:
            # It pays as much as a bodice typically does for its sleeves.
            costs[Cut(name)] = type_cost + _SLEEVE_WEIGHT * compute_cost(max(sleeves.values()))
        for sleeve, ((neckline, has_shoulders), probability) in product(
            garment_type.sleeves, tops.items()
        ):
            is_bare = not any(has_shoulders)
            is_rare = (neckline == "hood" and sleeve != "long") or (
                neckline == "off-shoulder" and (sleeve != "none" or name != "tank")
            )
            # A strappy top has sleeves only below bare shoulders, and a one-shoulder top has none.
            is_impossible = (
                sleeve != "none" and not is_bare and (name == "tank" or not all(has_shoulders))
            )
            if is_impossible or (is_rare and probability < _MIN_RARE_PROBABILITY):
                continue
            # The model calls any garment with bare shoulders sleeveless.
            sleeve_probability = max(sleeves.get(sleeve, 0), is_bare / len(SLEEVES))
            is_vest = sleeve == "none" and all(has_shoulders) and not is_uncertain
            sleeve_weight = _SLEEVELESS_WEIGHT if is_vest else _SLEEVE_WEIGHT
            costs[Cut(name, sleeve, neckline, has_shoulders)] = (
                type_cost
                + sleeve_weight * compute_cost(sleeve_probability)
                + _SHOULDER_WEIGHT * compute_cost(probability)
            )
    return costs


def _get_similar_types(name: str, types: Collection[str]) -> list[str]:
    """Return those of `types` whose silhouettes cannot be told from that of type `name`."""
    silhouette = GARMENT_TYPES[name].silhouette
    return [other for other in types if GARMENT_TYPES[other].silhouette == silhouette]


def _merge_similar_types(types: Mapping[str, float]) -> list[str]:
    """Return the most probable type of each silhouette, without the improbable silhouettes."""
    names = {max(_get_similar_types(name, types), key=types.__getitem__) for name in types}
    min_probability = _MIN_PROBABILITY * max(types.values())
    return [name for name in types if name in names and types[name] >= min_probability]


def _compute_confidence(fits: list[PatternFit]) -> float:
    """Return the posterior of the first fit's category and sleeves, reduced if it fits badly."""
    costs: dict[tuple[str, str], float] = {}
    for fit in fits:
        costs.setdefault((fit.cut.garment_type.category, fit.cut.sleeve), fit.cost)
    posterior = softmax(-np.array(list(costs.values())) / _POSTERIOR_TEMPERATURE)[0]
    return float(posterior * np.interp(fits[0].outline_error, _OUTLINE_ERROR_RANGE, (1, 0)))
