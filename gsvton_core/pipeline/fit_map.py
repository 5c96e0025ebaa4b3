"""Renders a fit map on the bare body model, as an image and as a turntable."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ..drape.drape import Drape
from ..drape.fit_map import FitMap, measure_fit
from ..drape.mesh_sampling import sample_mesh
from ..imaging.colour_scale import ColourScale
from ..imaging.resample import to_uint8
from ..io.media.image_file import write_image
from ..io.media.video_writer import write_video
from ..render import get_render_device, render_splat
from ..runtime import Runtime, track_progress
from ..scene.body import BONE_NAMES
from ..scene.camera import Camera
from ..scene.orbit import build_orbit_cameras
from ..scene.splat import Splat
from .defaults import FRAME_RATE, TURNTABLE_SIZE
from .fit_map_settings import IMAGE_NAME, VIDEO_NAME, FitMapSettings, list_fit_map_names
from .previews import list_turntable_angles

# Both are monotonic in lightness, and dark where the garment is tight.
STRAIN_SCALE = ColourScale(
    "Strain of the fabric (%)", (0, 2, 4, 6, 8, 10), "COLORMAP_MAGMA", (0.96, 0.15)
)
DISTANCE_SCALE = ColourScale(
    "Distance from the body (cm)", (0, 0.5, 1, 2, 4, 6, 10), "COLORMAP_VIRIDIS", (0, 1), 0.5
)
_SCALES = STRAIN_SCALE, DISTANCE_SCALE

_VIEW_ANGLES = (0, 0), (90, 0), (180, 0)  # yaw and pitch in degrees: front, left side and back
_VIEW_SIZE = 560, 800  # pixels
_LEGEND_ASPECT_RATIO = 7  # the width of a view over the height of its legend
_BACKGROUND_LEVEL, _BODY_LEVEL = 1.0, 0.78  # greys, which neither scale contains

# Lengths are in metres.
_SURFEL_SPACING, _SURFEL_RADIUS = 0.0036, 0.0028  # neighbours overlap
_SURFEL_OPACITY = 0.99
_BODY_INSET = 0.003  # keeps the body's surfels behind those of cloth that touches it
# A surface darkens as the cosine to the view falls below the limit. On cloth this affects only
# outlines and folds, so that all other colours equal the legend's.
_CLOTH_SHADING_COSINE, _BODY_SHADING_COSINE, _OUTLINE_BRIGHTNESS = 0.45, 1.0, 0.6


@dataclass(frozen=True, eq=False)
class FitMapScene:
    """Surfels of the cloth and the body, on the render device."""

    splat: Splat
    colours: torch.Tensor  # (N, 6): RGB on each of `_SCALES`
    scaled_normals: torch.Tensor  # (N, 3), divided by the cosine at which shading starts
    framed_points: np.ndarray  # (M, 3)

    @staticmethod
    def from_fit_map(fit_map: FitMap, runtime: Runtime) -> FitMapScene:
        cloth, body = fit_map.cloth, fit_map.body
        values = np.column_stack(
            [fit_map.strains_percent, fit_map.distances_cm, cloth.edge_distances]
        )
        points, normals, values = sample_mesh(cloth.vertices, cloth.faces, _SURFEL_SPACING, values)
        points, normals, values = (array[values[:, -1] >= 0] for array in (points, normals, values))
        colours = np.hstack(
            [scale.compute_colours(values[:, index]) for index, scale in enumerate(_SCALES)]
        )
        skin_points, skin_normals, _ = sample_mesh(body.vertices, body.faces, _SURFEL_SPACING)
        positions = np.vstack([points, skin_points - _BODY_INSET * skin_normals])
        colours = np.vstack([colours, np.full((len(skin_points), colours.shape[1]), _BODY_LEVEL)])
        splat = Splat.from_surfels(
            positions,
            np.vstack([normals, skin_normals]),
            colours[:, :3],
            _SURFEL_RADIUS,
            _SURFEL_OPACITY,
        )
        scaled_normals = np.vstack(
            [normals / _CLOTH_SHADING_COSINE, skin_normals / _BODY_SHADING_COSINE]
        )
        device = get_render_device(runtime)
        return FitMapScene(
            splat.to(device),
            torch.tensor(colours, dtype=torch.float32, device=device),
            torch.tensor(scaled_normals, dtype=torch.float32, device=device),
            _select_framed_points(fit_map),
        )

    def render_views(self, camera: Camera) -> list[np.ndarray]:
        """Return the uint8 RGB strain map and distance map from `camera`."""
        cosines = self.scaled_normals @ self.scaled_normals.new_tensor(camera.rotation[2])
        brightness = _OUTLINE_BRIGHTNESS + (1 - _OUTLINE_BRIGHTNESS) * cosines.abs().clamp(max=1)
        # The renderer's background is 0, so the values are relative to the background.
        values = self.colours * brightness[:, None] - _BACKGROUND_LEVEL
        image = render_splat(self.splat, camera, values=values).image.cpu().numpy()
        return np.dsplit(to_uint8(image + _BACKGROUND_LEVEL), len(_SCALES))

    def render_overview(self) -> np.ndarray:
        """Return the front, side and back as uint8 RGB: a row with a legend for each scale."""
        cameras = build_orbit_cameras(self.framed_points, _VIEW_ANGLES, *_VIEW_SIZE)
        rows = [np.hstack(views) for views in zip(*map(self.render_views, cameras), strict=True)]
        legends = _draw_legends(rows[0].shape[1], round(_VIEW_SIZE[1] / _LEGEND_ASPECT_RATIO))
        return np.vstack([part for pair in zip(rows, legends, strict=True) for part in pair])

    def render_turntable(self, size: tuple[int, int], runtime: Runtime) -> Iterator[np.ndarray]:
        """Yield uint8 RGB frames with both maps side by side, each of `size` with its legend."""
        width, height = size
        legend_height = round(min(size) / _LEGEND_ASPECT_RATIO)
        legends = np.hstack(_draw_legends(width, legend_height))
        angles = list_turntable_angles()
        cameras = build_orbit_cameras(self.framed_points, angles, width, height - legend_height)
        for camera in track_progress(cameras, "Rendering the fit map", runtime):
            yield np.vstack([np.hstack(self.render_views(camera)), legends])


def write_fit_map(
    output_directory: Path,
    drape: Drape,
    settings: FitMapSettings,
    runtime: Runtime,
    turntable_size: tuple[int, int] = TURNTABLE_SIZE,
) -> dict[str, object]:
    """Write the files that `settings` selects, and return the fields to add to the report."""
    if not (names := list_fit_map_names(settings)):
        return {}
    fit_map = measure_fit(drape.draped)
    scene = FitMapScene.from_fit_map(fit_map, runtime)
    write_image(output_directory / IMAGE_NAME, scene.render_overview())
    if VIDEO_NAME in names:
        frames = scene.render_turntable(turntable_size, runtime)
        write_video(output_directory / VIDEO_NAME, frames, FRAME_RATE)
    return {"fit_map": fit_map.to_report()}


def _select_framed_points(fit_map: FitMap) -> np.ndarray:
    """Return points (M, 3) to frame: the body above the knees, below the chest, or all of it."""
    body, cloth_points = fit_map.body, fit_map.cloth.vertices
    chest_y, knee_y = (body.joints[BONE_NAMES.index(name), 1] for name in ("CHEST", "LEFT_SHIN"))
    min_y = chest_y if cloth_points[:, 1].min() > chest_y else -np.inf
    max_y = knee_y if cloth_points[:, 1].max() < knee_y else np.inf
    y = body.vertices[:, 1]
    return body.vertices[(y > min_y) & (y < max_y)]


def _draw_legends(width: int, height: int) -> list[np.ndarray]:
    return [scale.draw_legend(width, height, _BACKGROUND_LEVEL) for scale in _SCALES]
