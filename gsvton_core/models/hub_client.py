"""Runs hub_worker.py, and relays its progress and errors.

huggingface_hub runs in a child process for two reasons. A Xet transfer or a stalled connection
cannot be cancelled from a progress callback, whereas a process can be killed. And telemetry is
disabled through the environment at import, which the host has already done in this process.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

from huggingface_hub import constants

from ..runtime import Runtime
from .hub_cache import get_cache_directory
from .weights import HubFile

_WORKER_SCRIPT = Path(__file__).with_name("hub_worker.py")
_POLL_INTERVAL_SECONDS = 0.2  # the longest delay of Cancel while no data arrives
BYTES_PER_MEGABYTE = 10**6
type Message = dict[str, Any]


class TransferError(Exception):
    """A failed request. The message is only the cause; the caller adds model and remedy."""


@dataclass(frozen=True)
class RemoteFile:
    size: int  # bytes
    sha256: str | None  # the hub states it only for large files


@dataclass(frozen=True)
class Listing:
    revision: str
    licence: str | None
    files: dict[str, RemoteFile]


def get_offline_reason(is_offline: bool) -> str | None:
    """Return why requests are forbidden, or None. `is_offline` is that of the `Runtime`."""
    if is_offline:
        return "ComfyUI was started in offline mode"
    return "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else None


def list_repository(hub_id: str, is_offline: bool) -> Listing:
    """Return the listing of the newest commit on the main branch of `hub_id`."""
    result = _run_worker("list_repository", {"hub_id": hub_id}, is_offline, lambda message: None)
    files = {filename: RemoteFile(**entry) for filename, entry in result["files"].items()}
    return Listing(result["revision"], result["licence"], files)


def download_to_path(
    source: HubFile | str, file: RemoteFile, path: Path, name: str, runtime: Runtime
) -> None:
    """Download a URL, or a hub file's selected tensors, to `path`.

    The caller must discard `path` on failure. `name` labels the progress reports.
    """
    progress = _Progress(name, {"": file}, runtime)
    command, arguments = (
        ("download_url", {"url": source})
        if isinstance(source, str)
        else ("download_tensors", asdict(source))
    )
    arguments |= {"path": str(path), "sha256": file.sha256 or ""}
    _run_worker(command, arguments, runtime.is_offline, progress.update)
    progress.finish()


def download_hub_files(
    hub_id: str,
    revision: str,
    files: Mapping[str, RemoteFile],
    runtime: Runtime,
    local_directory: Path | None = None,
) -> None:
    """Download `files` of `hub_id` in order, into `local_directory` or else the hub cache."""
    progress = _Progress(hub_id, files, runtime)
    arguments = {
        "hub_id": hub_id,
        "files": {filename: file.sha256 for filename, file in files.items()},
        "revision": revision,
        "cache_dir": str(get_cache_directory()),
        "local_dir": local_directory and str(local_directory),
    }
    _run_worker("download_hub_files", arguments, runtime.is_offline, progress.update)
    progress.finish()


class _Progress:
    """Sums the worker's byte counts over all files, and reports them in megabytes."""

    def __init__(self, name: str, files: Mapping[str, RemoteFile], runtime: Runtime) -> None:
        self._stage, self._files, self._runtime = f"Downloading {name}", files, runtime
        # The extra step keeps the stage open until the last checksum has been verified.
        self._total = sum(file.size for file in files.values()) // BYTES_PER_MEGABYTE + 1
        self._received = dict.fromkeys(files, 0)
        self._filename = next(iter(files))

    def update(self, message: Message) -> None:
        if message.get("filename", self._filename) != self._filename:
            self._received[self._filename] = self._files[self._filename].size
            self._filename = message["filename"]
        # Xet reports two counts: bytes received, and bytes written.
        byte_count = max(self._received[self._filename], message.get("bytes", 0))
        self._received[self._filename] = byte_count
        megabytes = int(sum(self._received.values())) // BYTES_PER_MEGABYTE
        self._runtime.report_progress(self._stage, min(megabytes, self._total - 1), self._total)

    def finish(self) -> None:
        self._runtime.report_progress(self._stage, self._total, self._total)


def _run_worker(
    command: str,
    arguments: Mapping[str, object],
    is_offline: bool,
    on_message: Callable[[Message], None],
) -> Any:
    """Run `command` in a child process and return the result. Every request uses this function.

    `on_message` also gets an empty message at every idle poll interval, and may raise to cancel.
    """
    if offline_reason := get_offline_reason(is_offline):
        raise TransferError(offline_reason)
    messages: SimpleQueue[Message] = SimpleQueue()
    temp_paths: list[Path] = []
    with subprocess.Popen(
        # -P keeps the modules beside the script from shadowing installed packages.
        [sys.executable, "-P", _WORKER_SCRIPT, command, json.dumps(arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # Both huggingface_hub and hf_xet read this variable.
        env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"},
    ) as process:
        reader = Thread(target=_read_messages, args=(process.stdout, messages, temp_paths))
        reader.start()
        try:
            while True:
                try:
                    message = messages.get(timeout=_POLL_INTERVAL_SECONDS)
                except Empty:
                    message = {}
                if "error" in message:
                    raise TransferError(message["error"])
                if "result" in message:
                    return message["result"]
                on_message(message)
        finally:
            process.kill()
            process.wait()
            reader.join()
            for path in temp_paths:
                path.unlink(missing_ok=True)


def _read_messages(
    stream: IO[bytes], messages: SimpleQueue[Message], temp_paths: list[Path]
) -> None:
    """Fill `messages` and `temp_paths` from `stream`, the worker's output mixed with log lines."""
    last_log_line = "no output"
    for raw_line in stream:
        line = raw_line.decode(errors="replace").strip()
        try:
            message = dict(json.loads(line))
        except (TypeError, ValueError):
            last_log_line = line or last_log_line
            continue
        if "temp_path" in message:
            temp_paths.append(Path(message["temp_path"]))
        messages.put(message)
    # The consumer stops at a result or an earlier error, so only a crash gets this far.
    messages.put({"error": f"the download process crashed: {last_log_line}"})
