"""Loads a transformers model from the files listed in `weights.py`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..runtime import Runtime
from .download import obtain_weights
from .read_errors import translate_read_errors
from .weights import Weights

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def load_pretrained(model_class: Any, config: Weights, weights: Weights, runtime: Runtime) -> Any:
    """Return a `model_class` in eval mode, downloading `config` and `weights` if necessary."""
    config_path, weights_path = obtain_weights(config, runtime), obtain_weights(weights, runtime)
    with translate_read_errors(config_path):
        parsed_config = model_class.config_class.from_json_file(config_path)
    with translate_read_errors(weights_path), hide_loading_progress():
        return model_class.from_pretrained(
            weights_path.parent, config=parsed_config, local_files_only=True
        ).eval()


@contextmanager
def hide_loading_progress() -> Iterator[None]:
    """Hide transformers' "Loading weights" bar in the block, and leave it on for other packs."""
    from transformers.utils import logging

    # Transformers 5.3 has no hook, and its only switch also changes huggingface_hub's bars.
    set_hook: Any = getattr(logging, "set_tqdm_hook", lambda hook: None)
    previous_hook = set_hook(
        lambda create_bar, arguments, options: create_bar(*arguments, **options | {"disable": True})
    )
    try:
        yield
    finally:
        set_hook(previous_hook)
