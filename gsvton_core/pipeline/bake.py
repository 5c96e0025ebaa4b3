"""Bakes edited photos of a capture into its splat, without changing the splat's coordinates."""

from collections.abc import Sequence

import numpy as np

from ..capture.edited_directory import EditedFile
from ..edit.bake import bake_edited_views
from ..edit.edited_images import EditedImage, register_edited_images
from ..optimize.settings import BakeSettings
from ..runtime import Runtime
from ..scene.splat import Splat
from ..scene.views import Views
from ..subject.splat_alignment import find_splat_transform
from .subject_preparation import label_subject, locate_person


def bake_splat(
    views: Views,
    splat: Splat,
    edited_files: Sequence[EditedFile],
    category: str,
    settings: BakeSettings,
    runtime: Runtime,
    masks: Sequence[np.ndarray] | None = None,
    lower_masks: Sequence[np.ndarray] | None = None,
) -> Splat:
    """Return `splat` with the garment of `edited_files` baked in, in the coordinates of `splat`.

    The Gaussians outside the replaced region come first, in input order and bit-identical.
    """
    person = locate_person(views, runtime)
    subject = label_subject(person, splat, runtime, masks, lower_masks=lower_masks)
    cameras = [view.camera for view in subject.views]
    edited_images = [
        EditedImage(file.photo.path.name, cameras[file.view_index], file.photo, file.size)
        for file in edited_files
    ]
    bake_result = bake_edited_views(
        subject,
        register_edited_images(subject, category, edited_images),
        category,
        settings,
        runtime,
    )
    transform = find_splat_transform(splat, person.views, person.skeleton, person.to_upright)
    garment_splat = (
        bake_result.cloth
        if transform is None
        else bake_result.cloth.apply_transform(transform.compute_inverse())
    )
    return splat.select(~bake_result.replaced_mask).concatenate(garment_splat)
