"""viewer.html: its contents, its size limits, and what a browser shows."""

import json
import re
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.preconditions import require_precondition
from support.scenes import RecordingRuntime, create_random_splat
from support.viewer_page import DEGREES_PER_PIXEL, compute_foreground_psnr, open_viewer

from gsvton_core.errors import TryOnError
from gsvton_core.models.weights import VIEWER_ARCHIVES
from gsvton_core.scene.subject import Label
from gsvton_core.viewer import page, size_limit
from gsvton_core.viewer.page import ViewerResult, try_write_viewer, write_viewer
from gsvton_core.viewer.result_names import name_results
from gsvton_core.viewer.splat_delta import compute_delta, write_delta
from harness.canvas import find_chromium

MARKUP_NAME = '</script><img src=x onerror="document.title=1"> {{ 7*7 }} é'
MIN_PSNR = 33  # dB; a wrong product or angle scores under 20


@pytest.fixture(scope="module")
def subject(mannequin_subject):
    """The mannequin as 2,000 random Gaussians, since a software GPU is slow."""
    indices = np.linspace(0, len(mannequin_subject.splat) - 1, 2000).astype(int)
    splat = create_random_splat(len(indices), degree=1, size=0.012)
    splat = replace(splat, positions=mannequin_subject.splat.positions[indices])
    return replace(mannequin_subject, splat=splat, labels=mannequin_subject.labels[indices])


@pytest.fixture
def viewer_runtime(tmp_path, model_directories):
    return RecordingRuntime(tmp_path / "cache", model_directories)


def dress(subject, label, seed, degree=0):
    is_removed = subject.labels == label
    added = create_random_splat(int(is_removed.sum()), degree, seed, spread=0.01, size=0.01)
    added = replace(added, positions=added.positions + subject.splat.positions[is_removed])
    return subject.splat.select(~is_removed).concatenate(added)


def read_manifest(path):
    return json.loads(re.search(r'id="manifest">(.*?)</script>', path.read_text("utf-8"))[1])


def count_gaussians(chunk):
    content = zlib.decompress(chunk)
    return json.loads(content[4 : 4 + struct.unpack_from("<I", content)[0]])["count"]


def assert_shows(viewer, splat, yaw, pitch=5, zoom=1):
    actual = viewer.capture_canvas()
    expected = viewer.render_expected(splat, actual.shape, yaw, pitch, zoom)
    assert compute_foreground_psnr(actual, expected) > MIN_PSNR
    return actual


def test_browser_turns_and_switches_offline(subject, tmp_path, viewer_runtime):
    require_precondition(find_chromium(), "no Chromium on the PATH or at $GSVTON_TEST_BROWSER")
    small, large = (dress(subject, Label.UPPER, seed) for seed in (1, 2))
    trousers = dress(subject, Label.LOWER, 3, degree=1)
    write_delta(delta_path := tmp_path / "delta.npz", subject, trousers, viewer_runtime)
    results = [("Tee", "S", small), (MARKUP_NAME, None, delta_path), ("Tee", "<b>L", large)]
    # These cameras span the 90 degrees from the person's front to their left.
    views = replace(subject.views, views=subject.views.views[:7])
    path, results = tmp_path / "viewer.html", [ViewerResult(*result) for result in results]
    write_viewer(path, replace(subject, views=views), results, viewer_runtime)
    end_yaw = read_manifest(path)["orbit"]["yawRange"][1]
    assert end_yaw == pytest.approx(90, abs=2)

    with open_viewer(path.as_uri(), 360, 560, has_touch=True, is_mobile=True) as viewer:
        first_image = assert_shows(viewer, small, 0)
        viewer.send_touches([(200, 200)], [(150, 200)], [(100, 200)])
        viewer.page.get_by_label("<b>L").check()
        second_image = assert_shows(viewer, large, 100 * DEGREES_PER_PIXEL)
        assert compute_foreground_psnr(first_image, second_image) < 20
        assert viewer.page.evaluate("document.documentElement.scrollWidth") == 360

        viewer.page.get_by_label("Product").select_option(index=1)
        viewer.drag(-300)
        y = viewer.page.locator("canvas").bounding_box()["height"] / 2
        viewer.send_touches([(140, y), (220, y)], [(100, y), (260, y)])
        assert_shows(viewer, trousers, end_yaw, zoom=2)
        assert viewer.page.title() == MARKUP_NAME and not viewer.page.locator("img, b").count()

        viewer.page.get_by_role("button", name="Licences").click()
        assert viewer.page.locator("dialog").inner_text().count("Permission is hereby granted") == 3
        assert viewer.errors == []
        assert {url for url in viewer.urls if not url.startswith("blob:")} == {path.as_uri()}


def test_delta_holds_only_the_changes(subject, runtime):
    dressed = dress(subject, Label.UPPER, 1, degree=3)
    delta = compute_delta(subject, dressed.select(torch.arange(len(dressed)).flip(0)), runtime)
    assert (delta.removed_mask == (subject.labels == Label.UPPER)).all()
    assert count_gaussians(delta.added_chunk) == delta.removed_mask.sum()
    unchanged = compute_delta(subject, subject.splat, runtime)
    assert not unchanged.removed_mask.any() and count_gaussians(unchanged.added_chunk) == 0
    assert compute_delta(subject, create_random_splat(), runtime).removed_mask.all()


def test_reduction_merges_the_room_first_and_never_the_head(subject, runtime, monkeypatch):
    encoded_splats, encode_splat = [], size_limit.encode_splat
    monkeypatch.setattr(size_limit, "_MIN_PART_COUNTS", (100, 100))
    monkeypatch.setattr(
        size_limit,
        "encode_splat",
        lambda splat, *step: encoded_splats.append(splat) or encode_splat(splat, *step),
    )
    room = create_random_splat(3000, degree=1)
    splat = subject.splat.concatenate(replace(room, positions=room.positions + 5))
    for max_bytes, is_body_intact in (55_000, True), (20_000, False):
        chunk = size_limit.encode_within_limit(splat, max_bytes, subject.skeleton, runtime)
        is_kept = ~compute_delta(subject, encoded_splats[-1], runtime).removed_mask
        assert len(chunk) <= max_bytes and is_kept.all() == is_body_intact
        assert (subject.labels == Label.FACE).any() and is_kept[subject.labels == Label.FACE].all()


def test_page_size_limits(subject, tmp_path, viewer_runtime, monkeypatch):
    path, top = tmp_path / "viewer.html", dress(subject, Label.UPPER, 1)
    write_viewer(path, subject, [ViewerResult("A", None, top)], viewer_runtime)
    single_size = path.stat().st_size
    assert single_size < 2_000_000, "the libraries must leave 4 MB for the person"

    added_size = 1.25 * len(compute_delta(subject, top, viewer_runtime).added_chunk)
    max_bytes = 1.5 * page.MAX_SINGLE_RESULT_BYTES + 2.5 * added_size
    monkeypatch.setattr(page, "MAX_PAGE_BYTES", max_bytes)
    write_viewer(path, subject, [ViewerResult(name, None, top) for name in "ABC"], viewer_runtime)
    assert [product["name"] for product in read_manifest(path)["products"]] == ["A", "B"]
    assert "first 2 of 3 products" in viewer_runtime.notices[0]
    assert path.stat().st_size < single_size + added_size + 500, "the person must be stored once"


def test_unusable_deltas_are_omitted(subject, tmp_path, viewer_runtime):
    other_subject = subject.select_gaussians(subject.labels != Label.SHOES)
    for name, owner in ("current", subject), ("stale", other_subject):
        dressed = dress(owner, Label.UPPER, 1)
        write_delta(tmp_path / f"{name}.npz", owner, dressed, viewer_runtime)
    path, names = tmp_path / "viewer.html", ("stale", "absent", "current")
    results = [ViewerResult(name, None, tmp_path / f"{name}.npz") for name in names]
    assert try_write_viewer(path, subject, results, viewer_runtime)
    assert [product["name"] for product in read_manifest(path)["products"]] == ["current"]
    assert "another splat" in viewer_runtime.notices[0] and "missing" in viewer_runtime.notices[1]
    with pytest.raises(TryOnError, match="no dressed result"):
        write_viewer(path, subject, results[:2], viewer_runtime)


def test_unavailable_libraries_give_a_notice(subject, tmp_path, runtime):
    path, results = tmp_path / "viewer.html", [ViewerResult("A", None, subject.splat)]
    runtime.is_offline = True
    assert not try_write_viewer(path, subject, results, runtime, may_download=False)
    assert runtime.notices == [] and runtime.stages == []
    assert not try_write_viewer(path, subject, results, runtime)
    assert "registry.npmjs.org" in runtime.notices[0]
    for archive in VIEWER_ARCHIVES:
        (archive_path := runtime.model_directories[0] / archive.path).parent.mkdir(
            parents=True, exist_ok=True
        )
        archive_path.write_bytes(b"truncated")
    assert not try_write_viewer(path, subject, results, runtime)
    assert "checksum" in runtime.notices[1] and not path.exists()


@pytest.mark.parametrize(
    ("products", "sizes", "expected"),
    [
        ([""], [""], [("Product 1", None), ("Product 2", None)]),
        ([""], ["S", "M"], [("Product", "S"), ("Product", "M")]),
        (["Tee\n\n\n"], ["S\nM\n"], [("Tee", "S"), ("Tee", "M")]),
        (["Tee\r\nCap"], ["\nM"], [("Tee", None), ("Cap", "M")]),
    ],
)
def test_typed_names(products, sizes, expected):
    assert [result[:2] for result in name_results([None] * 2, products, sizes)] == expected


@pytest.mark.parametrize(("products", "message"), [("A\nB\nC", "3 names for 2"), ("A", "the same")])
def test_ambiguous_names_are_rejected(products, message):
    with pytest.raises(TryOnError, match=message):
        name_results([None] * 2, [products], [""])
