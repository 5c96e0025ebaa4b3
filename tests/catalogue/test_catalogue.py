"""A catalogue: resuming, failures, the gallery, and a Ray cluster."""

import csv
import json
import re
import runpy
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from html.parser import HTMLParser
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from support.file_trees import read_tree
from support.memoization import memoize
from support.ray_cluster import start_two_node_cluster
from support.scenes import CancelledError
from support.synthetic_garments import draw_product_photo

from gsvton_core.catalogue.cluster import open_cluster_executor
from gsvton_core.catalogue.gallery import write_gallery
from gsvton_core.catalogue.product_settings import read_catalogue_products
from gsvton_core.catalogue.results import CatalogueEntry
from gsvton_core.catalogue.runner import (
    AggregateProgressRuntime,
    create_local_executor,
    run_catalogue,
    summarize_entries,
)
from gsvton_core.cli.terminal import TerminalRuntime
from gsvton_core.drape.drape import compute_drape
from gsvton_core.errors import TryOnError
from gsvton_core.evaluate.scores import score_intersections
from gsvton_core.garment.style import Style
from gsvton_core.io.products.product_list import Product
from gsvton_core.io.splat.splat_file import read_splat
from gsvton_core.pipeline import previews
from gsvton_core.pipeline.try_on_config import TryOnConfig
from gsvton_core.scene.similarity import Similarity
from gsvton_core.storage.read_scope import ReadScope
from gsvton_core.storage.redaction import redact_directories

UNSCORED_CONFIG = TryOnConfig(is_scored=False)


@pytest.fixture
def runtime(runtime_with_weights):
    """A result that was read without the models is not reused, so every test here has them."""
    return runtime_with_weights


@pytest.fixture(scope="module", autouse=True)
def memoized_drapes():
    """Compute each distinct drape once, since these tests dress the same few products."""

    def select_key(subject, garment, _runtime, *options):
        return subject.splat, subject.labels, subject.body, garment, options

    with mock.patch(
        "gsvton_core.pipeline.dress.compute_drape", memoize(compute_drape, 8, select_key)
    ):
        yield


def write_product_photos(directory, product_count):
    directory.mkdir()
    for index in range(product_count):
        shape = ("tee", "trousers", "tank")[index % 3]
        Image.fromarray(draw_product_photo(shape, (50 * index, 90, 160))).save(
            directory / f"p{index}.png"
        )
    return directory


def run_catalogue_from_source(
    output_directory, subject, source, runtime, config=UNSCORED_CONFIG, executor=None
):
    aggregate_runtime, products = (
        AggregateProgressRuntime(runtime),
        read_catalogue_products(source, ReadScope(), runtime),
    )
    executor = executor or create_local_executor(config, aggregate_runtime)
    return run_catalogue(
        output_directory, subject, products, config, executor, aggregate_runtime, {}
    )


@pytest.mark.slow
def test_rerun_computes_only_missing_or_changed_products(
    mannequin_subject, runtime, tmp_path, short_turntable
):
    product_directory, output_directory = (
        write_product_photos(tmp_path / "shop", 4),
        tmp_path / "out",
    )
    Image.new("RGB", (99, 99), "white").save(product_directory / "p1 empty.png")

    def list_recomputed_skus(**options):
        return [
            entry.product.sku
            for entry in run_catalogue_from_source(
                output_directory, mannequin_subject, product_directory, runtime, **options
            )
            if entry.is_new
        ]

    runtime.cancel_at, runtime.cancel_after = "Dressing the catalogue", 3
    with pytest.raises(CancelledError):
        list_recomputed_skus()
    assert (output_directory / "index.html").read_text().count('<article class="waiting"') == 2
    runtime.cancel_at = None
    assert list_recomputed_skus() == ["p2", "p3"] and "No garment was found" in runtime.notices[-1]
    assert list_recomputed_skus() == []
    Image.fromarray(draw_product_photo("tee", "red")).save(product_directory / "p0.png")
    (output_directory / "p2/turntable.mp4").write_bytes(b"cut short")
    (output_directory / "p3/notes.txt").write_text("mine")
    assert list_recomputed_skus() == ["p0", "p2"]
    assert (output_directory / "p2/modified-1-turntable.mp4").read_bytes() == b"cut short"
    for sku in "p1", "p2":
        (product_directory / f"{sku}.png").unlink()
    other_config = TryOnConfig(Style(fit=1), splat_format="spz", is_scored=False)
    assert list_recomputed_skus(config=other_config) == ["p0", "p3"]
    assert [path.name for path in (output_directory / "p3").glob("[dn]*")].count("dressed.ply") == 0
    assert (output_directory / "p3/notes.txt").read_text() == "mine" and not list(
        output_directory.rglob(".partial*")
    )


@pytest.mark.slow
def test_catalogue_overwrites_neither_another_subjects_results_nor_user_files(
    mannequin_subject, runtime, tmp_path, short_turntable
):
    product_directory, output_directory = (
        write_product_photos(tmp_path / "shop", 2),
        tmp_path / "out",
    )
    (output_directory / "p1").mkdir(parents=True)
    (output_directory / "p1/product.jpg").write_text("the shop's own")
    assert [
        entry.status
        for entry in run_catalogue_from_source(
            output_directory, mannequin_subject, product_directory, runtime
        )
    ] == [
        "good",
        "failed",
    ]
    assert (output_directory / "p1/product.jpg").read_text() == "the shop's own"
    for name in "index.html", "results.csv":
        text = (output_directory / name).read_text("utf-8")
        assert "product.jpg exists" in text and tmp_path.name not in text

    before = read_tree(output_directory)
    other_person = replace(
        mannequin_subject,
        views=replace(
            mannequin_subject.views, origin_digest="1" * 32, sparse_points=np.ones((1, 3))
        ),
        to_upright=Similarity(np.eye(3), np.zeros(3), 1.05),
    )
    with pytest.raises(TryOnError, match="catalogue of a capture other than sample"):
        run_catalogue_from_source(output_directory, other_person, product_directory, runtime)
    assert read_tree(output_directory) == before

    # Release 0.1.0 wrote the same files, without manifests.
    for manifest_directory in list(output_directory.rglob(".gsvton")):
        shutil.rmtree(manifest_directory)
    with pytest.raises(TryOnError, match="catalogue of a capture other than sample"):
        run_catalogue_from_source(output_directory, other_person, product_directory, runtime)
    entries = run_catalogue_from_source(
        output_directory,
        mannequin_subject,
        product_directory,
        runtime,
        TryOnConfig(Style(fit=1), is_scored=False),
    )
    assert [entry.is_new for entry in entries] == [True, False]

    # Solving a video's cameras again gives another coordinate frame, at the same scale.
    solved_again = replace(other_person, to_upright=Similarity(np.eye(3), np.ones(3), 1.001))
    with pytest.raises(TryOnError, match="catalogue of a capture other than sample"):
        run_catalogue_from_source(output_directory, solved_again, product_directory, runtime)
    for manifest_directory in list(output_directory.rglob(".gsvton")):
        shutil.rmtree(manifest_directory)
    for report_path in output_directory.glob("*/report.json"):
        report = json.loads(report_path.read_text())
        report_path.write_text(json.dumps(report | {"inputs": {"capture": "sample"}}))
    entries = run_catalogue_from_source(output_directory, solved_again, product_directory, runtime)
    assert [entry.is_new for entry in entries] == [True, False]


def test_product_is_recomputed_after_a_code_update_or_model_installation(
    mannequin_subject,
    runtime,
    data_directory,
    tmp_path,
    short_turntable,
    monkeypatch,
):
    (product_directory := tmp_path / "shop").mkdir()
    shutil.copy(data_directory / "garments/cc0_tee_green_on_quilt.jpg", product_directory)

    def is_recomputed():
        (entry,) = run_catalogue_from_source(
            tmp_path / "out", mannequin_subject, product_directory, runtime
        )
        assert entry.report
        return entry.is_new

    with monkeypatch.context() as patch:
        missing_model = mock.Mock(side_effect=TryOnError("The segmenter is missing."))
        patch.setattr("gsvton_core.models.sam.Segmenter.encode_image", missing_model)
        assert is_recomputed() and "segmenter is missing" in runtime.notices[0]
    assert [is_recomputed(), is_recomputed()] == [True, False]
    monkeypatch.setattr("gsvton_core.catalogue.runner.compute_revision", lambda file: "updated")
    assert is_recomputed()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/home/Anna Lee/shop (new)/tee.jpg does not exist.", "tee.jpg does not exist."),
        (r"Save C:\Users\O'Neil\a.bin as D:\x\b.bin.", "Save a.bin as b.bin."),
        (r"OSError('\\\\nas\\anna\\a.jpg')", "OSError('a.jpg')"),
        ("/a/x.jpg and /b/y.jpg are the same side.", "x.jpg and y.jpg are the same side."),
        ("https://shop.example/a/b.jpg is a URL; see photos/tee/a.jpg and/or 1 / 2 / 3.", None),
    ],
)
def test_directories_are_redacted_from_messages(message, expected):
    assert redact_directories(message) == (expected or message)


def test_columns_correct_each_product_and_a_doubtful_reading_is_marked(
    mannequin_subject, runtime, tmp_path, short_turntable
):
    shop = write_product_photos(tmp_path / "shop", 2)
    Image.fromarray(draw_product_photo("tank")[..., 3]).save(shop / "mask.png")
    (shop / "a.csv").write_text(
        "SKU;Front;Back;Type;Points;Mask;Fit;Length;Fabric\n"
        "set;p0.png;;T Shirt;hem 50,70;mask.png;\N{MINUS SIGN}0,5;1.2;Woven-Cotton\n"
        "unmatched;p0.png;p1.png;;;;;;100% wool\n"
        "type;p0.png;;cape\n"
        "points;p0.png;;;knee 1,2\n"
        "length;p0.png;;;;;;72 cm\n",
        encoding="utf-8",
    )
    corrected, unmatched, *invalid = run_catalogue_from_source(
        tmp_path / "out", mannequin_subject, shop / "a.csv", runtime
    )
    report = corrected.report
    assert (report["garment"]["type"], report["garment"]["sleeve"]) == ("t-shirt", "none")
    assert (report["settings"]["fit"], report["settings"]["length"]) == (-0.5, 1.2)
    assert report["settings"]["fabric"] == "woven cotton"
    assert "hem 50,70" in report["points"] and corrected.status == "good"
    assert unmatched.status == "doubtful" and unmatched.report["settings"]["fabric"] == "auto"
    for name in "index.html", "results.csv":
        assert "may not match p0.png" in (tmp_path / "out" / name).read_text("utf-8")
    for entry, text in zip(
        invalid,
        ("'cape' is no", "'knee' is not", "'72 cm' is no"),
        strict=True,
    ):
        assert text in entry.problem


def test_a_wrong_cut_and_tangled_or_moving_cloth_are_doubtful():
    def create_entry(cut_error=5, **cloth_fields):
        cloth = {"body_intersections": 30, "self_intersections": 250, "is_at_rest": True}
        report = {"cloth": cloth | cloth_fields}
        scores = {"cut_error": cut_error} | score_intersections(report)
        return CatalogueEntry(Product("tee"), report | {"scores": scores})

    entries = [
        create_entry(body_intersections=140),
        create_entry(cut_error=50),
        create_entry(self_intersections=330),
        create_entry(is_at_rest=False),
        create_entry(),
    ]
    assert [entry.status for entry in entries] == [*["doubtful"] * 4, "good"]
    assert sorted(entries, key=lambda entry: entry.sort_key, reverse=True) == entries[::-1]


def test_gallery_is_sorted_by_descending_normalized_error(tmp_path):
    scores = {"fine": (1, 0.9), "cast": (6, 0.9), "unlike": (1, 0.1), "fair": (3, 0.9)}
    entries = [
        CatalogueEntry(
            Product(sku),
            {"scores": {"colour_error": colour_error, "similarity": similarity}, "files": {}},
        )
        for sku, (colour_error, similarity) in scores.items()
    ]
    write_gallery(tmp_path, "anna", entries)
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", page) == ["unlike", "cast", "fair", "fine"]
    assert page.count('<article class="doubtful"') == 2


def test_gallery_links_its_files_and_escapes_text(
    mannequin_subject, runtime_with_weights, tmp_path, short_turntable
):
    product_directory, output_directory = (
        write_product_photos(tmp_path / "shop", 1),
        tmp_path / "out",
    )
    sku, caption = '=1+1 "><script>x</script>', "@SUM(A1) <img src=x onerror=y> {{ 7*7 }}"
    rows = [
        ["sku", "front", "category", "caption"],
        [sku, "p0.png", "", caption],
        ["odd", "p0.png", "lower"],
        ["gone", "x.png"],
    ]
    with (product_directory / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    entries = run_catalogue_from_source(
        output_directory,
        mannequin_subject,
        product_directory / "a.csv",
        runtime_with_weights,
        TryOnConfig(),
    )
    assert summarize_entries(entries).startswith("2 dressed, 0 already done, 1 failed")
    with (output_directory / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        table = list(csv.DictReader(file))
    assert table[0]["SKU"] == "gone"
    assert {row["SKU"]: row["Caption"] for row in table[1:]} == {
        "odd": "",
        f"'{sku}": f"'{caption}",
    }

    parser, texts, links = HTMLParser(), [], []
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, attributes: links.extend(
        v for k, v in attributes if k in ("src", "href", "poster")
    )
    parser.feed((output_directory / "index.html").read_text(encoding="utf-8"))
    assert sku in texts and caption in texts
    assert len(links) == 16 and all((output_directory / link).is_file() for link in links)
    report = entries[0].report
    assert report["settings"]["fit"] == 0 and report["inputs"]["sku"] == sku
    assert report["weights"]["dinov2-small/model.safetensors"]["licence"] == "Apache-2.0"


@pytest.mark.usefixtures("runtime_with_weights", "short_turntable")
def test_killed_command_resumes_without_rewriting_results(
    data_directory, nathan_file, tmp_path, monkeypatch, capsys
):
    (product_directory := tmp_path / "shop").mkdir()
    for name in "pair_tee_team_front.png", "pair_tee_team_back.png", "trousers_beige_plain.jpg":
        shutil.copy(data_directory / "garments" / name, product_directory)
    (product_directory / "broken.jpg").write_text("oops")
    output_directory = tmp_path / "out"
    options = {"splat": nathan_file, "garments": product_directory, "out": output_directory}
    arguments = ["catalogue", str(data_directory / "captures/nathan")]
    arguments += [f"--{name}={path}" for name, path in options.items()]
    monkeypatch.setenv("GSVTON_CACHE", str(nathan_file.parent))
    report_path = output_directory / "pair_tee_team/report.json"
    program = (
        "from gsvton_core.pipeline import previews; previews.TURNTABLE_FRAME_COUNT = 2; "
        "import gsvton_core.__main__"
    )
    command = sys.executable, "-c", program, *arguments
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not report_path.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    modification_times = {path: path.stat().st_mtime_ns for path in report_path.parent.iterdir()}
    monkeypatch.setattr(sys, "argv", ["gsvton", *arguments])
    with pytest.raises(SystemExit, match=r"^1$"):
        runpy.run_module("gsvton_core")
    assert "1 dressed, 1 already done, 1 failed" in capsys.readouterr().err
    assert modification_times == {
        path: path.stat().st_mtime_ns for path in report_path.parent.iterdir()
    }
    assert json.loads(report_path.read_text())["inputs"]["back"] == "pair_tee_team_back.png"


def kill_busy_actor():
    """Kill one child process that is running a job, and return whether there was one."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith("ray::_WorkerActor.run_job"):
                process.kill()
                return True
    return False


def test_a_cluster_that_loses_an_actor_and_a_node_matches_a_local_run(
    mannequin_subject, runtime_with_weights, tmp_path, short_turntable
):
    product_directory = write_product_photos(tmp_path / "shop", 4)

    def create_actor_runtime():
        previews.TURNTABLE_FRAME_COUNT = 2  # `short_turntable` does not reach an actor's process
        return TerminalRuntime()

    def run_with_failures(subject, jobs):
        results = executor(subject, jobs)
        yield next(results)
        deadline = time.monotonic() + 30
        while not kill_busy_actor():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield next(results)
        cluster.remove_node(*cluster.worker_nodes)
        yield from results

    with (
        start_two_node_cluster() as cluster,
        open_cluster_executor(cluster.address, TryOnConfig(), create_actor_runtime) as executor,
    ):
        assert cluster.address.startswith("127.0.0.1:")
        remote_entries = run_catalogue_from_source(
            tmp_path / "ray",
            mannequin_subject,
            product_directory,
            runtime_with_weights,
            TryOnConfig(),
            run_with_failures,
        )
    assert summarize_entries(remote_entries).startswith("4 dressed, 0 already done, 0 failed")
    local_entries = run_catalogue_from_source(
        tmp_path / "local",
        mannequin_subject,
        product_directory,
        runtime_with_weights,
        TryOnConfig(),
    )
    for remote, local in zip(remote_entries, local_entries, strict=True):
        assert remote.report["key"] == local.report["key"]
        assert remote.scores == pytest.approx(local.scores, abs=0.02)
        splats = (
            read_splat(tmp_path / name / remote.product.sku / "dressed.ply", runtime_with_weights)
            for name in ("ray", "local")
        )
        torch.testing.assert_close(*(splat.get_tensors() for splat in splats), atol=1e-3, rtol=0)


@pytest.mark.slow
def test_a_cluster_reports_why_an_actor_cannot_start(mannequin_subject, runtime, tmp_path):
    def create_runtime():
        raise TryOnError("The model directory is missing.")

    product_directory = write_product_photos(tmp_path / "shop", 1)
    with (
        start_two_node_cluster() as cluster,
        open_cluster_executor(cluster.address, UNSCORED_CONFIG, create_runtime) as executor,
        pytest.raises(TryOnError, match=r"^A worker could not start: The model directory is miss"),
    ):
        run_catalogue_from_source(
            tmp_path / "out",
            mannequin_subject,
            product_directory,
            runtime,
            UNSCORED_CONFIG,
            executor,
        )
