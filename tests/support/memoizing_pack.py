"""A node pack for tests only: memoizes the costly functions that the host's tests repeat.

The host caches whole nodes, and only recent ones. It repeats these functions after an interruption,
and whenever another input of their node changes.
"""

import gc
import runpy
import sys
from importlib import import_module
from pathlib import Path

from server import PromptServer

NODE_CLASS_MAPPINGS = {}
_memoization = runpy.run_path(str(Path(__file__).resolve().with_name("memoization.py")))


def _select_targets_key(masked_views, skeleton, sparse_points, longest_side, _runtime):
    views = [(view.camera, view.photo.digest, mask) for view, mask in masked_views]
    return views, skeleton, sparse_points, longest_side


_PREPARATION_MODULE = "gsvton_core.pipeline.subject_preparation"
_STAGES = _memoization["DRAPE_STAGES"] | {
    "nodes.capture.build_mannequin": (1,),
    f"{_PREPARATION_MODULE}.build_person_targets": (1, _select_targets_key),
    f"{_PREPARATION_MODULE}.initialize_splat": (1, lambda *arguments: arguments[:-1]),
    f"{_PREPARATION_MODULE}.align_splat": (
        3,
        lambda splat, views, *arguments: (splat, views.digest, arguments),
    ),
}


async def _memoize_functions(_application):
    """Patch the pack's modules, whose import names are known once every pack is loaded."""
    core_name = next(name for name in list(sys.modules) if name.endswith(".gsvton_core"))
    pack_name, memoize = core_name.rpartition(".")[0], _memoization["memoize"]
    for path, arguments in _STAGES.items():
        module_name, _, name = path.rpartition(".")
        module = import_module(f"{pack_name}.{module_name}")
        setattr(module, name, memoize(getattr(module, name), *arguments))
    segmenter_class = import_module(f"{core_name}.models.sam").Segmenter
    segmenter_class.encode_image = _memoization["memoize_encoder"](segmenter_class.encode_image)
    encoder_class = import_module(f"{core_name}.models.siglip").ImageEncoder
    encoder_class.embed_image = memoize(encoder_class.embed_image, 100, lambda _self, image: image)
    gc.freeze()  # the host runs a full collection after most prompts


PromptServer.instance.app.on_startup.append(_memoize_functions)
