"""A loopback server with the parts of the hub's API that a download uses, and injectable faults."""

import hashlib
import json
import os
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

COMMIT = "c0" * 20
LISTED_FILE_BYTES = 10**8  # the size in listings, so that totals are round numbers of gigabytes
STALL_TIMEOUT_SECONDS = 30


class MockHub(ThreadingHTTPServer):
    """Serves `files` under every hub id, and under /storage/."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []
        self.error_code, self.uses_xet = None, False
        self.drop_after_bytes, self.drop_count = 0, 0
        self.is_stalled, self.stalled_suffix, self.stalled_at = False, "", None
        self.client_disconnected = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        hub = self.server
        hub.requests.append(
            SimpleNamespace(method=self.command, path=self.path, headers=self.headers)
        )
        filename = self.path.partition(f"/resolve/{COMMIT}/")[2] or self.path[len("/storage/") :]
        if hub.error_code:
            self.send(401, b"", {"X-Error-Code": hub.error_code})
        elif self.path == "/xet-token":
            headers = {
                "X-Xet-Cas-Url": hub.endpoint,
                "X-Xet-Access-Token": "test",
                "X-Xet-Token-Expiration": int(time.time()) + 3600,
            }
            self.send(200, b"{}", headers)
        elif self.path.startswith("/api/models/"):
            self.send_listing()
        elif self.command == "GET" and hub.is_stalled and self.path.endswith(hub.stalled_suffix):
            self.send_stalled_response()
        elif filename in hub.files:
            self.send_file(hub.files[filename])
        else:
            self.send(404, b"", {})

    do_GET = do_HEAD = do_POST = handle_request

    def send(self, status, body, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def send_listing(self):
        siblings = [
            {
                "rfilename": filename,
                "size": LISTED_FILE_BYTES,
                "lfs": {"sha256": hashlib.sha256(content).hexdigest(), "size": 0, "pointerSize": 0},
            }
            for filename, content in self.server.files.items()
        ]
        card = {"license": "cc-by-nc-4.0"}
        listing = {"id": "any/id", "sha": COMMIT, "siblings": siblings, "cardData": card}
        self.send(200, json.dumps(listing).encode(), {})

    def send_file(self, content):
        hub, sha256 = self.server, hashlib.sha256(content).hexdigest()
        headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{sha256}"'}
        if hub.uses_xet:
            headers |= {"X-Xet-Hash": sha256, "X-Xet-Refresh-Route": f"{hub.endpoint}/xet-token"}
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        start, stop = int(first), int(last) + 1 if last else len(content)
        if is_partial := (start, stop) != (0, len(content)):
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
        body = content[start:stop]
        headers["Content-Length"] = len(body)
        if self.command == "GET" and hub.drop_count:
            hub.drop_count -= 1
            body = body[: hub.drop_after_bytes]
        self.send(206 if is_partial else 200, body, headers)

    def send_stalled_response(self):
        self.send(200, b"{", {"Content-Length": 1000})
        self.server.stalled_at = time.monotonic()
        self.connection.settimeout(STALL_TIMEOUT_SECONDS)
        with suppress(ConnectionError):
            self.connection.recv(1)
        self.server.client_disconnected.set()


@contextmanager
def serve_hub(monkeypatch, tmp_path):
    """Directs huggingface_hub, here and in child processes, to a new server and an empty cache."""
    for name in list(os.environ):
        if name.startswith("HF_") or name in ("DO_NOT_TRACK", "DISABLE_TELEMETRY"):
            monkeypatch.delenv(name)
    with MockHub() as hub:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", hub.endpoint)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


def list_files(directory):
    paths = (path for path in directory.rglob("*") if not path.is_dir())
    return sorted(path.relative_to(directory).as_posix() for path in paths)
