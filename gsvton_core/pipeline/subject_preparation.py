"""The stages that run once per person: skeleton, masks, fit, labels and body. Each is cached."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np

from ..body.body_fit import fit_body
from ..body.settings import KnownMeasurements
from ..models.download import get_weights_digest
from ..models.weights import POSE, SAM
from ..optimize.background import fit_background
from ..optimize.fit import fit_splat
from ..optimize.settings import FitSettings
from ..optimize.visual_hull import initialize_splat, trim_to_visible_height
from ..runtime import Runtime
from ..scene.body import Body
from ..scene.coverage import Coverage
from ..scene.similarity import Similarity
from ..scene.skeleton import Skeleton
from ..scene.splat import Splat
from ..scene.subject import Label, RealScale, ScaleSource, Subject
from ..scene.views import Views
from ..storage.array_file import Arrays
from ..storage.cache import CacheKey, load_or_compute
from ..subject.capture_checks import check_photos, find_consistent_views
from ..subject.fit_targets import (
    MaskedView,
    build_background_targets,
    build_person_targets,
    check_background_points,
)
from ..subject.label_correction import correct_labels
from ..subject.labels import label_gaussians
from ..subject.masks import convert_user_masks
from ..subject.person_masks import pack_masks, segment_person, unpack_masks
from ..subject.real_scale import estimate_real_scale
from ..subject.skeleton_estimation import find_skeleton
from ..subject.splat_alignment import align_splat
from ..subject.upright_frame import compute_upright_transform, estimate_down_axis
from ..subject.view_embedding import ViewEmbedder
from ..subject.view_selection import select_person_views
from .defaults import DEFAULT_MASK_VIEW_COUNT


@dataclass(frozen=True, eq=False)
class LocatedPerson:
    """Views and skeleton in the upright frame."""

    views: Views
    skeleton: Skeleton
    to_upright: Similarity

    @property
    def coverage(self) -> Coverage:
        """The angles and distance around the hips that the cameras span."""
        return Coverage.from_cameras(
            [view.camera for view in self.views], self.skeleton.get_midpoint("HIP")
        )


def locate_person(views: Views, runtime: Runtime) -> LocatedPerson:
    """Return `views` and the skeleton triangulated from `views`, both in the upright frame."""

    def compute() -> Arrays:
        skeleton = find_skeleton(views, runtime)
        return {"joints": skeleton.joints, "seen": skeleton.seen}

    inputs = views.digest, get_weights_digest(POSE, runtime.model_directories)
    stored = load_or_compute(CacheKey("skeleton", __file__, views, inputs), compute, runtime)
    skeleton = Skeleton(stored["joints"], stored["seen"])
    to_upright = compute_upright_transform(
        skeleton, estimate_down_axis(skeleton, [view.camera for view in views])
    )
    return LocatedPerson(
        views.apply_transform(to_upright), skeleton.apply_transform(to_upright), to_upright
    )


def fit_person(
    person: LocatedPerson, settings: FitSettings, runtime: Runtime, with_background: bool = False
) -> Splat:
    """Return an upright splat fitted to `person`. Raise TryOnError first if it cannot be.

    With `with_background`, the background's Gaussians come last.
    """
    views, skeleton = person.views, person.skeleton
    model_digests = [get_weights_digest(entry, runtime.model_directories) for entry in (POSE, SAM)]
    mask_inputs = views.digest, skeleton.joints, *model_digests
    get_masked_views = cache(lambda: _load_masked_views(person, mask_inputs, runtime))

    def fit_background_splat() -> Splat:
        check_background_points(views, skeleton)
        background_settings = replace(settings, steps=settings.steps // 3 + 1)
        return fit_background(
            *build_background_targets(views, get_masked_views(), skeleton, runtime),
            skeleton,
            background_settings,
            runtime,
        )

    def fit_person_splat() -> Splat:
        targets = build_person_targets(
            get_masked_views(), skeleton, views.sparse_points, settings.longest_side, runtime
        )
        initial_splat, normals = initialize_splat(targets, skeleton, views.sparse_points, runtime)
        splat = fit_splat(initial_splat, normals, targets, skeleton, settings, runtime)
        return trim_to_visible_height(splat, targets, skeleton)

    def load_or_fit(stage: str, fit: Callable[[], Splat]) -> Splat:
        def compute() -> Arrays:
            return {name: tensor.numpy() for name, tensor in fit().get_tensors().items()}

        key = CacheKey(stage, __file__, views, (*mask_inputs, settings))
        return Splat.from_arrays(**load_or_compute(key, compute, runtime))

    # The background is fitted first, because it may raise `TryOnError`.
    backgrounds = [load_or_fit("room", fit_background_splat)] if with_background else []
    return load_or_fit("fit", fit_person_splat).concatenate(*backgrounds)


def _load_masked_views(
    person: LocatedPerson, inputs: tuple[object, ...], runtime: Runtime
) -> list[MaskedView]:
    """Return the usable views of `person` with their masks, which are cached under `inputs`."""
    name, views = person.views.name, select_person_views(person.views, person.skeleton)
    check_photos(name, views, person.skeleton)

    def compute() -> Arrays:
        embedder = ViewEmbedder(person.views, person.skeleton, runtime)
        return pack_masks(segment_person(views, embedder))

    key = CacheKey("masks", __file__, person.views, inputs)
    masks = unpack_masks(load_or_compute(key, compute, runtime), views)
    is_consistent = find_consistent_views(name, masks)
    if not all(is_consistent):
        runtime.notify(
            f"The person's outline in {is_consistent.count(False)} of {len(views)} photos of "
            f"{name} contradicts the others, so those photos were left out."
        )
    return list(compress(zip(views, masks, strict=True), is_consistent))


def label_subject(
    person: LocatedPerson,
    splat: Splat,
    runtime: Runtime,
    masks: Sequence[np.ndarray] | None = None,
    mask_views: int = DEFAULT_MASK_VIEW_COUNT,
    keeps_backdrop: bool = True,
    lower_masks: Sequence[np.ndarray] | None = None,
) -> Subject:
    """Return `splat` labelled and in the frame of `person`, as a subject without a body.

    `splat` may be upright or in the capture's coordinates. `masks` (of the upper garment) and
    `lower_masks` each hold one (H, W) array in 0..1 per view, and replace the segmenter's. The
    segmenter runs only if `masks` is None, on at most `mask_views` views.
    """
    views, skeleton = person.views, person.skeleton
    upright = align_splat(splat, views, skeleton, person.to_upright)
    # Validate the masks before the slow stage.
    user_masks = {
        label: convert_user_masks(views, arrays, label)
        for label, arrays in ((Label.UPPER, masks), (Label.LOWER, lower_masks))
        if arrays is not None
    }

    def compute() -> Arrays:
        embedder = ViewEmbedder(views, skeleton, runtime)
        return {"labels": label_gaussians(upright, embedder, user_masks, mask_views)}

    upper_inputs = masks or (mask_views, get_weights_digest(SAM, runtime.model_directories))
    inputs = views.digest, skeleton.joints, splat.digest, *upper_inputs, *(lower_masks or ())
    key = CacheKey("labels", __file__, views, inputs)
    labels = load_or_compute(key, compute, runtime)["labels"]
    subject = Subject(upright, labels, skeleton, views, person.to_upright)
    return subject if keeps_backdrop else subject.select_gaussians(labels != Label.OTHER)


def measure_subject(subject: Subject, known: KnownMeasurements, runtime: Runtime) -> Subject:
    """Return the result of `label_subject` with a fitted body, and scaled to real metres."""
    real_scale = estimate_real_scale(
        subject.skeleton, subject.to_upright.scale, not len(subject.views.sparse_points)
    )

    def compute() -> Arrays:
        scaled = subject.apply_scale(real_scale)
        return fit_body(
            scaled.splat, scaled.labels, scaled.skeleton, scaled.coverage, known, runtime
        ).to_arrays()

    inputs = subject.splat.digest, subject.labels, subject.skeleton.joints, real_scale, known
    key = CacheKey("body", __file__, subject.views, inputs)
    body = Body.from_arrays(load_or_compute(key, compute, runtime))
    if known.height_cm:
        correction = known.height_cm / body.measurements.height_cm
        real_scale = RealScale(real_scale.factor * correction, ScaleSource.GIVEN_HEIGHT)
        body = body.apply_transform(Similarity.from_scale(correction))
    else:
        runtime.notify(
            f"The height is estimated as {body.measurements.height_cm:.0f} cm, from "
            f"{real_scale.source}. Give the real height for accurate measurements."
        )
    return correct_labels(replace(subject.apply_scale(real_scale), body=body))
