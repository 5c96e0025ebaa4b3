"""A real ComfyUI on loopback with the pack installed, driven through its HTTP API."""

import json
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener

import websocket

from .run import Run

PACK_DIRECTORY = Path(__file__).resolve().parents[1]
PACK_NAME = "ComfyUI-GS-VTON"
type Prompt = dict[str, dict[str, Any]]
_no_proxy_opener = build_opener(ProxyHandler({}))


@dataclass
class Server:
    base: Path
    port: int
    pid: int
    on_run: Callable[[], object] = lambda: None  # called before `run` queues a prompt

    def call(self, route: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{self.port}/{route}", data)
        with _no_proxy_opener.open(request, timeout=60) as response:
            content = response.read()
        return json.loads(content) if content else None

    def run(self, prompt: Prompt, cancel_on_preview: bool = False) -> Run:
        self.on_run()
        client_id, run = uuid.uuid4().hex, Run()
        url = f"ws://127.0.0.1:{self.port}/ws?clientId={client_id}"
        with closing(websocket.create_connection(url, 900, http_no_proxy=["*"])) as events:
            try:
                response = self.call("prompt", {"prompt": prompt, "client_id": client_id})
            except HTTPError as error:
                return Run(status="refused", error=error.read().decode())
            assert not response["node_errors"], response["node_errors"]
            while not run.status:
                run.handle_message(events.recv())
                if cancel_on_preview and run.previews:
                    self.call("interrupt", {})
                    cancel_on_preview = False
        return run

    def get_file_path(self, entry: Mapping[str, str]) -> Path:
        return self.base / entry["type"] / entry["subfolder"] / entry["filename"]

    def is_responding(self) -> bool:
        try:
            return bool(self.call("system_stats"))
        except (URLError, ConnectionError):
            return False


def create_node(class_type: str, /, **inputs: object) -> dict[str, Any]:
    return {"class_type": class_type, "inputs": inputs}


def _get_offline_flag(host: Path) -> str:
    """Return the flag that blocks external requests, whose name depends on `host`'s version."""
    options = (host / "comfy" / "cli_args.py").read_text(encoding="utf-8")
    return "--offline" if '"--offline"' in options else "--disable-api-nodes"


@contextmanager
def start_server(host: Path, base: Path, extra_paths: Mapping[str, str]) -> Iterator[Server]:
    """Start the ComfyUI in `host`, and kill the process when the context exits.

    `extra_paths` is a section of extra_model_paths.yaml.
    """
    for name in "custom_nodes", "user", "input":
        (base / name).mkdir(exist_ok=True)
    if not (link := base / "custom_nodes" / PACK_NAME).exists():
        link.symlink_to(PACK_DIRECTORY, target_is_directory=True)
    (paths_file := base / "paths.yaml").write_text(json.dumps({"owner": extra_paths}))
    with socket.create_server(("127.0.0.1", 0)) as port_socket:
        port = port_socket.getsockname()[1]
    command = [
        *(sys.executable, "main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(port)),
        *(_get_offline_flag(host), "--disable-auto-launch", "--base-directory", str(base)),
        *("--database-url", "sqlite:///:memory:", "--extra-model-paths-config", str(paths_file)),
    ]
    log_path = base / "server.log"
    with (
        log_path.open("wb") as log_file,
        subprocess.Popen(command, cwd=host, stdout=log_file, stderr=log_file) as process,
    ):
        try:
            server, deadline = Server(base, port, process.pid), time.monotonic() + 300
            while not server.is_responding():
                assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.2)
            yield server
        finally:
            process.kill()
