"""The choice of a fabric from its recognition and the garment's type."""

import pytest

from gsvton_core.garment.fabric_choice import choose_fabric
from gsvton_core.garment.garment_types import FABRICS, GARMENT_TYPES


def test_type_decides_an_uncertain_recognition():
    probabilities = dict.fromkeys(FABRICS, 0.05) | {"padded": 0.45, "jersey": 0.3}
    assert choose_fabric("tank", probabilities) == "jersey"
    assert choose_fabric("jacket", probabilities) == "padded"


@pytest.mark.parametrize("type_name", GARMENT_TYPES)
def test_certain_recognition_overrides_the_type(type_name):
    for fabric in FABRICS:
        assert choose_fabric(type_name, dict.fromkeys(FABRICS, 1e-3) | {fabric: 0.994}) == fabric
