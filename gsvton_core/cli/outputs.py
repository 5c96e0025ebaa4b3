"""Applies the output guard to a command's --out."""

from argparse import Namespace
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from ..errors import TryOnError
from ..io.splat.splat_file import get_output_format
from ..storage.output_guard import OutputGuard, guard_directory, guard_file


def list_input_paths(arguments: Namespace) -> list[Path]:
    """Return every path in `arguments`, other than the output path."""
    options = vars(arguments).items()
    return [value for name, value in options if name != "out" and isinstance(value, Path)]


def guard_output_file(
    arguments: Namespace, suffix: str, reason: str
) -> AbstractContextManager[Path]:
    if arguments.out.suffix.lower() != suffix:
        raise TryOnError(f"{arguments.out} must end in {suffix}, {reason}.")
    return guard_file(arguments.out, arguments.command, list_input_paths(arguments))


def guard_output_splat(arguments: Namespace) -> AbstractContextManager[Path]:
    get_output_format(arguments.out)
    return guard_file(arguments.out, arguments.command, list_input_paths(arguments))


def guard_output_images(
    arguments: Namespace, names: Iterable[str], photo_paths: Iterable[Path]
) -> AbstractContextManager[Path]:
    inputs = [*list_input_paths(arguments), *photo_paths]
    return guard_directory(OutputGuard(arguments.out, arguments.command, inputs), names)
