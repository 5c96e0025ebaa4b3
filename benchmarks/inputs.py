"""Writes the benchmark inputs, at original or enlarged size, under fixed file names."""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.io.media.video_writer import write_video
from gsvton_core.io.splat.splat_file import read_splat, write_splat
from gsvton_core.scene.splat import Splat

_GARMENT_COUNT = 4
_LARGE_SIDE = 4000  # pixels; the long side of a 12-megapixel photo


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a positional argument to `parser` for each input file or directory."""
    parser.add_argument("capture", type=Path, help="with images/, redressed/ and transforms.json")
    parser.add_argument("garments", type=Path, help="a directory of JPEGs of tops")
    for name in "video", "splat", "hand", "watch", "portrait", "necklace":
        parser.add_argument(name, type=Path)


def write_inputs(directory: Path, sources: argparse.Namespace, is_large: bool) -> None:
    """Copy `sources` into `directory`, enlarging images, video and splat if `is_large`."""

    def copy_image(photo: Path, name: str) -> None:
        (target := directory / name).parent.mkdir(parents=True, exist_ok=True)
        image = Image.open(photo)
        scale = _LARGE_SIDE / max(image.size) if is_large else 1
        size = round(image.width * scale), round(image.height * scale)
        image.resize(size).save(target, quality=95)

    for source_name, target_name, stride in (
        ("images", "capture/images", 1),
        ("redressed", "edited", 5),
    ):
        for photo in sorted((sources.capture / source_name).iterdir())[::stride]:
            copy_image(photo, f"{target_name}/{photo.name}")
    shutil.copy(sources.capture / "transforms.json", directory / "capture")
    for index, photo in enumerate(sorted(sources.garments.glob("*.jpg"))[:_GARMENT_COUNT]):
        copy_image(photo, f"products/{index}.jpg")
        copy_image(photo, f"garment{index}.jpg")
    copy_image(sources.hand, "hand.jpg")
    copy_image(sources.watch, "watch.png")
    copy_image(sources.portrait, "portrait.jpg")
    copy_image(sources.necklace, "necklace.png")

    with av.open(sources.video) as video:
        frames = (frame.to_image() for frame in video.decode(video=0))
        scale = 3 if is_large else 1
        resized_frames = (
            np.asarray(frame.resize((scale * frame.width, scale * frame.height)))
            for frame in frames
        )
        write_video(directory / "video.mp4", resized_frames, 30)
    person = read_splat(sources.splat, TerminalRuntime())
    write_splat(directory / "person.ply", subdivide_splat(person) if is_large else person)


def subdivide_splat(splat: Splat) -> Splat:
    """Return `splat` with ten times as many Gaussians, each with a tenth of the area."""
    copies = splat.map_tensors(lambda tensor: torch.cat([tensor] * 10))
    jitter = torch.randn(len(copies), 3, generator=torch.Generator().manual_seed(0))
    positions = copies.positions + jitter * copies.scales.median(dim=1, keepdim=True).values
    return replace(copies, positions=positions, scales=copies.scales / 10**0.5)
