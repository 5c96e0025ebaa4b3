"""The outputs of a list item that has no result, such as a size that cannot close."""

from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker

from .sockets import SUBJECT


class SkippedSubject:
    """The placeholder for a subject in a list, which keeps the indices of parallel lists aligned.

    An `ExecutionBlocker` would silently block every node that takes the whole list as one input.
    """


def create_skipped_outputs(node_class: type[io.ComfyNode]) -> list[object]:
    """Return a value for each output of `node_class` that makes downstream nodes skip the item."""
    return [
        SkippedSubject() if output_type == SUBJECT.io_type else ExecutionBlocker(None)
        for output_type in node_class.RETURN_TYPES
    ]
