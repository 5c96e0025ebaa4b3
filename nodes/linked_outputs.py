"""Tells a node which of its outputs the running prompt uses, so that it can omit the others.

The host's cache key ignores a node's consumers. A node that omits outputs must therefore return
the result of `find_linked_outputs` from `fingerprint_inputs`.
"""

from comfy_api.latest import io
from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context
from server import PromptServer


def find_linked_outputs(node_class: type[io.ComfyNode]) -> list[str]:
    """Return the ids of the executing node's linked outputs, or all ids if the links are unknown.

    They are unknown for a node that another node's expansion created. The prompt is read from the
    queue, because the host passes no hidden inputs to `fingerprint_inputs`.
    """
    output_ids = [output.id for output in node_class.define_schema().outputs]
    context = get_executing_context()
    running_items, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    prompts = {prompt_id: prompt for _, prompt_id, prompt, *_ in running_items}
    if context is None or context.node_id not in (prompt := prompts.get(context.prompt_id, {})):
        return output_ids
    linked_indices = {
        value[1]
        for node in prompt.values()
        for value in node.get("inputs", {}).values()
        if is_link(value) and value[0] == context.node_id
    }
    return [output_id for index, output_id in enumerate(output_ids) if index in linked_indices]
