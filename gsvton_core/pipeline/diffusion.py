"""The GS-VTON diffusion pipeline, from a prepared subject to a try-on result."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..diffusion.idm_model import TryOnModel, needs_dress_code_unet
from ..diffusion.inpainter import Inpainter
from ..diffusion.lora_training import train_lora
from ..diffusion.persona import write_persona
from ..diffusion.persona_edit import require_controlnet, run_persona_edit
from ..diffusion.settings import DiffusionSettings
from ..diffusion.try_on import run_try_on
from ..edit.key_views import build_key_views
from ..edit.parsed_mask import apply_parsed_masks
from ..errors import TryOnError
from ..garment.garment import Garment
from ..imaging.loss_chart import plot_loss_curve
from ..io.media.image_file import write_image
from ..models import repository as repositories
from ..models.captioner import Captioner
from ..models.clothes_parser import ClothesParser
from ..models.densepose import DensePose
from ..models.download import obtain_weights
from ..models.hub import ModelResolver
from ..models.hub_cache import get_model_name
from ..models.model_version import compute_model_version
from ..models.weights import VGG
from ..runtime import Runtime
from ..scene.subject import Subject
from .dress import TryOnResult

_CONSENT_REMEDY = "pass --download"
_CAPTION_IMAGE_SIZE = 448, 448  # pixels; BLIP-2's processor resizes it to the network's input


def _select_sources(
    sources: Mapping[repositories.Repository, str], categories: Collection[str]
) -> dict[repositories.Repository, str]:
    """Return the entries of `sources` that garments of `categories` use."""
    needs_dress_code = any(map(needs_dress_code_unet, categories))
    return {
        repository: source
        for repository, source in sources.items()
        if repository is not repositories.DRESS_CODE or needs_dress_code
    }


def get_model_versions(
    sources: Mapping[repositories.Repository, str],
    resolver: ModelResolver,
    categories: Collection[str],
) -> list[str | None]:
    """Return the version of each of `sources` that `categories` use; None for a missing model.

    The versions are for cache keys. No model is loaded and no request is made.
    """
    versions: list[str | None] = []
    for repository, source in _select_sources(sources, categories).items():
        try:
            versions.append(
                compute_model_version(repository, resolver.find_model(repository, source))
            )
        except TryOnError:
            versions.append(None)
    return versions


class DiffusionModels:
    """The models of the diffusion pipeline, located and validated before any inference.

    An optional model that is absent from `sources` is not used. `categories` are the garment
    categories known in advance. A model that only another category needs is obtained on first use.
    """

    def __init__(
        self,
        sources: dict[repositories.Repository, str],
        resolver: ModelResolver,
        runtime: Runtime,
        categories: Collection[str] = (),
    ) -> None:
        self._sources, self._resolver = sources, resolver
        directories = resolver.obtain_models(
            _select_sources(sources, categories), runtime, _CONSENT_REMEDY
        )
        obtain_dress_code = partial(
            resolver.obtain_model,
            repositories.DRESS_CODE,
            sources.get(repositories.DRESS_CODE, ""),
            _CONSENT_REMEDY,
        )
        self.try_on = TryOnModel(directories[repositories.TRY_ON], obtain_dress_code)
        for category in categories:
            self.try_on.obtain_unet(category, runtime)
        self.densepose = DensePose(directories[repositories.DENSEPOSE])
        self.inpainter = Inpainter(
            directories[repositories.INPAINTER],
            directories.get(repositories.CONTROLNET),
            directories.get(repositories.VAE),
        )
        self.captioner = (
            Captioner(directories[repositories.CAPTIONER])
            if repositories.CAPTIONER in directories
            else None
        )
        self.parser = (
            ClothesParser(directories[repositories.PARSER])
            if repositories.PARSER in directories
            else None
        )
        obtain_weights(VGG, runtime)

    def build_report(self, category: str) -> dict[str, dict[str, str | None]]:
        """Return the name, version and licence of each model that `category` uses, by purpose."""
        report = {}
        for repository, source in _select_sources(self._sources, [category]).items():
            directory = self._resolver.find_model(repository, source)
            report[repository.purpose] = {
                "name": get_model_name(directory),
                "version": compute_model_version(repository, directory),
                "licence": repository.licence if source == repository.hub_id else None,
            }
        return report


def add_caption(garment: Garment, captioner: Captioner, runtime: Runtime) -> Garment:
    """Return a copy of `garment`, captioned by `captioner` from the product image."""
    return replace(
        garment,
        caption=captioner.generate_caption(
            garment.render_product_image(*_CAPTION_IMAGE_SIZE), runtime
        ),
    )


def run_diffusion(
    subject: Subject,
    garment: Garment,
    models: DiffusionModels,
    settings: DiffusionSettings,
    runtime: Runtime,
) -> TryOnResult:
    """Run 2D try-on of `garment` on key views, train a LoRA on the outputs and edit `subject`.

    The result can also write the key views, the LoRA's loss curve and the LoRA.
    """
    require_controlnet(settings.edit.controlnet, models.inpainter.controlnet is not None)
    models.try_on.obtain_unet(garment.category, runtime)
    model_report = models.build_report(garment.category)
    if models.captioner and not garment.caption:
        garment = add_caption(garment, models.captioner, runtime)
    views = build_key_views(subject, garment.category, settings.key_views, settings.size, runtime)
    if models.parser:
        views = apply_parsed_masks(views, subject.skeleton, models.parser, runtime)
    pose_images = models.densepose.predict_pose_images(views.images, runtime)
    edited_images = run_try_on(
        models.try_on, views.images, views.masks, pose_images, garment, settings.try_on, runtime
    )
    persona, losses = train_lora(
        models.inpainter, edited_images, garment.description, settings.lora, runtime, subject.views
    )
    edited_subject, _ = run_persona_edit(
        subject,
        views.replace_images(edited_images),
        garment,
        models.inpainter,
        persona,
        settings.edit,
        settings.bake,
        runtime,
    )
    contact_sheet = np.vstack([np.hstack(list(row)) for row in (views.images, edited_images)])

    def write_extras(output_directory: Path) -> None:
        write_image(output_directory / "key_views.jpg", contact_sheet)
        write_image(output_directory / "lora_loss.png", plot_loss_curve(losses.tolist()))
        write_persona(output_directory / "persona.safetensors", persona)

    report = {
        "method": "diffusion",
        "caption": garment.description,
        "settings": asdict(settings),
        "models": model_report,
    }
    return TryOnResult(edited_subject, garment.category, report, write_extras)
