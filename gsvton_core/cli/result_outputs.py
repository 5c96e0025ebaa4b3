"""Applies the output guard to the --out of a command that writes a dressed result."""

from argparse import Namespace
from contextlib import AbstractContextManager
from pathlib import Path

from ..pipeline.preview_settings import DEFAULT_PREVIEWS, PreviewSettings
from ..pipeline.result_files import is_legacy_dress_file, list_optional_names, list_result_names
from ..storage.output_guard import OutputGuard, guard_directory
from ..viewer.page import VIEWER_NAME
from .outputs import list_input_paths


def guard_output_result(
    arguments: Namespace, method: str, previews: PreviewSettings = DEFAULT_PREVIEWS
) -> AbstractContextManager[Path]:
    """Return a context manager that guards `arguments.out` for the result files of `method`.

    `dress` and `demo` may overwrite each other's result.
    """
    names = [*list_result_names(method, previews=previews), VIEWER_NAME]
    return guard_directory(
        create_result_guard(arguments), names, list_optional_names(arguments.out)
    )


def create_result_guard(arguments: Namespace, subdirectory: str = "") -> OutputGuard:
    """Return the guard of a dressed result in `subdirectory` of `arguments.out`."""
    inputs = list_input_paths(arguments)
    return OutputGuard(arguments.out / subdirectory, "dress", inputs, is_legacy_dress_file)
