"""The `evaluate` command, for one capture or a directory of captures."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ..capture.capture_directory import is_capture
from ..capture.edited_directory import read_edited_files
from ..errors import TryOnError
from ..evaluate.reference_metrics import ReferenceScorer
from ..evaluate.scores import SCORES, Scorer, Scores, format_scores
from ..garment.product_photo import GarmentHints, GarmentReader
from ..io.splat.splat_file import is_splat_file, read_splat
from ..models.dino import Dino
from ..pipeline.evaluate import align_edited_splat, create_reference_view, iter_reference_pairs
from ..pipeline.garment_files import read_garment
from ..runtime import Runtime
from ..storage.redaction import redact_directories
from .outputs import guard_output_file
from .subject_loading import load_subject


def run_evaluate(arguments: Namespace, runtime: Runtime) -> None:
    with guard_output_file(arguments, ".json", "the format of the scores") as staged_path:
        document = _score_captures(arguments, runtime)
        staged_path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    if failed_count := len(document["failed"]):
        total_count = failed_count + len(document["subjects"])
        raise TryOnError(
            f"{failed_count} of {total_count} could not be scored. See {arguments.out}."
        )


def _score_captures(arguments: Namespace, runtime: Runtime) -> dict[str, Any]:
    root = arguments.capture
    capture_directories = (
        sorted(filter(is_capture, root.iterdir())) if root.is_dir() and not is_capture(root) else []
    )
    if capture_directories and (arguments.splat or arguments.upper_masks or arguments.lower_masks):
        raise TryOnError(
            f"--splat and the mask options describe one subject, but {root} holds several. Omit "
            "them."
        )
    network = Dino(runtime)
    reference_scorer = ReferenceScorer(network, runtime) if arguments.reference else None
    subject_scores, subject_errors = {}, {}
    for capture in capture_directories or [root]:
        try:
            input_paths = {
                name: _find_subject_path(path, capture.name)
                if capture_directories and path
                else path
                for name in ("result", "garment", "reference")
                for path in [getattr(arguments, name)]
            }
            subject_scores[capture.name] = _score_capture(
                capture, input_paths, arguments, network, reference_scorer, runtime
            )
            print(f"{capture.name}\n{format_scores(subject_scores[capture.name])}\n")
        except TryOnError as error:
            if not capture_directories:
                raise
            subject_errors[capture.name] = redact_directories(str(error))
            runtime.notify(f"{capture.name}: {error}")
    mean_scores = {
        name: round(float(np.mean(values)), 4)
        for name in SCORES
        if (values := [scores[name] for scores in subject_scores.values() if name in scores])
    } | (reference_scorer.compute_distribution_metrics() if reference_scorer else {})
    titles = {name: SCORES[name].title for name in mean_scores}
    if capture_directories:
        print(f"All {len(subject_scores)}\n{format_scores(mean_scores)}")
    return {
        "format_version": 1,
        "titles": titles,
        "all": mean_scores,
        "subjects": subject_scores,
        "failed": subject_errors,
    }


def _find_subject_path(path: Path, name: str) -> Path:
    """Return the entry of the directory `path` named after `name`, or `path` if it is a file."""
    if not path.is_dir():
        return path
    matching_paths = (
        child
        for child in sorted(path.iterdir())
        if child.name == name or child.name.startswith(f"{name}.")
    )
    if (subject_path := next(matching_paths, None)) is None:
        raise TryOnError(f"{path} holds nothing named {name}. Name each entry after its subject.")
    return subject_path


def _score_capture(
    capture: Path,
    input_paths: dict[str, Path],
    arguments: Namespace,
    network: Dino,
    reference_scorer: ReferenceScorer | None,
    runtime: Runtime,
) -> Scores:
    result, category = input_paths["result"], arguments.category
    if result.is_dir() and not is_splat_file(result):
        result = _find_subject_path(result, "dressed")
    splat = read_splat(result, runtime)
    garment = (
        read_garment(GarmentReader(runtime), input_paths["garment"], hints=GarmentHints(category))
        if input_paths["garment"]
        else None
    )
    before, _ = load_subject(capture, arguments, runtime)
    after = align_edited_splat(before, splat, result.name)
    category = garment.category if garment else category.replace("auto", "upper")
    scores = Scorer(before, network, runtime)(after, category, garment, compares_cut=False)
    if reference_scorer:
        files = read_edited_files(input_paths["reference"], before.views)
        views = [
            create_reference_view(before.views.views[file.view_index], file.photo, file.size)
            for file in files
        ]
        scores |= reference_scorer(iter_reference_pairs(after, views, runtime))
    return scores
