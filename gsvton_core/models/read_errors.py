"""Translates a failure to load a model file into an error that names the root cause."""

import errno
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import TryOnError, is_out_of_memory, iter_causes

_MAX_REASON_LENGTH = 160  # characters; some loaders quote a whole configuration


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Translate any error in loading `path` to `TryOnError`; the parsers share no error type."""
    try:
        yield
    except TryOnError:
        raise
    except Exception as error:
        raise TryOnError(_describe_read_error(path, error)) from error


def summarize_error(error: BaseException) -> str:
    """Return the type and the first message line of `error`, truncated."""
    return f"{type(error).__name__}: {error}".splitlines()[0][:_MAX_REASON_LENGTH]


def _describe_read_error(path: Path, error: Exception) -> str:
    if is_out_of_memory(error):
        return f"There is not enough free memory to load {path}. Close other programs and retry."
    for cause in iter_causes(error):
        if isinstance(cause, ImportError):
            return (
                f"{path} needs a library that did not load ({summarize_error(cause)}). "
                "Install requirements.txt."
            )
        # A seek in a truncated archive fails with EINVAL, and safetensors sets no errno.
        if isinstance(cause, PermissionError) or (
            isinstance(cause, OSError) and cause.errno not in (None, errno.EINVAL)
        ):
            return f"{path} cannot be opened ({cause.strerror or cause})."
    if isinstance(error, pickle.UnpicklingError):
        return f"{path} holds more than plain weights, so it is not loaded."
    # In the hub cache `path` is a link, and the damaged data is its target.
    target = path.resolve() if path.is_symlink() else "it"
    return f"{path} cannot be read ({summarize_error(error)}). Delete {target} and fetch it again."
