"""Nodes that dress many products, and score a result."""

from dataclasses import replace
from typing import Any

import torch
from comfy_api.latest import io

from ..gsvton_core.catalogue.gallery import render_contact_sheets
from ..gsvton_core.catalogue.product_settings import assign_sizes, read_catalogue_products
from ..gsvton_core.catalogue.runner import (
    AggregateProgressRuntime,
    create_local_executor,
    run_catalogue,
    summarize_entries,
)
from ..gsvton_core.edit.edited_images import InMemoryPhoto
from ..gsvton_core.errors import TryOnError
from ..gsvton_core.evaluate.reference_metrics import ReferenceScorer
from ..gsvton_core.evaluate.scores import Scorer, format_scores
from ..gsvton_core.garment.garment import Garment
from ..gsvton_core.garment.settings import CUT_SETTINGS, FABRIC, SHADING, WEAR
from ..gsvton_core.garment.size_choice import SizeRequest
from ..gsvton_core.garment.style import Style
from ..gsvton_core.models.dino import Dino
from ..gsvton_core.pipeline.defaults import CATALOGUE_SCORES, SPLAT_FORMAT
from ..gsvton_core.pipeline.evaluate import create_reference_view, iter_reference_pairs
from ..gsvton_core.pipeline.try_on_config import TryOnConfig
from ..gsvton_core.scene.subject import Subject
from ..gsvton_core.storage.output_guard import lock_output
from . import file_options, host_paths
from .input_builders import create_drape_inputs, create_input, create_upload_input
from .runtime import CanvasRuntime
from .sockets import GARMENT, SIZE_RUN, STYLE, SUBJECT
from .type_conversion import from_host_images, to_host_images

_CATEGORY = "GS-VTON/output"


class Catalogue(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_Catalogue",
            display_name="Dress Catalogue",
            category=_CATEGORY,
            description="Drapes each of many products on one person, and saves a gallery of the "
            "results.",
            is_output_node=True,
            inputs=[
                SUBJECT.Input("subject", tooltip="Connect the person from Prepare Subject."),
                create_upload_input(
                    "garments",
                    file_options.list_product_sources(),
                    "folder",
                    "Selects a directory of product photos, or a CSV or .xlsx file that lists "
                    "them, in ComfyUI's input directory.",
                ),
                io.String.Input(
                    "name",
                    default="shop",
                    tooltip="Names this catalogue. It is saved in a directory of this name under "
                    "output/gsvton/catalogues.",
                ),
                create_input(SPLAT_FORMAT),
                create_input(CATALOGUE_SCORES, advanced=True),
                STYLE.Input(
                    "style",
                    optional=True,
                    tooltip="Connect Garment Style to apply the same style to every product.",
                ),
                *create_drape_inputs(CUT_SETTINGS),
                create_input(SHADING, optional=True, advanced=True),
                create_input(FABRIC, optional=True),
                create_input(WEAR, optional=True),
                SIZE_RUN.Input(
                    "size_run",
                    optional=True,
                    tooltip="Connect Garment Size to dress every product in its sizes.",
                ),
            ],
            outputs=[io.Image.Output("contact_sheet"), io.String.Output("summary")],
        )

    @classmethod
    def fingerprint_inputs(cls, **_: object) -> float:
        """Return NaN, so that the host always executes this node, which skips finished products."""
        return float("nan")

    @classmethod
    def execute(
        cls,
        subject: Subject,
        garments: str,
        name: str,
        format: str,
        scores: bool,
        style: Style | None = None,
        shading: float = SHADING.default,
        size_run: SizeRequest | None = None,
        **cut_values: Any,
    ) -> io.NodeOutput:
        canvas_runtime, output_directory = CanvasRuntime(), host_paths.get_catalogue_directory(name)
        products = read_catalogue_products(
            file_options.resolve_option(garments, file_options.list_product_sources()),
            host_paths.get_read_scope(),
            canvas_runtime,
        )
        products = list(assign_sizes(products, size_run or SizeRequest()))
        config = TryOnConfig(
            replace(style or Style(), **cut_values),
            splat_format=format,
            is_scored=scores,
            shading=shading,
        )
        runtime = AggregateProgressRuntime(canvas_runtime)
        executor = create_local_executor(config, runtime)
        report_inputs: dict[str, object] = {"capture": subject.views.name}
        with lock_output(output_directory):
            entries = run_catalogue(
                output_directory, subject, products, config, executor, runtime, report_inputs
            )
        gallery_path = host_paths.describe_output(output_directory / "index.html")
        canvas_runtime.notify(f"{summarize_entries(entries)} Saved {gallery_path}.")
        error_lines = [
            f"{entry.product.label}: {entry.problem}" for entry in entries if entry.problem
        ]
        sheet_images = render_contact_sheets(output_directory, entries)
        summary_text = "\n".join([summarize_entries(entries), *error_lines])
        return io.NodeOutput(
            to_host_images(sheet_images),
            summary_text,
            ui=canvas_runtime.create_preview(sheet_images[0]),
        )


class Evaluate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_Evaluate",
            display_name="Evaluate Try-On",
            category=_CATEGORY,
            description="Scores a try-on by comparing the result with the original person and "
            "with the product photo.",
            inputs=[
                SUBJECT.Input(
                    "before", tooltip="Connect the original person from Prepare Subject."
                ),
                SUBJECT.Input("after", tooltip="Connect the same person after dressing."),
                GARMENT.Input(
                    "garment", tooltip="Connect the garment that the person should now be wearing."
                ),
                io.Image.Input(
                    "references",
                    optional=True,
                    tooltip="If you have images of the person really wearing the garment, connect "
                    "one for each photo of the capture, in the same order.",
                ),
            ],
            outputs=[io.String.Output("scores")],
        )

    @classmethod
    def execute(
        cls,
        before: Subject,
        after: Subject,
        garment: Garment,
        references: torch.Tensor | None = None,
    ) -> io.NodeOutput:
        if references is not None and len(references) != len(before.views):
            raise TryOnError(
                f"There are {len(references)} references for {len(before.views)} photos. Give one "
                "per photo, in the same order."
            )
        network = Dino(runtime := CanvasRuntime())
        scores = Scorer(before, network, runtime)(after, garment.category, garment)
        if references is not None:
            pairs = zip(before.views, from_host_images(references), strict=True)
            views = [
                create_reference_view(view, InMemoryPhoto(reference), reference.shape)
                for view, reference in pairs
            ]
            scores |= ReferenceScorer(network, runtime)(iter_reference_pairs(after, views, runtime))
        return io.NodeOutput(format_scores(scores))
