"""The server side of web/point_editor.js."""

import re
from string import ascii_lowercase
from typing import Any

import numpy as np
from comfy_api.latest import io

from ..gsvton_core.pipeline.point_editor_content import PointEditorContent
from ..gsvton_core.scene.views import compute_digest
from ..gsvton_core.setting import Setting
from .input_builders import create_input
from .runtime import CanvasRuntime
from .temp_files import save_preview_image

_PHOTO_ID_PATTERN = re.compile(r"\(photo (\w+)\)")
_DIGITS_TO_LETTERS = str.maketrans("0123456789", ascii_lowercase[-10:])


def create_points_input(setting: Setting, **overrides: Any) -> io.Input:
    """Return the text input for `setting`, in which the editor stores the points."""
    tooltip = f"{setting.help} After a run, you can also drag the points on the image below."
    return create_input(
        setting, advanced=True, tooltip=tooltip, extra_dict={"gsvton_points": True}, **overrides
    )


class PointEditor:
    """Tags dragged points with their photo's id, so that they do not apply to another photo."""

    def __init__(self, photo: np.ndarray, runtime: CanvasRuntime, kind: str = "") -> None:
        """`kind` names what the points are for, if one node has several sets of them."""
        # Letters only, because the wrist parser reads every number in the text as a coordinate.
        self._photo_id = compute_digest(photo[::7, ::7], *kind)[:6].translate(_DIGITS_TO_LETTERS)
        self._runtime = runtime

    def validate_points(self, text: str) -> str:
        """Return `text` without its photo id, or "" if the id belongs to another photo."""
        if (match := _PHOTO_ID_PATTERN.search(text)) and match[1] != self._photo_id:
            self._runtime.notify("The points were set on another photo, so they are not used.")
            return ""
        return _PHOTO_ID_PATTERN.sub("", text)

    def create_ui(self, content: PointEditorContent) -> dict[str, list[Any]]:
        """Return the node's `ui` output that displays `content` in the editor."""
        views = [
            {
                "name": name,
                "address": save_preview_image(image),
                "box": [float(edge) for edge in box],
            }
            for name, (image, box) in content.images.items()
        ]
        editor_data = {
            "views": views,
            "caption": content.caption,
            "points": [{"name": name, "x": x, "y": y} for name, x, y in content.points],
            "unit": content.unit,
            "isOneSet": content.is_one_set,
            "stamp": self._photo_id,
        }
        return {"gsvton_points": [editor_data]}

    def send_failure_ui(self, content: PointEditorContent) -> None:
        """Display `content` immediately, because a node that raises returns no `ui`."""
        self._runtime.send_ui(self.create_ui(content))
