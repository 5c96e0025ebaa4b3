"""The `accessory`, `pairs` and `train-gmm` commands."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ..accessory.accessory_texture import extract_accessory_texture
from ..accessory.old_jewellery_removal import remove_old_jewellery
from ..anchors.portrait_localization import locate_portrait
from ..anchors.settings import PORTRAIT_KINDS, CompositeSettings, GmmTraining, Placement
from ..anchors.wrist_localization import LocalizationHints, locate_wrist
from ..errors import TryOnError
from ..glamtry.alias import AliasGenerator
from ..glamtry.checkpoint import read_network
from ..glamtry.dataset import write_dataset
from ..glamtry.gmm import Gmm
from ..glamtry.photo_pairs import iter_photo_pairs
from ..glamtry.training import train_gmm
from ..imaging.image_patch import Patch
from ..io.media.image_file import read_colour_profile, read_image, write_image
from ..pipeline.accessory import AccessoryConfig, render_accessory_patch
from ..pipeline.jewellery import extract_jewellery, render_jewellery_patch
from ..runtime import Runtime
from ..sample.wrists import generate_synthetic_pairs
from ..storage.read_scope import ReadScope
from .outputs import guard_output_file

_MASK_THRESHOLD = 127  # of 255


def run_accessory(arguments: Namespace, runtime: Runtime) -> None:
    reason = "which keeps the rest of the photo exact"
    with guard_output_file(arguments, ".png", reason) as staged_path:
        _write_accessory_image(staged_path, arguments, runtime)


def _write_accessory_image(output_path: Path, arguments: Namespace, runtime: Runtime) -> None:
    profile = read_colour_profile(arguments.photo)
    photo = read_image(arguments.photo, profile)
    photo = photo[..., :3] if photo[..., 3].min() == 255 else photo
    is_portrait = arguments.kind in PORTRAIT_KINDS
    render_patch = _render_portrait_patch if is_portrait else _render_hand_patch
    patch, summary = render_patch(photo, read_image(arguments.item, profile), arguments, runtime)
    write_image(output_path, patch.paste_onto(photo), profile)
    print(summary)


def _render_hand_patch(
    photo: np.ndarray, product: np.ndarray, arguments: Namespace, runtime: Runtime
) -> tuple[Patch, str]:
    texture = extract_accessory_texture(
        product, arguments.item.name, arguments.kind, runtime=runtime
    )
    texture = texture.rotate_180_degrees() if arguments.flip else texture
    config = AccessoryConfig(
        arguments.size_mm,
        CompositeSettings(remove_old=not arguments.keep_old),
        arguments.gmm and read_network(Gmm, arguments.gmm),
        arguments.alias and read_network(AliasGenerator, arguments.alias),
        arguments.whole_photo,
    )
    placement, hints = (
        Placement(**_get_field_values(Placement, arguments)),
        LocalizationHints(None, arguments.sam, _read_old_item_mask(arguments, photo.shape)),
    )
    wrist = locate_wrist(photo, arguments.photo.name, placement, runtime, hints)
    return render_accessory_patch(photo, wrist, texture, config, runtime), wrist.format_summary()


def _render_portrait_patch(
    photo: np.ndarray, product: np.ndarray, arguments: Namespace, runtime: Runtime
) -> tuple[Patch, str]:
    if arguments.gmm or arguments.alias:
        raise TryOnError(
            f"--gmm and --alias work on a hand only, not with --kind {arguments.kind}."
        )
    jewellery = extract_jewellery(
        product, arguments.item.name, arguments.kind, None, runtime, arguments.flip
    )
    portrait = locate_portrait(
        photo, arguments.photo.name, arguments.kind, arguments.points, runtime
    )
    old_mask = _read_old_item_mask(arguments, photo.shape)
    removals = (
        [] if arguments.keep_old else remove_old_jewellery(photo, portrait, old_mask, runtime)
    )
    patch = render_jewellery_patch(
        photo, portrait, jewellery, arguments.size_mm, arguments.length_mm, removals=removals
    )
    return patch, portrait.format_summary()


def _read_old_item_mask(arguments: Namespace, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the white and opaque pixels of --old-item, for a photo of `shape`, or None."""
    if arguments.old_item is None:
        return None
    mask = read_image(arguments.old_item).min(-1) > _MASK_THRESHOLD
    if mask.shape != shape[:2]:
        raise TryOnError(
            f"{arguments.old_item} is {mask.shape[1]} x {len(mask)} pixels. --old-item must have "
            f"the photo's size, {shape[1]} x {shape[0]}."
        )
    if not mask.any():
        raise TryOnError(f"{arguments.old_item} has no white pixel. Paint the old item white.")
    return mask


def run_pairs(arguments: Namespace, runtime: Runtime) -> None:
    report = write_dataset(
        arguments.out,
        generate_synthetic_pairs(arguments.synthetic, arguments.seed, runtime)
        if arguments.synthetic
        else iter_photo_pairs(arguments.folder, arguments.kind, ReadScope(), runtime),
    )
    print(
        f"{len(report['kept'])} pairs kept and {len(report['dropped'])} dropped; see report.json."
    )


def run_train_gmm(arguments: Namespace, runtime: Runtime) -> None:
    settings = GmmTraining(**_get_field_values(GmmTraining, arguments))
    print(
        train_gmm(arguments.pairs, arguments.out, settings, ReadScope(), runtime).format_summary()
    )


def _get_field_values(settings_class: Any, arguments: Namespace) -> dict[str, Any]:
    return {field.name: getattr(arguments, field.name) for field in fields(settings_class)}
