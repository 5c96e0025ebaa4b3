"""Reports what is installed, which renderer runs and which weights are missing."""

import logging
import platform
from importlib import import_module
from importlib.metadata import version

from .. import __version__
from ..errors import TryOnError
from ..models.download import find_weights
from ..models.hub import ModelResolver
from ..models.hub_cache import get_cache_directory
from ..models.repository import ALL_REPOSITORIES
from ..models.weights import ALL_WEIGHTS
from ..runtime import Runtime
from ..storage.read_scope import ReadScope

_LIBRARY_PURPOSES = {
    "torch": "everything",
    "scipy": "everything",
    "numba": "rendering",
    "gsply": "splat files",
    "zstandard": "SPZ 4",
    "pillow_heif": "images",
    "tifffile": "TIFF images",
    "openpyxl": ".xlsx product lists",
    "av": "video",
    "cv2": "accessories, lens distortion and cluttered backgrounds",
    "mediapipe": "finding the person",
    "huggingface_hub": "downloads",
    "transformers": "garment masks",
    "lpips": "baking",
    "diffusers": "the diffusion route",
    "peft": "LoRA",
    "kornia": "scores",
    "torchmetrics": "scores against reference images",
    "tensorboard": "training the GMM",
    "pycolmap": "reading and solving cameras",
    "gsplat": "rendering on CUDA",
}


def run_doctor(runtime: Runtime) -> int:
    """Print the report. Return 1 if a library or the renderer fails, and otherwise 0.

    Missing weights are not a failure, because they are downloaded on first use.
    """
    print(f"gsvton {__version__} on Python {platform.python_version()}, {platform.platform()}")
    print("\nLibraries")
    failure_count = sum(
        not _report_library(name, purpose) for name, purpose in _LIBRARY_PURPOSES.items()
    )

    print("\nRenderer")
    try:
        from ..render.device import get_render_device, verify_renderer
        from ..render.gsplat_build import find_build_blocker

        device = get_render_device(runtime)
        verify_renderer(device)
        print("  gsplat on CUDA" if device.type == "cuda" else "  Numba on the CPU")
        if device != runtime.get_device() and (blocker := find_build_blocker()):
            print(f"  Only the networks use the GPU, because {blocker.reason}.")
    except (TryOnError, ImportError, OSError, RuntimeError) as error:
        print(f"  does not run: {error}")
        failure_count += 1

    print(f"\nWeights in {runtime.model_directories[0]}, or the hub cache {get_cache_directory()}")
    for weights in ALL_WEIGHTS:
        state = "present" if find_weights(weights, runtime.model_directories) else "missing"
        print(
            f"  {state}  {weights.path} ({weights.megabytes:g} MB, {weights.licence}): "
            f"{weights.purpose}"
        )
        if state == "missing":
            print(f"           fetched on first use from {weights.url}")
    print("\nModels of the diffusion route, fetched only with --download")
    for repository in ALL_REPOSITORIES:
        try:
            ModelResolver(runtime.model_directories, ReadScope()).find_model(
                repository, repository.hub_id
            )
            state = "present"
        except TryOnError:
            state = "missing"
        print(f"  {state}  {repository.hub_id} ({repository.gigabytes:g} GB, {repository.licence})")
    print(f"\nPrepared people are cached in {runtime.cache_directory}; 'gsvton cache' lists them")
    return 1 if failure_count else 0


def _report_library(name: str, purpose: str) -> bool:
    logging.disable(logging.WARNING)  # diffusers, for one, warns of features that are not used here
    try:
        # pycolmap may not share a process with torch on macOS, so only its metadata is read.
        installed_version = (
            version(name) if name == "pycolmap" else getattr(import_module(name), "__version__", "")
        )
    except (ImportError, OSError) as error:
        print(f"  FAILED   {name}, needed for {purpose}: {error}")
        return False
    finally:
        logging.disable(logging.NOTSET)
    print(f"  ok       {name} {installed_version}")
    return True
