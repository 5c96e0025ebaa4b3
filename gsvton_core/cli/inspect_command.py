"""The `inspect` command, which shows how each product photo is read."""

import json
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import NothingFoundError, TryOnError
from ..garment.photo_reading import NotAGarmentError
from ..garment.preview import describe_spec, render_garment_preview
from ..garment.product_photo import GarmentHints, GarmentReader
from ..garment.prompts import NOT_A_GARMENT
from ..imaging.resample import downscale_image
from ..io.media.image_file import list_images, read_image, write_image
from ..pipeline.garment_files import read_garment
from ..runtime import Runtime
from ..storage.output_guard import OutputGuard, lock_output
from ..storage.redaction import redact_directories

_SUFFIXES = ".json", ".preview.jpg"
_PREVIEW_SIDE = 512  # pixels, of a photo that has no reading


def run_inspect(arguments: Namespace, runtime: Runtime) -> None:
    """Write a report and a preview for each photo. Raises `TryOnError` last if any failed."""
    paths = [
        photo
        for path in arguments.photos
        for photo in (list_images(path) if path.is_dir() else [path])
    ]
    if not paths:
        raise TryOnError(f"{arguments.photos[0]} holds no photos. Give photos of garments.")
    hints = GarmentHints(arguments.category, arguments.type, arguments.points)
    hints.validate()
    reader, stems = GarmentReader(runtime), _create_unique_stems(paths)
    guard, failure_count = OutputGuard(arguments.out, arguments.command, paths), 0
    with lock_output(arguments.out):
        guard.check_replaceable(stem + suffix for stem in stems for suffix in _SUFFIXES)
        for path, stem in zip(paths, stems, strict=True):
            report, preview = _inspect_photo(path, reader, hints)
            failure_count += report["confidence"] is None
            report = {"format_version": 1, "photo": path.name} | report
            report["confidence"] = report["confidence"] or 0.0
            report_name, preview_name = (stem + suffix for suffix in _SUFFIXES)
            with guard.stage_files([preview_name]) as staging:
                (staging / report_name).write_text(json.dumps(report, indent=2) + "\n", "utf-8")
                if preview is not None:
                    write_image(staging / preview_name, preview)
    if failure_count:
        raise TryOnError(
            f"{failure_count} of {len(paths)} photos could not be read. The results of the others "
            f"are in {arguments.out}."
        )


def _inspect_photo(
    path: Path, reader: GarmentReader, hints: GarmentHints
) -> tuple[dict[str, object], np.ndarray | None]:
    """Print and return the reading of `path`, and its preview. Confidence is None on a failure."""
    try:
        garment = read_garment(reader, path, hints=hints)
    except (TryOnError, OSError) as error:
        print(f"{path.name}: {error}")
        report: dict[str, object] = dict.fromkeys(("category", "type", "sleeve"), NOT_A_GARMENT)
        report |= {"measurements": {}, "confidence": None, "error": redact_directories(str(error))}
        if isinstance(error, NothingFoundError):
            return report | {"confidence": 0.0}, error.image
        if isinstance(error, NotAGarmentError):
            report["confidence"] = round(error.confidence, 2)
        with suppress(TryOnError, OSError):
            return report, downscale_image(read_image(path)[..., :3], _PREVIEW_SIDE).astype(
                np.uint8
            )
        return report, None
    print(f"{path.name}: {describe_spec(garment.spec)}{' (doubtful)' * bool(garment.doubts)}")
    report = garment.to_report() | {"points": garment.format_landmarks()}
    return report, render_garment_preview(garment, is_marked=True)


def _create_unique_stems(paths: list[Path]) -> list[str]:
    """Return the stem of each of `paths`. A repeated stem gets a counter from its second use."""
    counts, reserved = Counter[str](), {path.stem.casefold() for path in paths}
    stems = []
    for path in paths:
        key, stem = path.stem.casefold(), path.stem
        counts[key] += 1
        while counts[key] > 1 and stem.casefold() in reserved:
            stem = f"{stem}-{counts[key]}"
        reserved.add(stem.casefold())
        stems.append(stem)
    return stems
