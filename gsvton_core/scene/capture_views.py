"""Views read from a capture directory, with the candidate coordinate frames of its splats."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .similarity import Similarity
from .views import Views


@dataclass(frozen=True, eq=False)
class CaptureViews(Views):
    # From each frame that a trainer may have exported a splat in, to the cameras' frame.
    splat_transforms: tuple[Similarity, ...] = ()

    def apply_transform(self, transform: Similarity) -> CaptureViews:
        """Return the views with `transform` applied, and composed with `splat_transforms`."""
        views = super().apply_transform(transform)
        transforms = tuple(map(transform.compose, self.splat_transforms))
        return replace(
            self, views=views.views, sparse_points=views.sparse_points, splat_transforms=transforms
        )
