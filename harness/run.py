"""The state of one prompt execution, accumulated from the host's WebSocket events."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class Run:
    names: Mapping[str, str] = field(default_factory=dict)  # node names by node id
    status: str = ""
    error: str = ""
    last_node: str = ""
    outputs: dict[str, Any] = field(default_factory=dict)
    cached: set[str] = field(default_factory=set)
    progressed: set[str] = field(default_factory=set)
    texts: dict[str, str] = field(default_factory=dict)  # each node's notices, one per line
    stages: dict[str, str] = field(default_factory=dict)  # each node's latest stage, or ""
    seconds: dict[str, float] = field(default_factory=dict)  # duration of each executed node
    previews: int = 0
    _node_start_time: float = 0.0

    def assert_success(self) -> Self:
        assert self.status == "execution_success", self.error
        return self

    def handle_message(self, message: str | bytes) -> None:
        if isinstance(message, str):
            event = json.loads(message)
            self._handle_event(event["type"], event["data"])
        else:
            self.previews += 1

    def _handle_event(self, event_type: str, data: dict[str, Any]) -> None:
        if event_type == "executed":
            self.outputs[self._get_node_name(data["node"])] = data["output"]
            if "gsvton_notices" in (output := data["output"] or {}):
                self.texts[self._get_node_name(data["node"])] = "\n".join(output["gsvton_notices"])
        elif event_type == "gsvton_messages":
            self.texts[self._get_node_name(data["node"])] = "\n".join(data["notices"])
            self.stages[self._get_node_name(data["node"])] = data["stage"]
        elif event_type == "execution_cached":
            self.cached = set(map(self._get_node_name, data["nodes"]))
        elif event_type == "progress":
            self.progressed.add(self._get_node_name(data["node"]))
        elif event_type == "executing" and data["node"]:
            self._record_duration()
            self.last_node = self._get_node_name(data["node"])
        elif event_type in ("execution_success", "execution_error", "execution_interrupted"):
            self._record_duration()
            self.status, self.error = event_type, data.get("exception_message", "")

    def _record_duration(self) -> None:
        start_time, self._node_start_time = self._node_start_time, time.perf_counter()
        if self.last_node:
            self.seconds[self.last_node] = self._node_start_time - start_time

    def _get_node_name(self, node_id: str) -> str:
        return self.names.get(node_id, node_id)
