"""Drapes one garment in several sizes, and writes the files that compare them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..errors import TryOnError
from ..garment.garment import Garment
from ..garment.size_choice import SizeChoice
from ..io.media.image_file import write_image
from ..io.products.product_list import create_directory_name
from ..pattern.size_selection import SizeTooSmallError
from ..runtime import Runtime
from ..scene.subject import Subject
from .dress import TryOnResult
from .previews import render_close_up_row
from .try_on_config import TryOnConfig

SIZE_RUN_FILE_NAMES = _SUMMARY_NAME, _COMPARISON_NAME = "sizes.json", "sizes.jpg"
_CLOSE_UP_COUNT = 3  # views in a row of `render_close_up_row`
_LABEL_POSITION, _LABEL_FONT_SIZE = (16, 10), 40  # pixels


@dataclass(frozen=True, eq=False)
class SizeRun:
    """The outcome of each size, by name and in the requested order."""

    results: Mapping[str, TryOnResult]
    errors: Mapping[str, TryOnError]

    @property
    def failed_names(self) -> list[str]:
        """The sizes without a result, other than those that cannot close."""
        return [
            name for name, error in self.errors.items() if not isinstance(error, SizeTooSmallError)
        ]


def drape_sizes(
    subject: Subject,
    garment: Garment,
    config: TryOnConfig,
    choices: Sequence[SizeChoice],
    runtime: Runtime,
) -> SizeRun:
    """Drape each of `choices`. The error of one size is recorded, and the others still run."""
    results, errors = dict[str, TryOnResult](), dict[str, TryOnError]()
    for choice in choices:
        size_config = replace(config, style=replace(config.style, size=choice))
        try:
            results[choice.name] = size_config.create_try_on_function(runtime)(subject, garment)
        except TryOnError as error:
            errors[choice.name] = error
    return SizeRun(results, errors)


def write_size_summary(output_directory: Path, run: SizeRun) -> None:
    """Write `SIZE_RUN_FILE_NAMES` to the staging `output_directory`. `run` must have a result."""
    summary = {
        "format_version": 1,
        "dressed": [
            {"directory": create_directory_name(name)}
            | {key: value for key, value in result.size_report.items() if key != "sizes"}
            for name, result in run.results.items()
        ],
        "omitted": [
            {"name": name, "is_too_small": name not in run.failed_names, "reason": str(error)}
            for name, error in run.errors.items()
        ],
    }
    (output_directory / _SUMMARY_NAME).write_text(
        json.dumps(summary, indent=2) + "\n", encoding="utf-8"
    )
    columns = [_render_size_column(result) for result in run.results.values()]
    write_image(output_directory / _COMPARISON_NAME, np.hstack(columns))


def _render_size_column(result: TryOnResult) -> np.ndarray:
    """Return the close-ups of `result` above one another, under the name of its size."""
    row = render_close_up_row(result.subject, result.category)
    image = Image.fromarray(np.vstack(np.hsplit(row, _CLOSE_UP_COUNT)))
    label = result.size_report["name"]
    ImageDraw.Draw(image).text(_LABEL_POSITION, label, "black", font_size=_LABEL_FONT_SIZE)
    return np.asarray(image)
