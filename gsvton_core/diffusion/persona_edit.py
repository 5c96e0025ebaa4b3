"""Persona-aware 3DGS editing: render, inpaint and bake, for one round or more."""

from dataclasses import replace

import numpy as np

from ..drape.drape import drape_garment
from ..edit.bake import bake_edited_views
from ..edit.edited_images import register_edited_key_views
from ..edit.key_views import KeyViews, build_key_views
from ..errors import TryOnError
from ..garment.garment import Garment
from ..models.download import obtain_weights
from ..models.repository import CONTROLNET
from ..models.weights import VGG
from ..optimize.settings import BakeSettings
from ..runtime import Runtime
from ..scene.subject import Subject
from .inpainter import NATIVE_SIDE, Inpainter
from .persona import Persona
from .persona_inpainting import inpaint_views
from .settings import EditSettings
from .shared_components import LATENT_STRIDE


def run_persona_edit(
    subject: Subject,
    edited_views: KeyViews,
    garment: Garment,
    model: Inpainter,
    persona: Persona | None,
    settings: EditSettings,
    bake_settings: BakeSettings,
    runtime: Runtime,
) -> tuple[Subject, np.ndarray]:
    """Return the edited `subject` and the last round's inpainted images, (N, H, W, 3) uint8."""
    _validate_models(model, persona, settings)
    register_edited_key_views(
        subject, edited_views, edited_views.images
    )  # rejects images of another subject
    obtain_weights(VGG, runtime)
    strength, category = 1.0, edited_views.category
    if settings.start_from_drape:
        subject, strength = drape_garment(subject, garment, runtime), settings.strength
    for round_index in range(settings.rounds):
        targets = build_key_views(
            subject,
            category,
            settings.views,
            _compute_target_size(edited_views),
            runtime,
            force_render=True,
        )
        round_settings = replace(settings, seed=settings.seed + round_index)
        images = inpaint_views(
            model, persona, targets, edited_views, garment, strength, round_settings, runtime
        )
        views = register_edited_key_views(subject, targets, images)
        subject = bake_edited_views(
            subject, views, category, bake_settings, runtime
        ).apply_to_subject(subject)
        strength = settings.strength
    return subject, images


def require_controlnet(is_enabled: bool, is_loaded: bool) -> None:
    """Raise `TryOnError` if, for ControlNet, `is_enabled` is true and `is_loaded` is false."""
    if is_enabled and not is_loaded:
        raise TryOnError(
            "ControlNet is switched on, but the inpainter is loaded without one. Name one, such "
            f"as {CONTROLNET.hub_id}, or switch it off."
        )


def _validate_models(model: Inpainter, persona: Persona | None, settings: EditSettings) -> None:
    if persona and persona.base_id != model.base_id:
        raise TryOnError(
            f"The LoRA was trained on other weights ({persona.base_name}) than this inpainter's "
            f"({model.name}). Load that model, or train the LoRA again."
        )
    require_controlnet(settings.controlnet, model.controlnet is not None)


def _compute_target_size(edited_views: KeyViews) -> tuple[int, int]:
    """Return the (width, height) of `edited_views` at the LoRA's training scale.

    Each side is rounded to a multiple of `LATENT_STRIDE`.
    """
    size = np.array(edited_views.masks.shape[:0:-1])
    latent_size = np.rint(size * min(1.0, NATIVE_SIDE / size.min()) / LATENT_STRIDE).astype(int)
    return LATENT_STRIDE * int(latent_size[0]), LATENT_STRIDE * int(latent_size[1])
