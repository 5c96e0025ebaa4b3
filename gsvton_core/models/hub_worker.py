"""The child process that makes every network request, through huggingface_hub.

Usage: python hub_worker.py COMMAND ARGUMENTS_JSON

It writes one JSON object per line: {"filename": NAME} before each hub file, {"temp_path": PATH}
and {"bytes": N} during a transfer, and finally {"result": ...} or {"error": CAUSE}.
It runs as a script, so it imports nothing from this package.
"""

import errno
import hashlib
import io
import json
import os
import sys
from pathlib import Path
from typing import Any, BinaryIO

from huggingface_hub import HfApi, constants, errors, hf_hub_download, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]
from tqdm import tqdm

_LISTING_TIMEOUT_SECONDS = 30  # the library's default is to wait indefinitely
# Users set huge timeouts to disable them, but poll() overflows at 2**31 milliseconds.
_MAX_TIMEOUT_SECONDS = 24 * 60 * 60
_LENGTH_FIELD_BYTES = 8  # a safetensors file starts with the length of its JSON header
_TOKEN_REMEDY = "set HF_TOKEN or run 'hf auth login'"


class ChecksumError(Exception):
    def __init__(self) -> None:
        super().__init__("the file that the server sent has the wrong SHA-256 checksum")


def emit_message(**message: object) -> None:
    try:
        os.write(sys.stdout.fileno(), f"\n{json.dumps(message)}\n".encode())
    except OSError:
        # The parent has died. An exception would be discarded in a Xet callback thread.
        os._exit(1)


class ProgressEmitter(tqdm):
    """Reports the current file's received byte count to the parent, without a progress bar."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})
        emit_message(bytes=self.n)

    def update(self, n: float | None = 1) -> None:
        self.n += n or 0
        emit_message(bytes=self.n)


def report_temp_file(event: str, arguments: tuple[Any, ...]) -> None:
    """Emit the path in `arguments` if the audit `event` opens an .incomplete file.

    huggingface_hub does not expose the random name of this temporary file, which the parent has to
    delete after killing this process.
    """
    if event == "open" and str(arguments[0]).endswith(".incomplete"):
        emit_message(temp_path=str(arguments[0]))


def has_checksum(path: Path, sha256: str) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


def list_repository(hub_id: str) -> dict[str, Any]:
    info = HfApi().model_info(hub_id, files_metadata=True, timeout=_LISTING_TIMEOUT_SECONDS)
    return {
        "revision": info.sha,
        "licence": info.card_data.license if info.card_data else None,
        "files": {
            file.rfilename: {"size": file.size or 0, "sha256": file.lfs and file.lfs.sha256}
            for file in info.siblings or ()
        },
    }


def download_hub_files(hub_id: str, files: dict[str, str | None], **options: Any) -> None:
    """Download `files` from `hub_id`, passing `options` to `hf_hub_download`.

    `files` maps each filename to the SHA-256 to verify, or to None if that is unknown.
    """
    sys.addaudithook(report_temp_file)
    for filename, sha256 in files.items():
        # The library compares only sizes, and links a blob that is already cached unread.
        for force_download in False, True:
            emit_message(filename=filename)
            path = Path(
                hf_hub_download(
                    hub_id,
                    filename,
                    force_download=force_download,
                    tqdm_class=ProgressEmitter,
                    **options,
                )
            )
            if sha256 is None or has_checksum(path, sha256):
                break
        else:
            path.resolve().unlink()
            path.unlink(missing_ok=True)
            raise ChecksumError


def download_url(url: str, path: str, sha256: str) -> None:
    """Download `url` to `path`, and raise `ChecksumError` unless the file matches `sha256`.

    No headers are passed, so the hub token is not sent to other servers.
    """
    with Path(path).open("wb") as file:
        http_get(url, file, tqdm_class=ProgressEmitter)
    if not has_checksum(Path(path), sha256):
        raise ChecksumError


def download_tensors(
    hub_id: str, revision: str, filename: str, tensor_prefix: str, path: str, sha256: str
) -> None:
    """Write the tensors of a hub safetensors file that start with `tensor_prefix` to `path`.

    They must be adjacent in that file. Raises `ChecksumError` unless the result matches `sha256`.
    """
    url = hf_hub_url(hub_id, filename, revision=revision)

    def copy_range(file: BinaryIO, start: int, length: int) -> None:
        headers = build_hf_headers() | {"Range": f"bytes={start}-{start + length - 1}"}
        http_get(url, file, headers=headers, expected_size=length, tqdm_class=ProgressEmitter)

    def read_range(start: int, length: int) -> bytes:
        copy_range(buffer := io.BytesIO(), start, length)
        return buffer.getvalue()

    header_length = int.from_bytes(read_range(0, _LENGTH_FIELD_BYTES), "little")
    entries = json.loads(read_range(_LENGTH_FIELD_BYTES, header_length))
    tensors = {name: entry for name, entry in entries.items() if name.startswith(tensor_prefix)}
    offsets = [offset for entry in tensors.values() for offset in entry["data_offsets"]]
    for entry in tensors.values():
        entry["data_offsets"] = [offset - min(offsets) for offset in entry["data_offsets"]]
    header = json.dumps(tensors).encode()
    header += b" " * (-len(header) % _LENGTH_FIELD_BYTES)  # aligns the tensors
    with Path(path).open("wb") as file:
        file.write(len(header).to_bytes(_LENGTH_FIELD_BYTES, "little") + header)
        start = _LENGTH_FIELD_BYTES + header_length + min(offsets)
        copy_range(file, start, max(offsets) - min(offsets))
    if not has_checksum(Path(path), sha256):
        raise ChecksumError


def describe_error(error: BaseException) -> str:
    match error:
        case errors.LocalEntryNotFoundError(__cause__=BaseException() as cause):
            return describe_error(cause)
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set"
        case errors.GatedRepoError():
            return f"it is gated: accept its terms on its hub page, then {_TOKEN_REMEDY}"
        case errors.RepositoryNotFoundError():
            return f"the hub has no such public model; for a private one, {_TOKEN_REMEDY}"
        case errors.HfHubHTTPError(response=response):
            return f"the server answered {response.status_code} {response.reason_phrase}"
        # The base error of whichever HTTP client the installed huggingface_hub uses.
        case errors.HTTPError():  # type: ignore[attr-defined]
            return f"the connection failed: {str(error) or type(error).__name__}"
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return "the disk is full"
        case MemoryError() | OSError(errno=errno.ENOMEM):
            return "there is not enough free memory"
    return str(error).strip().partition("\n")[0] or type(error).__name__


def main() -> None:
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    commands: dict[str, Any] = {
        command.__name__: command
        for command in (list_repository, download_hub_files, download_url, download_tensors)
    }
    try:
        emit_message(result=commands[sys.argv[1]](**json.loads(sys.argv[2])))
    # Xet raises plain RuntimeError and OSError.
    except Exception as error:
        emit_message(error=describe_error(error))


if __name__ == "__main__":
    main()
