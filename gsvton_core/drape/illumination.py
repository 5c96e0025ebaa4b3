"""The diffuse light on and around a worn garment, with the shadows of the cloth and the body."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import require_library
from ..scene.body import Body
from ..scene.orbit import compute_orbit_direction
from ..scene.similarity import normalize_vectors
from .lighting import Lighting
from .trimming import trim_cloth
from .worn_cloth import WornCloth

if TYPE_CHECKING:
    from .shadow_maps import ShadowMaps

# Irradiances are relative to the ambient irradiance on a vertical surface.
_SKY_LIGHT_COUNT, _KEY_LIGHT_COUNT, _FILL_LIGHT_COUNT = 36, 20, 12  # about equally bright
_SKY_GRADIENT = 0.5  # radiance is this much higher at the zenith, and lower at the nadir
_KEY_HALF_ANGLE = 32.0  # degrees; a large window or softbox, whose shadows show no steps
_FILL_PITCH = 35.0  # degrees; the fill is behind the person, at the yaw opposite to the key's
_FILL_FRACTION = 0.8  # of the key; shows the folds of the back, which many captures lack
_SHADOW_LEVEL = 0.2  # the fraction of an occluded light that interreflection replaces
_TONE_EXPONENT = 0.6  # sRGB's 1 / 2.2, times the contrast that a camera's tone curve adds
_FRONT_FACTOR = 0.97  # on a front-facing surface; leaves headroom for those that face the key
_MAX_FACTOR = 1.04  # the asymptote of the highlight roll-off; a higher one falsifies the colour
_FRONT = np.array([0.0, 0.0, -1.0])
_UP = np.array([0.0, -1.0, 0.0])
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))  # radians


@dataclass(frozen=True, eq=False)
class Illumination:
    """Distant lights and their shadow maps."""

    weights: np.ndarray  # (D,); they give an unoccluded front-facing surface an irradiance of 1
    colour: np.ndarray  # (3,), as in `Lighting`
    body_shadows: ShadowMaps
    all_shadows: ShadowMaps  # of the body and the cloth

    def compute_light(
        self, points: np.ndarray, normals: np.ndarray, with_cloth: bool = True
    ) -> np.ndarray:
        """Return the float32 factor (P, 3) on display colours at `points` (P, 3).

        `normals` (P, 3) are unit vectors on the side that is shaded. The factor is about `colour`
        on an unoccluded front-facing surface, and 0.4 of that on a fully occluded one. Without
        `with_cloth`, only the body casts shadows, so the ratio of both is the cloth's shadow.
        """
        shadows = self.all_shadows if with_cloth else self.body_shadows
        irradiance = shadows.compute_irradiance(points, normals, self.weights, _SHADOW_LEVEL)
        factors = _FRONT_FACTOR * irradiance**_TONE_EXPONENT
        excess, headroom = (factors - _FRONT_FACTOR).clip(0), _MAX_FACTOR - _FRONT_FACTOR
        factors += headroom * np.tanh(excess / headroom) - excess
        return np.outer(factors, self.colour).astype(np.float32)


def build_illumination(lighting: Lighting, body: Body, cloth: WornCloth) -> Illumination:
    """Return `lighting` as it is occluded by `body` and by the untrimmed part of `cloth`."""
    with require_library("numba", "Shading"):
        from .shadow_maps import ShadowMaps
    directions, weights = _sample_lights(lighting)
    empty = ShadowMaps.create_empty(directions, np.concatenate([body.vertices, cloth.vertices]))
    body_shadows = empty.add_mesh(body.vertices, body.faces, is_closed=True)
    all_shadows = body_shadows.add_mesh(*trim_cloth(cloth), is_closed=False)
    return Illumination(weights, lighting.colour, body_shadows, all_shadows)


def _sample_lights(lighting: Lighting) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions (D, 3) and the weights (D,) of the sky, the key and the fill."""
    sky = _sample_cone(_UP, 180, _SKY_LIGHT_COUNT)
    # The mean cosine over a sphere of directions, with negative ones as zero, is a quarter.
    sky_weights = 4 * (1 + _SKY_GRADIENT * sky @ _UP) / _SKY_LIGHT_COUNT
    x, _, z = lighting.key_direction
    fill_direction = compute_orbit_direction(np.degrees(np.arctan2(-x, z)), _FILL_PITCH)
    key = _sample_cone(lighting.key_direction, _KEY_HALF_ANGLE, _KEY_LIGHT_COUNT)
    fill = _sample_cone(fill_direction, _KEY_HALF_ANGLE, _FILL_LIGHT_COUNT)
    key_weights = np.full(len(key), lighting.key_ratio / len(key))
    fill_weights = np.full(len(fill), _FILL_FRACTION * lighting.key_ratio / len(fill))
    directions = np.concatenate([sky, key, fill])
    weights = np.concatenate([sky_weights, key_weights, fill_weights])
    return directions, weights / (weights @ (directions @ _FRONT).clip(0))


def _sample_cone(axis: np.ndarray, half_angle: float, count: int) -> np.ndarray:
    """Return a Fibonacci lattice (`count`, 3) of directions within `half_angle` degrees of `axis`.

    `axis` is a unit vector that is not parallel to the x axis.
    """
    indices = np.arange(count)[:, None]
    cosines = 1 - (1 - np.cos(np.radians(half_angle))) * (indices + 0.5) / count
    tangent = normalize_vectors(np.cross(axis, [1.0, 0.0, 0.0]))
    azimuths = _GOLDEN_ANGLE * indices
    radial = np.cos(azimuths) * tangent + np.sin(azimuths) * np.cross(axis, tangent)
    return cosines * axis + np.sqrt(1 - cosines**2) * radial
