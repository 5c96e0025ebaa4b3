"""From product photos to a garment, with a message for whatever is in doubt."""

from dataclasses import dataclass

import numpy as np

from ..errors import TryOnError
from ..imaging.histogram import has_similar_colours
from ..imaging.resample import to_uint8
from ..runtime import Runtime
from ..segmentation.cutout import Cutout
from .fabric_analysis import compute_dye_distance
from .garment import Garment
from .garment_types import GARMENT_TYPES
from .landmarks import parse_points
from .photo_reading import FoundGarment, PhotoReader, ProductPhoto
from .preview import describe_spec
from .spec_fitting import fit_spec

_MIN_CONFIDENCE = 0.6  # below it, a reading is doubtful
_MIN_SHARED_CATEGORY = 0.15  # the probability that two photos show one category, for a match
_MIN_SEVERAL_PROBABILITY = 0.85  # the model gives a single garment in a room up to about 0.7
_MIN_SWAP_RATIO = 10  # how much likelier the left of two views must be to be the back
_COLOUR_SAMPLE_STRIDE = 13  # pixels


@dataclass(frozen=True)
class GarmentHints:
    """What the user says about a garment. "auto" leaves a choice to the photo."""

    category: str = "auto"
    type_name: str = "auto"
    points: str = ""
    caption: str = ""

    def list_type_names(self) -> list[str]:
        """Return the types that agree with the hints. Raises `TryOnError` if there is none."""
        names = [
            name
            for name, garment_type in GARMENT_TYPES.items()
            if self.type_name in ("auto", name) and self.category in ("auto", garment_type.category)
        ]
        if not names:
            raise TryOnError(
                f"The type '{self.type_name}' is not in the category '{self.category}'. Set one "
                "of them to auto."
            )
        return names

    def validate(self) -> None:
        """Raise `TryOnError` if the hints contradict each other or `points` is malformed."""
        parse_points(self.points)
        self.list_type_names()


class GarmentReader:
    """Reads garments, and holds the models between them.

    Without `uses_models`, nothing is downloaded, and a photo needs a plain or transparent backdrop.
    """

    def __init__(self, runtime: Runtime, uses_models: bool = True) -> None:
        self._runtime, self._photo_reader = runtime, PhotoReader(runtime, uses_models)

    def read_garment(
        self,
        front: ProductPhoto,
        back: ProductPhoto | None = None,
        hints: GarmentHints | None = None,
    ) -> Garment:
        """Return the garment in `front` and `back`, and notify the user of each doubt."""
        hints = hints or GarmentHints()
        corrections, type_names = parse_points(hints.points), hints.list_type_names()
        is_open = len(type_names) == len(GARMENT_TYPES)
        category = None if is_open else GARMENT_TYPES[type_names[0]].category
        found_front, found_back = self._find_sides(front, category)
        doubts, recognition = [], found_front.recognition
        if recognition and recognition.probabilities["count"]["several"] > _MIN_SEVERAL_PROBABILITY:
            doubts.append(
                f"There seem to be several garments in {front.name}. Crop it to one, or give a "
                "mask of the one to use."
            )
        if back:
            sides = self._find_sides(back, category)
            found_back = sides[1] or sides[0]
            if mismatch := _find_mismatch(found_front, found_back):
                doubts.append(f"The back in {back.name} may not match {front.name}: {mismatch}.")
        back_cutout = found_back.cutout if found_back else None
        spec = fit_spec(found_front.cutout, back_cutout, recognition, type_names, corrections)
        if spec.confidence < _MIN_CONFIDENCE and not corrections:
            doubts.append(
                f"The garment in {front.name} may be misread as: {describe_spec(spec)}. Check "
                "its preview, and correct its type or its points if necessary."
            )
        for doubt in doubts:
            self._runtime.notify(doubt)
        return Garment(spec, hints.caption, tuple(doubts), self._photo_reader.lacks_model)

    def _find_sides(
        self, photo: ProductPhoto, category: str | None
    ) -> tuple[FoundGarment, FoundGarment | None]:
        """Return the garment in `photo`, or its front and back if it shows both."""
        found = self._photo_reader.find_garments(photo, category)
        if len(found) == 1:
            return found[0], None
        if len(found) > 2 or _find_mismatch(*found):
            raise TryOnError(
                f"There are {len(found)} garments in {photo.name}. Crop it to one, or give a "
                "mask of the one to use."
            )
        left_odds, right_odds = map(_get_back_odds, found)
        is_swapped = left_odds > _MIN_SWAP_RATIO * right_odds
        self._runtime.notify(
            f"Two sides of one garment were found in {photo.name}. The "
            f"{'right' if is_swapped else 'left'} one is used as the front."
        )
        return (found[1], found[0]) if is_swapped else (found[0], found[1])


def _get_back_odds(found: FoundGarment) -> float:
    sides = found.recognition.probabilities["side"] if found.recognition else {}
    return sides.get("back", 1) / sides.get("front", 1)


def _find_mismatch(front: FoundGarment, back: FoundGarment) -> str | None:
    """Return why `front` and `back` seem to be different garments, or None."""
    if front.recognition and back.recognition:
        first, second = (
            side.category_probabilities for side in (front.recognition, back.recognition)
        )
        if sum(first[category] * second[category] for category in first) < _MIN_SHARED_CATEGORY:
            return "it shows another kind of garment"
    is_same_dye = compute_dye_distance(front.cutout.main_colour, back.cutout.main_colour) < 1
    if not is_same_dye and not has_similar_colours(
        _sample_pixels(front.cutout), _sample_pixels(back.cutout)
    ):
        return "their colours differ"
    return None


def _sample_pixels(cutout: Cutout) -> np.ndarray:
    return to_uint8(cutout.image[cutout.interior_mask][::_COLOUR_SAMPLE_STRIDE])
