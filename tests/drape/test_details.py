"""Ties, gathers and folds, which are added to the simulated cloth."""

from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_garments import create_synthetic_garment, fit_tee_with_hem

from gsvton_core.drape.drape import compute_drape
from gsvton_core.drape.flare import spread_flare
from gsvton_core.drape.gathering import inflate_gathers
from gsvton_core.drape.wrinkles import synthesize_wrinkles
from gsvton_core.garment.construction_details import ConstructionDetails
from gsvton_core.garment.garment import Garment

LEVEL_HEM = [(120, 440), (-120, 440)]
TIE = [(95, 400), (113, 400), (113, 560), (95, 560)]


def test_a_tie_is_found_only_on_a_tied_waist():
    spec, tied = fit_tee_with_hem(LEVEL_HEM, TIE), ConstructionDetails(waist="tied")
    (tie,) = replace(spec, details=tied).ties
    assert tie.root.real > 0 and 18 < tie.length < 26
    assert not spec.ties and not replace(fit_tee_with_hem(LEVEL_HEM), details=tied).ties


def test_a_tie_hangs_below_the_hem_and_puff_sleeves_stand_out(mannequin_subject, runtime):
    spec = replace(fit_tee_with_hem(LEVEL_HEM, TIE), details=ConstructionDetails("puff", "tied"))
    drape = compute_drape(mannequin_subject, Garment(spec), runtime)
    cloth = drape.simulated.state.positions
    points, (red, green, _) = drape.added.positions.numpy(), drape.added.base_colours.numpy().T
    tie = points[(red > green + 0.4) & (points[:, 1] > cloth[:, 1].max())]
    assert np.ptp(tie[:, 1]) > 0.12 and np.ptp(tie[:, 0]) < 0.06 and tie[:, 0].min() > 0

    inflated = inflate_gathers(drape.simulated.mesh, cloth)
    is_moved = np.linalg.norm(inflated - cloth, axis=1) > 0.002
    assert np.abs(cloth[is_moved, 0]).min() > 0.12, "only the sleeves must move"
    assert np.ptp(inflated[is_moved, 2]) > np.ptp(cloth[is_moved, 2]) + 0.02


def test_a_skirt_that_stands_out_on_a_form_keeps_its_flare(mannequin_subject, runtime):
    spec = create_synthetic_garment("skirt").spec
    spec = replace(spec, presentation="ghost mannequin", fabric="silk")
    drape = compute_drape(mannequin_subject, Garment(spec), runtime)
    limp = drape.simulated.state.positions
    spread = spread_flare(drape.simulated, limp)
    is_hem, is_waist = limp[:, 1] > limp[:, 1].max() - 0.05, limp[:, 1] < limp[:, 1].min() + 0.08
    assert np.ptp(spread[is_hem, 0]) > np.ptp(limp[is_hem, 0]) + 0.01
    assert np.array_equal(spread[is_waist], limp[is_waist])
    assert np.array_equal(spread[:, 1], limp[:, 1])


@pytest.mark.parametrize("angle", [0, 0.7, np.pi / 2])
def test_folds_run_along_the_tension(angle):
    far = np.full((100, 100), 50.0)
    tensions = np.full(far.shape, np.exp(2j * angle))
    x_slopes, y_slopes, exposures = synthesize_wrinkles(tensions, far, -far, 0.56, seed=0)
    slopes = (x_slopes + 1j * y_slopes) * np.exp(-1j * angle)
    assert slopes.imag.std() > 2 * slopes.real.std()
    assert exposures.min() > 0.6 and exposures.max() == 1
    assert np.abs(synthesize_wrinkles(0 * tensions, far, -far, 0.56, seed=0)[0]).max() < 1e-6
