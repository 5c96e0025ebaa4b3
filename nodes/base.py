"""The wrapper that adds the behaviour common to all nodes around each node's `execute`."""

from typing import Any, cast

from comfy_api.latest import io
from comfy_execution.utils import get_executing_context

from .cache_size import expose_tensors_to_cache
from .colour_management import convert_inputs_to_srgb
from .input_validation import validate_widget_values
from .messages import NOTICES_KEY, collect_messages
from .skipped_subject import SkippedSubject, create_skipped_outputs


def wrap_node(node_class: type[io.ComfyNode]) -> type[io.ComfyNode]:
    """Return the subclass of `node_class` to register with the host."""
    # A super() call would fail: the host runs `execute` on a rebuilt, locked copy of the class.
    define_node_schema = node_class.define_schema.__func__
    execute_node = node_class.execute.__func__

    def define_schema(cls: type[io.ComfyNode]) -> io.Schema:
        schema = define_node_schema(cls)
        # The host resends a cached node's `ui`, and so its notices, only if this flag is set.
        schema.has_intermediate_output = True
        if io.Hidden.dynprompt not in schema.hidden:
            schema.hidden = [*schema.hidden, io.Hidden.dynprompt]
        return schema

    def execute(cls: type[io.ComfyNode], /, **values: Any) -> io.NodeOutput:
        if any(isinstance(value, SkippedSubject) for value in values.values()):
            return io.NodeOutput(*create_skipped_outputs(cls))
        with collect_messages() as messages:
            values = validate_widget_values(cls, values)
            # Not Hidden.unique_id, which would make the node's id part of its cache key.
            node_id = get_executing_context().node_id
            values = convert_inputs_to_srgb(values, cls.hidden.dynprompt, node_id)
            output = execute_node(cls, **values)
        expose_tensors_to_cache(output.args)
        ui = output.ui or {}
        # Present even if empty: the host merges the `ui` of a list's items by the first one's keys.
        output.ui = (ui if isinstance(ui, dict) else ui.as_dict()) | {NOTICES_KEY: messages.notices}
        return output

    attributes = {
        "__module__": node_class.__module__,
        "define_schema": classmethod(define_schema),
        "execute": classmethod(execute),
    }
    return cast("type[io.ComfyNode]", type(node_class.__name__, (node_class,), attributes))
