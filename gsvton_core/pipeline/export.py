"""Saves a splat within an optional file size limit, and measures the quality loss as PSNR."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import TryOnError
from ..io.splat.splat_file import get_output_format, read_splat, write_splat
from ..optimize.simplify import iter_simplified_splats
from ..render import render_splat
from ..runtime import Runtime
from ..scene.foreground import find_foreground
from ..scene.orbit import build_orbit_cameras, compute_orbit_angles
from ..scene.splat import Splat
from ..storage.atomic_write import open_staging_directory

_LOSSLESS_FORMATS = "ply", "glb"
_MIN_GAUSSIAN_COUNT = 256  # a size limit that leaves fewer is rejected
_PSNR_ANGLES = (
    *compute_orbit_angles(4, 5),
    *compute_orbit_angles(2, 35, start=45),
)  # 4 low, 2 raised
_PSNR_IMAGE_SIDE = 768  # pixels
_PSNR_BACKGROUND = 0.5, 0.5, 0.5  # mid-grey RGB; contrasts with dark and light clothes
_MIN_COVERED_ALPHA = 0.05  # excludes empty background, which would inflate the PSNR
_MSE_EPSILON = 1e-10  # caps the PSNR of identical renders at 100 dB
_COUNT_MARGIN = 0.985  # of the estimated count, since file size is not exactly proportional to it


@dataclass(frozen=True, eq=False)
class ExportResult:
    splat: Splat  # as read back from the file
    report: str


def export_splat(path: Path, splat: Splat, runtime: Runtime, megabytes: float = 0) -> ExportResult:
    """Write `splat` to `path`, and return the stored splat with a one-line report.

    The splat is reduced until the file fits in `megabytes`; 0 means no limit.
    """
    max_bytes, reduced_splat, is_lossless = (
        megabytes * 1e6 or np.inf,
        splat,
        get_output_format(path) in _LOSSLESS_FORMATS,
    )
    if not len(splat):
        raise TryOnError("This splat holds no Gaussians, so there is nothing to save.")
    with open_staging_directory(path.parent) as directory:
        write_splat(temp_path := directory / path.name, reduced_splat)
        while (byte_count := temp_path.stat().st_size) > max_bytes:
            reduced_splat = _reduce_splat(reduced_splat, max_bytes / byte_count, runtime)
            if len(reduced_splat) < _MIN_GAUSSIAN_COUNT:
                raise TryOnError(f"This splat cannot fit in {megabytes:g} MB. Allow more.")
            write_splat(temp_path, reduced_splat)
        report = (
            f"{path.name}: {byte_count / 1e6:.2f} MB, "
            f"{len(reduced_splat):,} of {len(splat):,} Gaussians"
        )
        if reduced_splat.degree < splat.degree:
            report += f", harmonics of degree {reduced_splat.degree}"
        if is_lossless and reduced_splat is splat:
            saved_splat, loss_summary = splat, "nothing lost"
        else:
            saved_splat = read_splat(temp_path, runtime)
            loss_summary = (
                f"{compute_splat_psnr(splat, saved_splat):.1f} dB PSNR against the original"
            )
        temp_path.replace(path)
    return ExportResult(saved_splat, f"{report}, {loss_summary}.")


def _reduce_splat(splat: Splat, size_fraction: float, runtime: Runtime) -> Splat:
    """Return `splat` with one less harmonics degree.

    At degree 0, merge Gaussians to about `size_fraction` of the count instead.
    """
    if splat.degree:
        return splat.with_degree(splat.degree - 1)
    target_count, initial_count = int(_COUNT_MARGIN * size_fraction * len(splat)), len(splat)
    if target_count < _MIN_GAUSSIAN_COUNT:
        return splat.select(np.arange(0))
    reduced_splat = splat
    for reduced_splat in iter_simplified_splats(splat, target_count):
        runtime.report_progress(
            "Merging Gaussians", initial_count - len(reduced_splat), initial_count - target_count
        )
    return reduced_splat


def compute_splat_psnr(original: Splat, exported: Splat) -> float:
    """Return the PSNR in dB of `exported` against `original`, over six orbit views.

    Only pixels that either splat covers count. Sky, ground and walls are excluded.
    """
    if sphere := find_foreground(original.positions.numpy()):
        original, exported = (
            splat.select(sphere.contains_points(splat.positions.numpy()))
            for splat in (original, exported)
        )
    squared_errors = []
    for camera in build_orbit_cameras(
        original.positions.numpy(), _PSNR_ANGLES, _PSNR_IMAGE_SIDE, _PSNR_IMAGE_SIDE
    ):
        original_render, exported_render = (
            render_splat(splat, camera, background=_PSNR_BACKGROUND)
            for splat in (original, exported)
        )
        is_covered = original_render.alpha.maximum(exported_render.alpha) > _MIN_COVERED_ALPHA
        squared_errors.append(
            (original_render.image.clamp(0, 1) - exported_render.image.clamp(0, 1))[is_covered]
            .square()
            .numpy()
        )
    pooled_errors = np.concatenate(squared_errors)
    return float(-10 * np.log10(pooled_errors.sum() / max(pooled_errors.size, 1) + _MSE_EPSILON))
