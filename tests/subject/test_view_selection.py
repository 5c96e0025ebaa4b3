"""The selection of a fit's views, and their processing on several threads."""

import numpy as np
import pytest
from support.scenes import CancelledError

from gsvton_core.scene.orbit import build_orbit_cameras
from gsvton_core.scene.views import View, Views
from gsvton_core.subject.view_selection import select_person_views
from gsvton_core.subject.view_workers import map_views


def select_yaws(subject, yaws):
    """Return those of `yaws`, in degrees, whose views of `subject` are selected."""
    cameras = build_orbit_cameras(subject.skeleton.joints, [(yaw, 0) for yaw in yaws], 64, 96)
    views = tuple(View(str(yaw), camera, None) for yaw, camera in zip(yaws, cameras, strict=True))
    selected_views = select_person_views(Views("orbit", views, np.empty((0, 3))), subject.skeleton)
    return [int(view.name) for view in selected_views]


def test_near_duplicate_views_are_dropped_and_distinct_views_are_kept(mannequin_subject):
    circle_yaws = list(range(0, 360, 9))
    assert select_yaws(mannequin_subject, circle_yaws) == circle_yaws
    arc_yaws = select_yaws(mannequin_subject, list(range(61)))
    assert len(arc_yaws) == 17 and (arc_yaws[0], arc_yaws[-1]) == (0, 60)
    assert np.diff(arc_yaws).max() <= 4
    paused_yaws = select_yaws(mannequin_subject, [0] * 100 + circle_yaws)
    assert paused_yaws == circle_yaws
    assert select_yaws(mannequin_subject, [0] * 30) == [0] * 17


def test_mapped_views_keep_their_order_and_can_be_cancelled(runtime):
    assert map_views(str, range(20), "Mapping", runtime) == list(map(str, range(20)))
    runtime.cancel_at, runtime.cancel_after = "Mapping", 0
    with pytest.raises(CancelledError):
        map_views(str, range(20), "Mapping", runtime)
