"""Simulates seeded combinations of garment, fabric, body and pose, and reports how many succeed.

A case succeeds if the cloth comes to rest, stays on, and has at most 35 body and 300 self
intersections. It stays on if its shoulder seams or waistband are within 5 cm of the body and each
opening encircles the neck, the trunk or a limb. An intersection is an edge of the untrimmed cloth
that crosses a face, according to ipctk. Body intersections are counted twice: against the body
that is dressed, whose limbs are separated, and against the skinned body, whose limbs may sink into
each other so that no cloth could avoid them. A third figure repeats the second for only those
skinned bodies that do not intersect themselves.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from gsvton_core.body.body_model import COMPONENT_COUNT, BodyModel, load_body_model
from gsvton_core.body.posed_model import PARAMETER_COUNT, ROTATIONS, SHAPE, PosedModel
from gsvton_core.body.topology import split_side
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.drape.dressing_body import DressingBody
from gsvton_core.drape.intersections import MAX_BODY_INTERSECTIONS, MAX_SELF_INTERSECTIONS
from gsvton_core.drape.simulation import SimulatedGarment, simulate_garment
from gsvton_core.garment.garment_types import FABRICS
from gsvton_core.garment.spec import GarmentSpec
from gsvton_core.garment.style import Style
from gsvton_core.runtime import Runtime
from gsvton_core.scene.body import BONE_NAMES, Body, BodyRegion

from .common import get_peak_gigabytes, print_columns
from .drape_checks import Intersections, count_body_overlaps, find_intersections, is_on_body
from .synthetic_bodies import POSES
from .synthetic_specs import sample_spec

_CLEARANCE = 0.003  # metres
_MAX_HAND_SHIFT = 0.02  # metres; with more, a cuff would be visibly off the captured wrist
_POSE_NOISE = 0.04  # radians on each bone that a pose rotates, and half of that on the others
_ANNY_BONE_NAMES = {
    "UPPER_ARM": "upperarm01",
    "FOREARM": "lowerarm01",
    "THIGH": "upperleg01",
    "SHIN": "lowerleg01",
}
_VIEW_SIZE, _CAPTION_HEIGHT, _SHEET_COLUMN_COUNT = (250, 400), 42, 3  # pixels, pixels, cases
_VIEW_YAWS = 20, 130  # degrees
_CLOTH_DEPTH_BIAS = 0.008  # metres; faces are sorted by centroid, so skin would show through
_SKIN_COLOUR, _OUTSIDE_COLOUR, _INSIDE_COLOUR = (225, 205, 185), (110, 160, 230), (60, 170, 90)


@dataclass(frozen=True, eq=False)
class Case:
    spec: GarmentSpec
    style: Style
    body: Body
    description: str


@dataclass(frozen=True)
class Outcome:
    """The defaults describe a case that raised. Counts are of body and of self intersections."""

    is_at_rest: bool = False
    is_on_body: bool = False
    skinned_counts: tuple[int, int] | None = None
    counts: tuple[int, int] | None = None
    is_on_skinned_body: bool = False
    hand_shift: float = 0.0  # metres by which the separation of the limbs moved a hand


def is_within_limits(counts: tuple[int, int] | None) -> bool:
    return counts is not None and (
        counts[0] <= MAX_BODY_INTERSECTIONS and counts[1] <= MAX_SELF_INTERSECTIONS
    )


_CRITERIA: dict[str, Callable[[Outcome], bool]] = {
    "At rest": lambda outcome: outcome.is_at_rest,
    "Stays on": lambda outcome: outcome.is_on_body,
    "Within the limits on the skinned body": lambda outcome: is_within_limits(
        outcome.skinned_counts
    ),
    "Within the limits on the flattened body": lambda outcome: is_within_limits(outcome.counts),
    "All three, on the skinned body": lambda outcome: is_successful_when_skinned(outcome),
    "All three, on the flattened body": lambda outcome: is_successful(outcome),
    "The same, with no hand moved by over 2 cm": lambda outcome: (
        is_successful(outcome) and outcome.hand_shift <= _MAX_HAND_SHIFT
    ),
}


def is_successful(outcome: Outcome) -> bool:
    is_untangled = is_within_limits(outcome.counts)
    return outcome.is_at_rest and outcome.is_on_body and is_untangled


def is_successful_when_skinned(outcome: Outcome) -> bool:
    is_untangled = is_within_limits(outcome.skinned_counts)
    return outcome.is_at_rest and outcome.is_on_skinned_body and is_untangled


def sample_case(model: BodyModel, seed: int) -> Case:
    """Return the case of `seed`. Consecutive seeds alternate the sex and cycle through `POSES`."""
    generator = np.random.default_rng(seed)
    sex, pose_name = ("male", "female")[seed % 2], list(POSES)[seed % len(POSES)]
    parameters, rotation_vectors = np.zeros(PARAMETER_COUNT), []
    parameters[SHAPE] = generator.normal(size=COMPONENT_COUNT)
    for side, name in map(split_side, BONE_NAMES):
        is_right = side == "RIGHT_"
        vector = np.array(POSES[pose_name][is_right].get(_ANNY_BONE_NAMES.get(name, ""), [0.0] * 3))
        vector += generator.normal(0, _POSE_NOISE if vector.any() else _POSE_NOISE / 2, 3)
        rotation_vectors.append(vector * (1, -1, -1) if is_right else vector)
    parameters[ROTATIONS] = np.ravel(rotation_vectors)
    body = PosedModel(model, sex, parameters).to_body()
    spec, style = sample_spec(generator), Style(fabric=str(generator.choice(FABRICS)))
    details = f" (sleeve {spec.sleeve}, {spec.neckline})" if spec.neckline else ""
    description = (
        f"{seed}: {style.fabric} {spec.type_name}{details}; {sex}, {pose_name}, "
        f"{body.measurements.height_cm:.0f} cm, chest {body.measurements.chest_cm:.0f} cm"
    )
    return Case(spec, style, body, description)


def run_case(case: Case, runtime: Runtime) -> tuple[Outcome, Image.Image | None]:
    """Print and return the outcome of `case`, with a tile for the contact sheet if it fails."""
    clearances = np.full(len(case.body.vertices), _CLEARANCE)
    try:
        simulated = simulate_garment(
            case.spec, case.style, DressingBody(case.body, clearances), runtime
        )
        skinned, flattened = (
            find_intersections(simulated.state.positions, simulated.mesh.faces, body)
            for body in (case.body, simulated.body)
        )
    except Exception as error:  # counted as a failure, so that the other seeds still run
        print(f"{case.description}: FAILED, {error!r}", flush=True)
        return Outcome(), None
    shifts = np.linalg.norm(simulated.body.vertices - case.body.vertices, axis=1)
    outcome = Outcome(
        simulated.state.is_at_rest,
        is_on_body(simulated),
        skinned.counts,
        flattened.counts,
        is_on_body(replace(simulated, body=case.body)),
        float(shifts[case.body.regions == BodyRegion.HAND].max()),
    )
    summary = (
        f"{'at rest' if outcome.is_at_rest else 'MOVING'}, {'on' if outcome.is_on_body else 'OFF'}"
        f"; (body, self) flattened {flattened.counts}, skinned {skinned.counts}"
        f"; hand moved {1000 * outcome.hand_shift:.0f} mm"
    )
    print(
        f"{case.description}: {'' if is_successful(outcome) else 'FAILED, '}{summary}", flush=True
    )
    if is_successful(outcome):
        return outcome, None
    return outcome, draw_tile(simulated, flattened, f"{case.description}\n{summary}")


def draw_tile(
    simulated: SimulatedGarment, intersections: Intersections, caption: str
) -> Image.Image:
    """Return two orthographic views, with body intersections red and self intersections black."""
    body, (width, height) = simulated.body, _VIEW_SIZE
    cloth_triangles = simulated.state.positions[simulated.mesh.faces]
    triangles = np.vstack([body.vertices[body.faces], cloth_triangles])
    is_cloth = np.arange(len(triangles)) >= len(body.faces)
    centre = (body.vertices.min(0) + body.vertices.max(0)) / 2
    pixels_per_metre = 0.95 * height / np.ptp(body.vertices[:, 1])
    tile = Image.new("RGB", (len(_VIEW_YAWS) * width, height + _CAPTION_HEIGHT), "white")
    draw = ImageDraw.Draw(tile)
    for index, yaw in enumerate(_VIEW_YAWS):
        projection = pixels_per_metre * Rotation.from_euler("y", yaw, degrees=True).as_matrix()
        offset = ((index + 0.5) * width, height / 2, 0) - centre @ projection
        corners = triangles @ projection + offset
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        facing = -normals[:, 2:] / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
        cloth_colours = np.where(facing > 0, _OUTSIDE_COLOUR, _INSIDE_COLOUR)
        colours = np.where(is_cloth[:, None], cloth_colours, _SKIN_COLOUR)
        colours = (colours * (0.35 + 0.65 * np.abs(facing))).astype(int)
        depths = corners[..., 2].mean(1) - _CLOTH_DEPTH_BIAS * pixels_per_metre * is_cloth
        for row in np.argsort(-depths):
            draw.polygon(corners[row, :, :2].ravel().tolist(), tuple(colours[row].tolist()))
        point_sets = {"black": intersections.self_points, "red": intersections.body_points}
        for colour, points in point_sets.items():
            for pixel in (points @ projection + offset)[:, :2].tolist():
                draw.circle(pixel, 1, colour)
    draw.text((4, height + 4), caption, "black", font_size=11)
    return tile


def write_contact_sheet(path: Path, tiles: list[Image.Image]) -> None:
    (width, height), row_count = tiles[0].size, -(-len(tiles) // _SHEET_COLUMN_COUNT)
    sheet = Image.new("RGB", (_SHEET_COLUMN_COUNT * width, row_count * height), "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, _SHEET_COLUMN_COUNT)
        sheet.paste(tile, (column * width, row * height))
    sheet.save(path)


def parse_seed_range(text: str) -> range:
    """Return the inclusive range of `text`, which is "A-B" or one seed."""
    first, _, last = text.partition("-")
    if not (seeds := range(int(first), int(last or first) + 1)):
        raise argparse.ArgumentTypeError(f"the range {text} is empty")
    return seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=parse_seed_range, default="0-199", help="A-B, inclusive")
    parser.add_argument("--sheet", type=Path, help="a PNG file for a contact sheet of the failures")
    arguments, runtime = parser.parse_args(), TerminalRuntime()
    model = load_body_model()
    results, overlap_free_outcomes = {}, []
    for seed in arguments.seeds:
        case = sample_case(model, seed)
        results[seed] = run_case(case, runtime)
        if not count_body_overlaps(case.body):
            overlap_free_outcomes.append(results[seed][0])
    fractions, failures = {}, {}
    for name, is_met in _CRITERIA.items():
        failing_seeds = [seed for seed, (outcome, _) in results.items() if not is_met(outcome)]
        pass_count = len(results) - len(failing_seeds)
        fractions[name] = f"{pass_count} of {len(results)}, {pass_count / len(results):.1%}"
        failures[name] = ", ".join(map(str, failing_seeds))
    print_columns([{"Criterion": "Cases", **fractions}, {"Criterion": "Failing seeds", **failures}])
    pass_count = sum(map(is_successful_when_skinned, overlap_free_outcomes))
    print(
        "All three, on the skinned bodies that do not intersect themselves: "
        f"{pass_count} of {len(overlap_free_outcomes)}"
    )
    print(f"Peak memory: {get_peak_gigabytes():.2f} GB")
    tiles = [tile for _, tile in results.values() if tile]
    if arguments.sheet and tiles:
        write_contact_sheet(arguments.sheet, tiles)


if __name__ == "__main__":
    main()
