"""Fits the weights of the neckline model, and scores it by cross-validation.

Each row of neckline_labels.csv is model-labelled. It has the two ends and the lowest point of a
neck opening, in percent of the cut-out, and the exponent of its superellipse.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.garment.cut_selection import select_cut
from gsvton_core.garment.garment_types import GARMENT_TYPES
from gsvton_core.garment.neckline_features import NeckCandidates, enumerate_curves, trace_curves
from gsvton_core.garment.neckline_search import find_neckline
from gsvton_core.garment.pattern_image import PatternImage
from gsvton_core.garment.photo_reading import PhotoReader, ProductPhoto
from gsvton_core.io.media.image_file import read_image

_LABELS_PATH = Path(__file__).with_name("neckline_labels.csv")
_LABEL_DEVIATION = 0.4  # cm, of a label's position
_OUTLIER_LIKELIHOOD = 1e-4  # of a curve far from the label, which may be wrong
_WEIGHT_DECAY = 2.0  # on the weights of standardised features
_FOLD_COUNT = 4
_TOLERANCES = 1, 2  # cm, of the mean distance between a curve and its label


def read_example(
    row: dict[str, str], data_directory: Path, reader: PhotoReader
) -> tuple[NeckCandidates, np.ndarray]:
    """Return the candidates in the photo of `row`, and its labelled curve (4,)."""
    photo = ProductPhoto(read_image(data_directory / row["photo"]), row["photo"])
    found = reader.find_garments(photo, None)[0]
    selection = select_cut(found.cutout.mask, found.recognition, tuple(GARMENT_TYPES))
    source = PatternImage(found.cutout, selection.fit.placement)
    is_worn = bool(found.recognition and found.recognition.get_best("presentation") == "worn")
    percent = [[float(row[f"{name}_{axis}"]) for axis in "xy"] for name in ("left", "right", "low")]
    pixels = np.multiply(percent, found.cutout.mask.shape[::-1]) / 100 @ (1, 1j)
    left, right, low = source.placement.to_pattern(pixels)
    curve = (right - left).real / 2, low.imag, float(row["exponent"]), (left + right).real / 2
    candidates = NeckCandidates(source, selection.fit, selection.neckline_probabilities, is_worn)
    return candidates, np.array(curve)


def measure_distances(curves: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Return the mean distance (N,) in cm between the points of `curves` (N, 4) and of `label`."""
    return np.abs(trace_curves(curves, 0) - trace_curves(label[None], 0)).mean(0)


def fit_weights(features: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the most probable weights (F,) of `features` (photos, N, F), given `distances`."""
    errors = (distances - distances.min(1, keepdims=True)) / _LABEL_DEVIATION
    likelihoods = np.exp(-(errors**2) / 2) + _OUTLIER_LIKELIHOOD
    # A feature that most photos lack is scaled by its spread in the others.
    variances = features.var(1)
    scales = np.sqrt(variances.sum(0) / (variances > 0).sum(0))
    standardised = ((features - features.mean(1, keepdims=True)) / scales).astype(np.float32)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        priors = softmax(standardised @ weights.astype(np.float32), 1)
        evidence = (priors * likelihoods).sum(1, keepdims=True)
        residuals = (priors * (1 - likelihoods / evidence)).astype(np.float32)
        loss = _WEIGHT_DECAY * weights @ weights / 2 - np.log(evidence).sum()
        return float(loss), np.tensordot(residuals, standardised, 2) + _WEIGHT_DECAY * weights

    return minimize(compute_loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B").x / scales


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the photos that the labels name")
    data_directory, reader = parser.parse_args().data, PhotoReader(TerminalRuntime())
    with _LABELS_PATH.open(encoding="utf-8", newline="") as file:
        examples = [read_example(row, data_directory, reader) for row in csv.DictReader(file)]
    curves, labels = enumerate_curves(), [label for _, label in examples]
    tables = [candidates.measure_features(curves) for candidates, _ in examples]
    features = np.array([np.column_stack(list(table.values())) for table in tables], np.float32)
    distances = np.array([measure_distances(curves, label) for label in labels])
    errors, folds = np.zeros(len(labels)), np.arange(len(labels)) % _FOLD_COUNT
    for fold in range(_FOLD_COUNT):
        weights = fit_weights(features[folds != fold], distances[folds != fold])
        for index in np.flatnonzero(folds == fold):
            neckline, _ = find_neckline(
                examples[index][0], dict(zip(tables[0], weights, strict=True))
            )
            curve = np.array(
                [neckline.half_width, neckline.depth, neckline.exponent, neckline.offset]
            )
            errors[index] = measure_distances(curve[None], labels[index])[0]
    print(f"| Median error | {np.median(errors):.2f} cm |")
    for tolerance in _TOLERANCES:
        print(f"| Within {tolerance} cm | {(errors < tolerance).sum()} of {len(errors)} |")
    for name, weight in zip(tables[0], fit_weights(features, distances), strict=True):
        print(f'    "{name}": {weight:.2f},')


if __name__ == "__main__":
    main()
