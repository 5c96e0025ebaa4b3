"""The distribution of body shapes that the fit expects, as weights of MakeHuman's morph targets."""

from dataclasses import dataclass
from itertools import product

import numpy as np

SEXES = "male", "female"
_SAMPLE_COUNT = 4000  # phenotypes; gives the covariance to about 2%
_ANCESTRIES = "african", "asian", "caucasian"
_AGE_ANCHORS = {"child": 1 / 3, "young": 2 / 3, "old": 1.0}
_LEVELS = "min", "average", "max"

# In Anny's units. Ages run from about 13 years to old age, and weights go beyond Anny's maximum of
# 1, which is only mildly obese.
_AGE_RANGE = 0.55, 0.95
_WEIGHT_RANGE = 0.0, 1.4
_HEIGHT_MEAN, _HEIGHT_DEVIATION = 0.42, 0.13  # a deviation of about 10 cm
_CUP_SIZE_RANGE = 0.2, 0.85

# The standard deviation of each local target's weight: the variation between people of one
# phenotype. "{}" stands for both sides, which change together.
_LOCAL_DEVIATIONS = {
    "torso/measure-bust-circ": 0.2,
    "torso/measure-underbust-circ": 0.2,
    "torso/measure-waist-circ": 0.3,
    "torso/measure-hips-circ": 0.25,
    "torso/measure-shoulder-dist": 0.4,
    "torso/measure-napetowaist-dist": 0.3,
    "torso/measure-waisttohip-dist": 0.25,
    "torso/torso-scale-depth": 0.2,
    "torso/torso-scale-horiz": 0.15,
    "torso/torso-vshape": 0.25,
    "torso/torso-muscle-dorsi": 0.3,
    "hip/hip-scale-depth": 0.2,
    "hip/hip-scale-horiz": 0.15,
    "stomach/stomach-pregnant": 0.2,
    "buttocks/buttocks-volume": 0.35,
    "neck/measure-neck-circ": 0.4,
    "neck/measure-neck-height": 0.5,
    "head/head-scale-depth": 0.3,
    "head/head-scale-horiz": 0.3,
    "head/head-scale-vert": 0.3,
    "arms/measure-upperarm-length": 0.4,
    "arms/measure-lowerarm-length": 0.4,
    "arms/measure-upperarm-circ": 0.3,
    "arms/{}-lowerarm-fat": 0.4,
    "hands/{}-hand-scale": 0.4,
    "legs/measure-upperleg-height": 0.35,
    "legs/measure-lowerleg-height": 0.35,
    "legs/measure-thigh-circ": 0.25,
    "legs/measure-calf-circ": 0.3,
    "feet/{}-foot-scale": 0.3,
}


@dataclass(frozen=True, eq=False)
class Phenotypes:
    """Anny's phenotype parameters of N people of one sex. Each is (N,), nominally from 0 to 1."""

    sex: str
    age: np.ndarray
    muscle: np.ndarray
    weight: np.ndarray
    height: np.ndarray
    proportions: np.ndarray
    cup_size: np.ndarray


def compute_target_weights(phenotypes: Phenotypes) -> dict[str, np.ndarray]:
    """Return the weights (N,) of the morph targets that produce `phenotypes`, by target name.

    Anny has separate height, proportion and breast targets for each level of muscle and weight.
    Only those of the average level are used, which avoids reading most of the files.
    """
    sex, weights = phenotypes.sex, {}
    ages = _interpolate_anchors(phenotypes.age, list(_AGE_ANCHORS.values()))
    muscles, masses, cups = (
        dict(zip(_LEVELS, _interpolate_anchors(values, [0.0, 0.5, 1.0]), strict=True))
        for values in (phenotypes.muscle, phenotypes.weight, phenotypes.cup_size)
    )
    for age, age_weight in zip(_AGE_ANCHORS, ages, strict=True):
        for ancestry in _ANCESTRIES:
            weights[f"macrodetails/{ancestry}-{sex}-{age}"] = age_weight / len(_ANCESTRIES)
        for muscle, mass in product(_LEVELS, repeat=2):
            name = f"macrodetails/universal-{sex}-{age}-{muscle}muscle-{mass}weight"
            weights[name] = age_weight * muscles[muscle] * masses[mass]
        stem = f"{sex}-{age}-averagemuscle-averageweight"
        average_weights = {
            f"macrodetails/height/{stem}-minheight": 1 - phenotypes.height,
            f"macrodetails/height/{stem}-maxheight": phenotypes.height,
            f"macrodetails/proportions/{stem}-idealproportions": 1 - phenotypes.proportions,
            f"macrodetails/proportions/{stem}-uncommonproportions": phenotypes.proportions,
        }
        if sex == "female":
            for cup in "min", "max":
                average_weights[f"breast/{stem}-{cup}cup-averagefirmness"] = cups[cup]
        weights |= {name: age_weight * weight for name, weight in average_weights.items()}
    return weights


def sample_target_weights(sex: str) -> dict[str, np.ndarray]:
    """Return the morph target weights (N,) of a fixed sample of people of `sex`, by target name."""
    generator = np.random.default_rng(0)
    phenotypes = Phenotypes(
        sex,
        age=generator.uniform(*_AGE_RANGE, _SAMPLE_COUNT),
        muscle=generator.beta(2, 2, _SAMPLE_COUNT),
        weight=generator.uniform(*_WEIGHT_RANGE, _SAMPLE_COUNT),
        height=generator.normal(_HEIGHT_MEAN, _HEIGHT_DEVIATION, _SAMPLE_COUNT),
        proportions=generator.uniform(0, 1, _SAMPLE_COUNT),
        cup_size=generator.uniform(*_CUP_SIZE_RANGE, _SAMPLE_COUNT),
    )
    weights = compute_target_weights(phenotypes)
    for template, deviation in _LOCAL_DEVIATIONS.items():
        values = generator.normal(0, deviation, _SAMPLE_COUNT)
        # Half the difference of the opposite targets makes the change linear in its value.
        for name in map(template.format, "lr"):
            weights |= {f"{name}-incr": values / 2, f"{name}-decr": -values / 2}
    return weights


def _interpolate_anchors(values: np.ndarray, anchors: list[float]) -> np.ndarray:
    """Return the piecewise linear weights (3, N) of three `anchors`, extrapolated at both ends."""
    first, middle, last = anchors
    lower = (middle - values).clip(0) / (middle - first)
    upper = (values - middle).clip(0) / (last - middle)
    return np.stack([lower, 1 - lower - upper, upper])
