"""Caches the results of deterministic, costly functions across tests."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import fields, is_dataclass

import numpy as np
import torch

from gsvton_core.scene.views import compute_digest


def compute_deep_digest(value):
    """Return a digest of the contents of nested dataclasses, containers, arrays and tensors."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return compute_digest(*map(compute_deep_digest, value))
    if isinstance(value, torch.Tensor):
        value = value.cpu().numpy()
    if not isinstance(value, np.ndarray | np.generic | str | int | float | None):
        raise TypeError(f"cannot digest a value of type {type(value).__name__}")
    return compute_digest(value)


def memoize(function, max_size, select_key=lambda *arguments: arguments):
    """Return `function` with an LRU cache, keyed by the contents of `select_key(*arguments)`.

    Keyword arguments are always part of the key. Callers share each result, so they must not
    modify it. A cache hit reports no progress.
    """
    results = OrderedDict()

    def call_memoized(*arguments, **options):
        key = compute_deep_digest((select_key(*arguments), options))
        if key not in results:
            results[key] = function(*arguments, **options)
        results.move_to_end(key)
        if len(results) > max_size:
            results.popitem(last=False)
        return results[key]

    return call_memoized


def memoize_encoder(encode_image):
    """Return `Segmenter.encode_image` with a cache that all `Segmenter` instances share."""
    embeddings = {}

    def encode_once(segmenter, image, heartbeat, *size):
        if (key := compute_digest(image, size)) not in embeddings:
            embeddings[key] = encode_image(segmenter, image, heartbeat, *size).features
        return segmenter.restore_embedding(embeddings[key], *image.shape[1::-1])

    return encode_once


def _select_wearer_key(subject, _runtime):
    return subject.splat, subject.labels, subject.body, subject.coverage


def _select_simulation_key(*arguments):
    return [argument for argument in arguments if not callable(argument)]


# The other arguments of `memoize`, by the import path at which a function's caller finds it.
DRAPE_STAGES = {
    "gsvton_core.body.body_fit.load_body_model": (1, lambda _runtime: ()),
    "gsvton_core.sample.mannequin.load_body_model": (1,),
    "gsvton_core.sample.custom_mannequin.load_body_model": (1, lambda _runtime: ()),
    "gsvton_core.garment.cut_selection.fit_patterns": (100,),
    "gsvton_core.drape.drape.measure_wearer": (8, _select_wearer_key),
    "gsvton_core.cloth.solver.simulate_cloth": (200, _select_simulation_key),
}
