"""The crop of a view around the person, and the SAM embedding that all of its masks share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..models.download import get_weights_digest
from ..models.sam import INPUT_MULTIPLE, ImageEmbedding, Segmenter
from ..models.weights import SAM
from ..runtime import Runtime
from ..scene.camera import Camera
from ..scene.orbit import compute_orbit_direction
from ..scene.similarity import normalize_vectors
from ..scene.skeleton import Skeleton
from ..scene.views import View, Views
from ..storage.array_file import Arrays
from ..storage.cache import CacheKey, load_or_compute
from .view_selection import select_person_views

CROP_MARGIN = 0.33  # metres around the joints; includes a hat or a wide skirt
_CROP_LONGEST_SIDE = 1024  # pixels; bounds the cost of lifting a mask
# SAM's input has up to this many pixels per pixel of the crop, within these counts. With fewer than
# the maximum, the mask of a whole person loses the hands.
_MAX_UPSAMPLING, _INPUT_PIXEL_RANGE = 1.6, (320 * 320, 512 * 512)
_MAX_INPUT_ASPECT = 1.6  # a narrower crop is stretched, which resolves the limbs better
# Yaw and pitch in degrees. Oblique views come first: from the side, an arm occludes the torso.
_LABEL_VIEW_ANGLES = (
    (40, 20), (220, -5), (320, -5), (140, 20), (0, 0), (180, 10), (290, 25), (110, -5),
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class EmbeddedView:
    camera: Camera  # of the crop
    image: np.ndarray  # uint8 RGBA
    embedding: ImageEmbedding


@dataclass(frozen=True, eq=False)
class ViewEmbedder:
    """Embeds the views of one capture. `views` and `skeleton` are in the upright frame."""

    views: Views
    skeleton: Skeleton
    runtime: Runtime
    is_cached: bool = True  # whether the embeddings of `label_views` are kept on disk

    @cached_property
    def label_views(self) -> list[View]:
        """The views on which garments are segmented, best first. Each contains the chest."""
        chest = (self.skeleton.get_midpoint("SHOULDER") + self.skeleton.get_midpoint("HIP")) / 2
        candidates = [
            view
            for view in select_person_views(self.views, self.skeleton)
            if view.camera.project_to_indices(chest[None])[2][0]
        ]
        selected_views = []
        for angles in _LABEL_VIEW_ANGLES[: len(candidates)]:
            positions = np.array([view.camera.position for view in candidates])
            cosines = normalize_vectors(positions - chest) @ compute_orbit_direction(*angles)
            selected_views.append(candidates.pop(int(cosines.argmax())))
        return selected_views

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self.runtime)

    def embed_view(self, view: View, heartbeat: Callable[[], None]) -> EmbeddedView:
        """Return the crop of `view` and its embedding. `heartbeat` may raise to cancel."""
        camera, image = view.read_crop(self.skeleton.joints, CROP_MARGIN, _CROP_LONGEST_SIDE)

        def compute() -> Arrays:
            embedding = self._segmenter.encode_image(image, heartbeat, _compute_input_size(camera))
            return {str(index): level for index, level in enumerate(embedding.features)}

        if self.is_cached and view in self.label_views:
            inputs = image, get_weights_digest(SAM, self.runtime.model_directories)
            key = CacheKey("embedding", __file__, self.views, inputs)
            levels = load_or_compute(key, compute, self.runtime)
        else:
            levels = compute()
        features = [levels[name] for name in sorted(levels)]
        embedding = self._segmenter.restore_embedding(features, camera.width, camera.height)
        return EmbeddedView(camera, image, embedding)


def _compute_input_size(camera: Camera) -> tuple[int, int]:
    """Return SAM's input width and height for the crop of `camera`, in pixels."""
    aspect = np.clip(camera.width / camera.height, 1 / _MAX_INPUT_ASPECT, _MAX_INPUT_ASPECT)
    pixel_count = np.clip(_MAX_UPSAMPLING * camera.width * camera.height, *_INPUT_PIXEL_RANGE)
    size = np.sqrt(pixel_count * np.array([aspect, 1 / aspect]))
    width, height = (INPUT_MULTIPLE * round(length / INPUT_MULTIPLE) for length in size)
    return width, height
