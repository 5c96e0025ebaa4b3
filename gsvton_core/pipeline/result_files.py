"""The files of a dressed result, and how to recognise a result that has no manifest."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..drape.garment_mesh import GARMENT_MESH_NAME
from ..storage.output_guard import REPORT_NAME
from ..viewer.page import VIEWER_NAME
from .fit_map_settings import IMAGE_NAME, VIDEO_NAME, list_fit_map_names
from .preview_settings import DEFAULT_PREVIEWS, PreviewSettings
from .stills import STILL_PREFIX, list_still_names

_EXTRA_NAMES = {
    "drape": ("garment.jpg",),
    "diffusion": ("key_views.jpg", "lora_loss.png", "persona.safetensors"),
}
_TIMESTAMP_TOLERANCE_SECONDS = 2  # the resolution of FAT, the coarsest common file system


def list_result_names(
    method: str, splat_format: str = "ply", previews: PreviewSettings = DEFAULT_PREVIEWS
) -> list[str]:
    """Return the names of the files that `method`, "drape" or "diffusion", may write."""
    return [
        *_list_basic_names(method, splat_format),
        *([GARMENT_MESH_NAME] if method == "drape" else []),
        *list_still_names(previews.stills),
        *list_fit_map_names(previews.fit_map),
    ]


def list_optional_names(directory: Path) -> list[str]:
    """Return the names of the files in `directory` that a new result may lack.

    They would show the previous garment beside the new one, so they are obsolete.
    """
    still_names = (path.name for path in directory.glob(f"{STILL_PREFIX}*"))
    return [GARMENT_MESH_NAME, VIEWER_NAME, IMAGE_NAME, VIDEO_NAME, *still_names]


def _list_basic_names(method: str, splat_format: str = "ply") -> list[str]:
    common_names = f"dressed.{splat_format}", "before_after.jpg", "turntable.mp4", REPORT_NAME
    return [*common_names, *_EXTRA_NAMES[method]]


def read_report(directory: Path) -> dict[str, Any] | None:
    """Return the parsed report.json of `directory`, or None if this program did not write one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        report: dict[str, Any] = json.loads((directory / REPORT_NAME).read_bytes())
        if report["gsvton"] and report["method"] in _EXTRA_NAMES:
            return report
    return None


def is_legacy_dress_file(path: Path) -> bool:
    """Return whether `path` is a `gsvton dress` output that is no newer than its report."""
    report = read_report(path.parent)
    if report is None or "key" in report:
        return False
    method = report["method"]
    # A report without a body is from a release that wrote neither a mesh nor a viewer.
    names = [*list_result_names(method), VIEWER_NAME]
    if path.name not in (names if "body" in report else _list_basic_names(method)):
        return False
    report_time = path.with_name(REPORT_NAME).stat().st_mtime
    return path.stat().st_mtime <= report_time + _TIMESTAMP_TOLERANCE_SECONDS
