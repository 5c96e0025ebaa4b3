"""The try-on and export configuration, as plain values that can be sent to a remote worker."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..diffusion.settings import DiffusionSettings
from ..garment.garment import Garment
from ..garment.settings import SHADING
from ..garment.style import Style
from ..models.download import get_weights_digest
from ..models.hub import ModelResolver
from ..models.repository import ALL_REPOSITORIES, Repository
from ..models.weights import DINO, POSE, SAM, SIGLIP, VGG
from ..runtime import Runtime
from ..scene.subject import Subject
from ..scene.views import compute_digest
from ..storage.read_scope import ReadScope
from .defaults import CATEGORIES
from .diffusion import DiffusionModels, get_model_versions, run_diffusion
from .dress import TryOnResult, run_drape
from .preview_settings import DEFAULT_PREVIEWS, PreviewSettings

type TryOnFunction = Callable[[Subject, Garment], TryOnResult]


@dataclass(frozen=True, eq=False)
class TryOnConfig:
    """Selects the diffusion method if `route` is set, and the drape method otherwise."""

    style: Style = field(default_factory=Style)
    route: DiffusionSettings | None = None
    sources: dict[str, str] = field(default_factory=dict)  # path or id by default hub id
    download: bool = False
    splat_format: str = "ply"
    keep_frame: bool = False
    is_scored: bool = True
    shading: float = SHADING.default
    previews: PreviewSettings = DEFAULT_PREVIEWS

    @property
    def style_report(self) -> dict[str, object]:
        """The drape's settings for report.json, with each image replaced by its digest."""
        return {
            name: compute_digest(value) if isinstance(value, np.ndarray) else value
            for name, value in vars(self.style).items()
            if name not in ("main_colour", "size")
        } | {"shading": self.shading}

    @property
    def digest(self) -> str:
        """A digest of the method's settings and the export options."""
        method_settings = (
            (self.route, sorted(self.sources.items())) if self.route else self.style_report
        )
        return compute_digest(
            method_settings, self.splat_format, self.keep_frame, self.is_scored, self.previews
        )

    @property
    def method_name(self) -> str:
        return "diffusion" if self.route else "drape"

    def get_model_digests(self, runtime: Runtime, category: str = "auto") -> list[str | None]:
        """Return a digest of each model that a garment of `category` may load.

        Nothing is downloaded. A diffusion model that this machine lacks has the digest None.
        """
        weights = (
            POSE,
            SAM,
            SIGLIP,
            *([DINO] if self.is_scored else []),
            *([VGG] if self.route else []),
        )
        digests = [get_weights_digest(entry, runtime.model_directories) for entry in weights]
        categories = CATEGORIES if category == "auto" else [category]
        versions = get_model_versions(
            self._get_sources(), self._create_resolver(runtime), categories
        )
        return [*digests, *versions]

    def create_try_on_function(
        self, runtime: Runtime, categories: Collection[str] = ()
    ) -> TryOnFunction:
        """Return the try-on function. The models that `categories` need are prepared once, here."""
        if self.route is None:
            return partial(run_drape, runtime=runtime, style=self.style, shading=self.shading)
        models = DiffusionModels(
            self._get_sources(), self._create_resolver(runtime), runtime, categories
        )
        return partial(run_diffusion, models=models, settings=self.route, runtime=runtime)

    def _get_sources(self) -> dict[Repository, str]:
        return {
            repository: self.sources[repository.hub_id]
            for repository in ALL_REPOSITORIES
            if repository.hub_id in self.sources
        }

    def _create_resolver(self, runtime: Runtime) -> ModelResolver:
        return ModelResolver(runtime.model_directories, ReadScope(), self.download)
