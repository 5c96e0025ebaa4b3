"""Scores how product photos are read, writes a contact sheet, and times the reading.

Home photos carry their data set's class. The labels in garment_labels.csv are model-labelled.
"""

import argparse
import csv
import hashlib
import statistics
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.errors import TryOnError
from gsvton_core.garment.garment import Garment
from gsvton_core.garment.garment_types import GARMENT_TYPES
from gsvton_core.garment.photo_reading import NotAGarmentError, ProductPhoto
from gsvton_core.garment.preview import describe_spec, render_garment_preview
from gsvton_core.garment.product_photo import GarmentReader
from gsvton_core.garment.prompts import NOT_A_GARMENT
from gsvton_core.io.media.image_file import read_image, write_image
from gsvton_core.models.sam import Segmenter
from gsvton_core.runtime import Runtime

from .common import measure_median_seconds

_LABELS_PATH = Path(__file__).with_name("garment_labels.csv")
# The types that each class of the home photos includes.
_TYPES_BY_CLASS = {
    "dress": ("dress",),
    "hat": (NOT_A_GARMENT,),
    "longsleeve": ("sweater", "t-shirt", "blouse", "hoodie", "polo"),
    "outwear": ("jacket", "coat", "hoodie"),
    "pants": ("trousers",),
    "shirt": ("shirt", "blouse"),
    "shoes": (NOT_A_GARMENT,),
    "shorts": ("shorts",),
    "skirt": ("skirt",),
    "t-shirt": ("t-shirt", "polo", "blouse"),
}
# The regression cases among the studio photos, which cannot be held out.
_KNOWN_NAMES = "ootd_07764_00.jpg", "ootd_04825_00.jpg"
_HELD_OUT = slice(1, None, 3)
_TILE_SIZE, _LABEL_HEIGHT, _COLUMN_COUNT = (330, 220), 30, 4  # pixels; tiles
_TIMED_HEIGHTS = 400, 4000  # pixels


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    group: str  # "home", "studio" or "regressions"
    type_names: tuple[str, ...]  # any of them is right
    sleeve: str = ""  # empty if it has no label
    neckline: str = ""


def list_photos(data_directory: Path, is_held_out: bool) -> list[LabelledPhoto]:
    """Return the held-out third of the photos, or the rest. A hash of its name assigns a photo."""

    def sort_paths(pattern: str) -> list[Path]:
        return sorted(
            (data_directory / "garment_sets").glob(pattern),
            key=lambda path: (path.parent.name, hashlib.sha256(path.name.encode()).hexdigest()),
        )

    home_paths = sort_paths("home/*/*.jpg")
    studio_paths = [path for path in sort_paths("studio/*.jpg") if path.name not in _KNOWN_NAMES]
    held_out_paths = {*home_paths[_HELD_OUT], *studio_paths[_HELD_OUT]}
    photos = [LabelledPhoto(path, "home", _TYPES_BY_CLASS[path.parent.name]) for path in home_paths]
    with _LABELS_PATH.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            group = "studio" if "studio" in row["photo"] else "regressions"
            path = data_directory / row["photo"]
            photos.append(
                LabelledPhoto(path, group, (row["type"],), row["sleeve"], row["neckline"])
            )
    return [photo for photo in photos if (photo.path in held_out_paths) == is_held_out]


def compare_with_labels(photo: LabelledPhoto, reading: dict[str, object]) -> dict[str, bool]:
    """Return whether `reading` is right, for each attribute that `photo` has a label of."""
    garment_type = GARMENT_TYPES.get(photo.type_names[0])
    results = {
        "category": reading.get("category") == (garment_type.category if garment_type else "none"),
        "type": reading.get("type") in photo.type_names,
    }
    if photo.sleeve:
        results["sleeve"] = reading.get("sleeve") == photo.sleeve
        results["category and sleeve"] = results["category"] and results["sleeve"]
    if photo.neckline:
        results["neckline"] = reading.get("neckline") == photo.neckline
    return results


def render_tile(image: np.ndarray, garment: Garment | None, label: str) -> np.ndarray:
    """Return the photo `image` beside its marked cut-out, above `label`."""
    width, height = _TILE_SIZE
    tile = Image.new("RGB", (width, height + _LABEL_HEIGHT), "#556")
    photo = ImageOps.contain(Image.fromarray(image), (width // 3, height))
    tile.paste(photo, mask=photo)
    if garment:
        preview = Image.fromarray(render_garment_preview(garment, is_marked=True))
        tile.paste(ImageOps.contain(preview, (2 * width // 3, height)), (width // 3, 0))
    ImageDraw.Draw(tile).text((2, height), label, "white")
    return np.asarray(tile)


def score_photos(photos: list[LabelledPhoto], reader: GarmentReader) -> np.ndarray:
    """Print the errors and the scores of `photos`, and return their contact sheet."""
    outcomes, tiles = defaultdict(list), []
    for photo in photos:
        image, garment = read_image(photo.path), None
        try:
            garment = reader.read_garment(ProductPhoto(image, photo.path.name))
            reading, summary = garment.to_report(), describe_spec(garment.spec)
        except NotAGarmentError:
            reading, summary = dict.fromkeys(("category", "type"), NOT_A_GARMENT), "not a garment"
        except TryOnError as error:
            reading, summary = {}, str(error)
        summary += " (doubtful)" * bool(reading.get("doubts"))
        results = compare_with_labels(photo, reading)
        for attribute, is_right in results.items():
            outcomes[photo.group, attribute].append(is_right)
        name = f"{photo.path.parent.name}/{photo.path.name[:24]}"
        if wrong := [attribute for attribute, is_right in results.items() if not is_right]:
            print(f"{name}: {summary}; wrong: {', '.join(wrong)}", flush=True)
        tiles.append(render_tile(image, garment, f"{name}\n{summary}"))
    for (group, attribute), values in outcomes.items():
        print(f"| {group}, {attribute} | {sum(values)} of {len(values)} |")
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMN_COUNT)
    starts = range(0, len(tiles), _COLUMN_COUNT)
    return np.vstack([np.hstack(tiles[start : start + _COLUMN_COUNT]) for start in starts])


def time_photos(photos: list[LabelledPhoto], reader: GarmentReader, runtime: Runtime) -> None:
    """Print the time to read each studio photo with its textures, in 512-pixel SAM passes."""
    segmenter, reading_seconds, seconds = Segmenter(runtime), defaultdict(list), []

    def read_with_textures(image: np.ndarray) -> None:
        reader.read_garment(ProductPhoto(image, "photo")).spec.build_textures()

    for index, photo in enumerate(photo for photo in photos if photo.group == "studio"):
        source = Image.fromarray(read_image(photo.path))
        run_sam = partial(segmenter.encode_image, np.asarray(source), lambda: None)
        for height in _TIMED_HEIGHTS:
            image = np.asarray(ImageOps.contain(source, (height, height)))
            seconds.append(measure_median_seconds(run_sam, 1, warm_up=not index))
            reading = measure_median_seconds(partial(read_with_textures, image), 1, not index)
            reading_seconds[height].append(reading)
    sam_seconds = statistics.median(seconds)
    print(f"| One SAM pass | {sam_seconds:.2f} s |")
    for height, values in reading_seconds.items():
        median, worst = statistics.median(values) / sam_seconds, max(values) / sam_seconds
        print(f"| {height} pixels | median {median:.2f} passes, worst {worst:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds garment_sets/ and regressions/")
    parser.add_argument("--held-out", action="store_true", help="uses the third that is set aside")
    parser.add_argument("--sheet", type=Path, help="scores the photos, and writes this image")
    parser.add_argument("--time", action="store_true", help="times the studio photos")
    arguments, runtime = parser.parse_args(), TerminalRuntime()
    if not (arguments.sheet or arguments.time):
        parser.error("give --sheet, --time or both")
    photos, reader = list_photos(arguments.data, arguments.held_out), GarmentReader(runtime)
    if arguments.sheet:
        write_image(arguments.sheet, score_photos(photos, reader))
    if arguments.time:
        time_photos(photos, reader, runtime)


if __name__ == "__main__":
    main()
