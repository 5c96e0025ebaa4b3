"""Playwright driver for the ComfyUI frontend in headless Chromium."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, Playwright, sync_playwright

from .run import Run
from .server import PACK_NAME, Prompt, Server

_drivers: list[Playwright] = []  # the running driver, if any
_CHROMIUM_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-quic"),
    *("--disable-sync", "--no-first-run", "--disable-accelerated-2d-canvas"),
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-gpu-compositing"),
]
_ERROR_TOAST = ".p-toast-message-error, [data-toast-kind=error]"  # frontends 1.47 and 1.62
_UPLOAD_TIMEOUT = 300  # seconds; ample for a whole capture over loopback
_SETTINGS = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Minimap.Visible": False,
    "LiteGraph.Canvas.MinFontSizeForLOD": 0,
}


def find_chromium() -> str | None:
    return shutil.which(os.environ.get("GSVTON_TEST_BROWSER", "chromium"))


class Canvas:
    """Frontend driver. Nodes are addressed by custom title, or by type without `GSVTON_`."""

    def __init__(self, page: Page, server: Server) -> None:
        self.page, self.server = page, server
        self.errors: list[str] = []  # uncaught JavaScript exceptions
        self._run = Run()
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        page.on(
            "websocket", lambda ws: ws.on("framereceived", lambda m: self._run.handle_message(m))
        )
        page.add_init_script(path=Path(__file__).with_name("canvas.js"))
        server.call("settings", _SETTINGS)
        self.load_page()
        server.on_run = self.pause_rendering  # the page animates while any client's prompt runs

    def load_page(self) -> None:
        """Load or reload the frontend, which restores the workflow that was open."""
        self.page.goto(f"http://127.0.0.1:{self.server.port}")
        self.page.wait_for_function("window.app?.extensionManager?.workflow.activeWorkflow")

    def call(self, function_name: str, *arguments: object) -> Any:
        """Return the result of canvas.js's `function_name`, called with `arguments` in the page.

        Rendering resumes first, if it is paused.
        """
        script = f"args => (harness.setDrawing(true), harness.{function_name}(...args))"
        return self.page.evaluate(script, list(arguments))

    def open(self, workflow: str, **changes: Mapping[str, object]) -> None:
        """Open the template named `workflow` and apply `changes`, widget values by node name."""
        self.call("openWorkflow", f"/workflow_templates/{PACK_NAME}/{workflow}.json")
        self.set_widgets(**changes)

    def set_widgets(self, **changes: Mapping[str, object]) -> None:
        self.call("setWidgetValues", changes)

    def load_workflow_prompt(self, workflow: str, **changes: Mapping[str, object]) -> Prompt:
        """Open `workflow` and return its API prompt, keyed by node name instead of node id."""
        self.open(workflow, **changes)
        prompt: Prompt = self.call("getPrompt")
        return prompt

    def upload(self, name: str, path: Path) -> None:
        """Upload `path` with the button of node `name` and wait until its combo value changes."""
        previous_value = self.call("getFirstWidgetValue", name)
        self.call("zoomToNodes", name)
        self.page.wait_for_timeout(300)
        with self.page.expect_file_chooser() as chooser:
            if self.page.locator(".lg-node").count():
                self.page.locator(".lg-node").get_by_role("button", name="upload a").click()
            else:
                self.page.mouse.click(*self.call("getButtonPosition", name))
        chooser.value.set_files(path)
        toast, deadline = self.page.locator(_ERROR_TOAST), time.monotonic() + _UPLOAD_TIMEOUT
        while self.call("getFirstWidgetValue", name) == previous_value:
            if toast.count():
                cause = toast.inner_text()
                toast.get_by_role("button", name="Close").click()
                toast.wait_for(state="detached")
                raise ValueError(cause)
            if time.monotonic() > deadline:
                raise TimeoutError(f"{name} did not list {path.name} in {_UPLOAD_TIMEOUT} s.")
            self.page.wait_for_timeout(100)

    def press_run(self) -> Run:
        self._run = run = Run(self.call("getNodeNames"))
        with self.page.expect_response("**/api/prompt") as response_info:
            self.page.get_by_test_id("queue-button").click()
        if not response_info.value.ok or response_info.value.json()["node_errors"]:
            return Run(status="refused", error=response_info.value.text())
        self.pause_rendering()
        while not run.status:
            self.page.wait_for_timeout(250)
        self.call("setDrawing", True)
        return run

    def pause_rendering(self) -> None:
        """Suspend rendering until the next `call`. In software it occupies most of two cores."""
        self.page.evaluate("harness.setDrawing(false)")

    def use_vue(self, is_enabled: bool) -> None:
        self.call("setSetting", "Comfy.VueNodes.Enabled", is_enabled)


@contextmanager
def launch_chromium(flags: list[str]) -> Iterator[Browser]:
    """Yield a browser. Nested calls share one driver, because a thread cannot start a second."""
    with ExitStack() as stack:
        if not _drivers:
            _drivers.append(stack.enter_context(sync_playwright()))
            stack.callback(_drivers.clear)
        with _drivers[0].chromium.launch(executable_path=find_chromium(), args=flags) as browser:
            yield browser


@contextmanager
def open_canvas(server: Server) -> Iterator[Canvas]:
    with launch_chromium(_CHROMIUM_FLAGS) as browser:
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(60_000)
        yield Canvas(page, server)
