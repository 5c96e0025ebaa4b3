"""The stage, notices and error cause of one node execution. web/messages.js displays them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from comfy_execution.utils import get_executing_context
from server import PromptServer

from ..gsvton_core.errors import TryOnError

NOTICES_KEY = "gsvton_notices"  # in a node's `ui` output
_EVENT_TYPE = "gsvton_messages"
_MAX_NOTICE_COUNT = 50  # per execution; bounds the events and the browser's storage
_OVERFLOW_NOTICE = "There are more notices in ComfyUI's log."


class NodeMessages:
    """Sends every change to the client at once, because a node that fails returns no `ui`."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self._stage = self._error = ""
        self._context = get_executing_context()

    def add_notice(self, notice: str) -> None:
        if len(self.notices) >= _MAX_NOTICE_COUNT:
            notice = _OVERFLOW_NOTICE
        if notice not in self.notices:
            self.notices.append(notice)
            self.send_update()

    def set_stage(self, stage: str) -> None:
        """Display `stage` as the step in progress. An empty `stage` removes the line."""
        if stage != self._stage:
            self._stage = stage
            self.send_update()

    def set_error(self, error: Exception) -> None:
        is_expected = isinstance(error, TryOnError)
        self._error = str(error) if is_expected else f"{type(error).__name__}: {error}"
        self.send_update()

    def send_update(self) -> None:
        notices = list(self.notices)  # the event is serialised later, on another thread
        self.send_event(_EVENT_TYPE, stage=self._stage, notices=notices, error=self._error)

    def send_event(self, event_type: str, **data: Any) -> None:
        """Send this node's WebSocket event `event_type`, with `data`, to the prompt's client."""
        server = PromptServer.instance
        # With no client id the host would broadcast the event to every open page.
        if self._context and server.client_id is not None:
            data |= {"node": self._context.node_id, "prompt_id": self._context.prompt_id}
            server.send_sync(event_type, data, server.client_id)


_current_messages: ContextVar[NodeMessages | None] = ContextVar("messages", default=None)


def get_current_messages() -> NodeMessages:
    """Return the executing node's messages, or an empty collection outside `execute`."""
    return _current_messages.get() or NodeMessages()


@contextmanager
def collect_messages() -> Iterator[NodeMessages]:
    """Replace the messages on the executing node with those of the enclosed block."""
    messages = NodeMessages()
    token = _current_messages.set(messages)
    messages.send_update()
    try:
        yield messages
    except Exception as error:
        messages.set_error(error)
        raise
    finally:
        messages.set_stage("")
        _current_messages.reset(token)
