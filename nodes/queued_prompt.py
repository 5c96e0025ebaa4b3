"""Gives `validate_inputs` the whole prompt that is being queued.

The host passes a node only its own typed values, and repeats the node's error once for each
parameter that `validate_inputs` declares. A node therefore declares one, and reads the rest here.
"""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from comfy_execution.graph_utils import is_link
from comfy_execution.utils import get_executing_context
from server import PromptServer

# The host calls prompt handlers and then validates in one task, so concurrent requests stay apart.
_queued_prompt: ContextVar[dict[str, Any] | None] = ContextVar("queued_prompt", default=None)
_PRIMITIVE_TYPES = "PrimitiveString", "PrimitiveStringMultiline", "PrimitiveBoolean"


def register_prompt_handler() -> None:
    def record_prompt(request: dict[str, Any]) -> dict[str, Any]:
        _queued_prompt.set(request.get("prompt"))
        return request

    PromptServer.instance.add_on_prompt_handler(record_prompt)


@dataclass(frozen=True)
class QueuedNode:
    prompt: dict[str, Any]
    node_id: str

    @property
    def class_type(self) -> str:
        return str(self.prompt[self.node_id]["class_type"])

    def get_source(self, input_name: str) -> QueuedNode | None:
        """Return the node that is linked to the input `input_name`, or None."""
        value: Any = self._get_inputs().get(input_name)
        return QueuedNode(self.prompt, value[0]) if is_link(value) else None

    def list_consumers(self, input_name: str) -> list[QueuedNode]:
        """Return the nodes whose input `input_name` is linked to this node."""
        nodes = [QueuedNode(self.prompt, node_id) for node_id in self.prompt]
        return [node for node in nodes if node.get_source(input_name) == self]

    def get_value(self, input_name: str, default: Any = None) -> Any:
        """Return the literal value, `default` if it is absent, or None if a node computes it."""
        if (source := self.get_source(input_name)) is None:
            return self._get_inputs().get(input_name, default)
        is_literal = source.class_type in _PRIMITIVE_TYPES and not source.get_source("value")
        return source.get_value("value") if is_literal else None

    def _get_inputs(self) -> dict[str, Any]:
        return self.prompt[self.node_id].get("inputs", {})


def get_queued_node() -> QueuedNode | None:
    """Return the node under validation, or None if the prompt bypassed the HTTP API."""
    prompt = _queued_prompt.get()
    return QueuedNode(prompt, get_executing_context().node_id) if prompt else None
