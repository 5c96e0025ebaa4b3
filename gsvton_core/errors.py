"""User-facing exceptions. Each message names the cause and the remedy."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Native libraries report a failed allocation as a RuntimeError, OSError or ImportError, with these
# messages. Windows calls it error 1455, "The paging file is too small".
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"out of memory|not enough memory|(can't|cannot|failed to|unable to) allocate|bad[_ ]alloc"
    r"|paging file is too small|error 1455",
    re.IGNORECASE,
)


class TryOnError(Exception):
    """An error whose message is shown to the user verbatim, without a traceback."""


class NothingFoundError(TryOnError):
    """A detection failure, with a uint8 diagnostic image of what was detected instead."""

    def __init__(self, message: str, image: Any) -> None:
        super().__init__(message)
        self.image = image


def iter_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error`, then each exception in its `__cause__` or `__context__` chain."""
    seen_ids = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen_ids:
        seen_ids.add(id(cause))
        yield cause
        cause = cause.__cause__ if cause.__suppress_context__ else cause.__context__


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a failed allocation caused `error`, even if a library wrapped it."""
    return any(
        isinstance(cause, MemoryError)
        or (isinstance(cause, OSError) and cause.errno == errno.ENOMEM)
        or _OUT_OF_MEMORY_PATTERN.search(str(cause))
        for cause in iter_causes(error)
    )


@contextmanager
def require_library(package: str, purpose: str) -> Iterator[None]:
    """Wrap a lazy import of `package`. On failure, raise `TryOnError` for the job `purpose`."""
    try:
        yield
    except (ImportError, OSError) as error:
        if is_out_of_memory(error):
            raise TryOnError(
                f"There is not enough free memory to load {package}. Close other programs and "
                "retry."
            ) from error
        raise TryOnError(
            f"{purpose} needs {package}, which did not load ({error}). Install requirements.txt; "
            "on Linux also the system packages libgl1, libglib2.0-0, libegl1 and libgles2."
        ) from error
