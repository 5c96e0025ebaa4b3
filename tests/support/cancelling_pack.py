"""A test-only node pack that interrupts execution in-process, avoiding a client-side race."""

from aiohttp import web
from comfy import model_management
from comfy.utils import ProgressBar
from comfy_execution.progress import get_progress_state
from comfy_execution.utils import get_executing_context
from server import PromptServer

NODE_CLASS_MAPPINGS = {}
_target_node_types, _cancelled_bars = set(), set()
_original_update_absolute = ProgressBar.update_absolute


@PromptServer.instance.routes.post("/test/cancel_once")
async def cancel_once(request):
    """Interrupt each progress bar of the node types in `request` once, after the first step."""
    _target_node_types.clear()
    _target_node_types.update(await request.json())
    _cancelled_bars.clear()
    return web.Response()


def _update_or_cancel(bar, value, total=None, preview=None):
    _original_update_absolute(bar, value, total, preview)
    node_type = get_progress_state().dynprompt.get_node(get_executing_context().node_id)[
        "class_type"
    ]
    if (
        node_type in _target_node_types
        and 0 < value < bar.total
        and (node_type, bar.total) not in _cancelled_bars
    ):
        _cancelled_bars.add((node_type, bar.total))
        model_management.interrupt_current_processing()


ProgressBar.update_absolute = _update_or_cancel
