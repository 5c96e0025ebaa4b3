"""The before-and-after comparison node, which web/compare.js displays."""

import torch
from comfy_api.latest import io

from ..gsvton_core.errors import TryOnError
from ..gsvton_core.pipeline import compare
from ..gsvton_core.scene.subject import Subject
from .runtime import CanvasRuntime
from .sockets import SUBJECT
from .temp_files import save_preview_image

_FRAMINGS = "what changed", "whole person"


class Compare(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_Compare",
            display_name="Compare",
            category="GS-VTON/output",
            description="Shows before and after in one viewer. Drag to turn the person, and move "
            "the divider to compare.",
            is_output_node=True,
            inputs=[
                io.MultiType.Input(
                    "before",
                    [SUBJECT, io.Image],
                    tooltip="Connect the original, as a subject or as images.",
                ),
                io.MultiType.Input(
                    "after",
                    [SUBJECT, io.Image],
                    tooltip="Connect the dressed result, of the same type as 'before'.",
                ),
                io.Combo.Input(
                    "framing",
                    options=list(_FRAMINGS),
                    tooltip="Chooses between a close-up of what changed and a view of the whole "
                    "person.",
                ),
                io.Int.Input(
                    "frames",
                    default=36,
                    min=1,
                    max=compare.MAX_FRAME_COUNT,
                    advanced=True,
                    tooltip="Sets how many angles of a subject are rendered. More frames turn "
                    "more smoothly and take longer.",
                ),
            ],
        )

    @classmethod
    def execute(
        cls,
        before: Subject | torch.Tensor,
        after: Subject | torch.Tensor,
        framing: str,
        frames: int,
    ) -> io.NodeOutput:
        runtime, is_close_up = CanvasRuntime(), framing == _FRAMINGS[0]
        if isinstance(before, Subject) and isinstance(after, Subject):
            comparison = compare.compare_subjects(before, after, frames, is_close_up, runtime)
        elif isinstance(before, torch.Tensor) and isinstance(after, torch.Tensor):
            before_images, after_images = (
                list(batch.float().cpu().numpy()) for batch in (before, after)
            )
            comparison = compare.compare_images(before_images, after_images, is_close_up, runtime)
        else:
            raise TryOnError("Connect two subjects or two images, not one of each.")
        url_pairs, changes = [], []
        for before_image, after_image in comparison.pairs:
            url_pairs.append([save_preview_image(before_image), save_preview_image(after_image)])
            changes.append(compare.measure_change(before_image, after_image))
        viewer_data = {
            "pairs": url_pairs,
            "first": compare.choose_first_frame(changes, comparison.default_index),
            "splits": compare.list_divider_positions(changes),
            "aspect": after_image.shape[1] / len(after_image),
            "loops": comparison.is_cyclic,
        }
        return io.NodeOutput(ui={"gsvton_compare": [viewer_data]})
