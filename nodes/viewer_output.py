"""The node that saves the web viewer."""

from comfy_api.latest import io

from ..gsvton_core.errors import TryOnError
from ..gsvton_core.scene.subject import Subject
from ..gsvton_core.storage.output_guard import guard_file
from ..gsvton_core.viewer.page import write_viewer
from ..gsvton_core.viewer.result_names import name_results
from .host_paths import describe_output, iter_output_paths
from .runtime import CanvasRuntime
from .skipped_subject import SkippedSubject
from .sockets import SUBJECT


class SaveViewer(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_SaveViewer",
            display_name="Save Web Viewer",
            category="GS-VTON/output",
            description="Saves one HTML file in which a shopper can turn the dressed person and "
            "switch between products and sizes. It works offline.",
            is_output_node=True,
            is_input_list=True,
            inputs=[
                SUBJECT.Input("subject", tooltip="Connect the subject as it was before dressing."),
                SUBJECT.Input(
                    "dressed",
                    tooltip="Connect a dressed subject. To show several, join them with Create "
                    "List.",
                ),
                io.String.Input(
                    "products",
                    default="",
                    multiline=True,
                    tooltip="Names the product of each dressed subject, one on each line. A "
                    "single name applies to all of them.",
                ),
                io.String.Input(
                    "sizes",
                    default="",
                    multiline=True,
                    tooltip="Names the size of each dressed subject, one on each line. Leave it "
                    "empty if there are no sizes.",
                ),
                io.String.Input(
                    "filename_prefix",
                    default="gsvton/viewer",
                    tooltip="Sets the start of the file's name in the output directory. A number "
                    "is added, so nothing is overwritten.",
                ),
            ],
            outputs=[io.String.Output("report")],
        )

    @classmethod
    def execute(
        cls,
        subject: list[Subject | SkippedSubject],
        dressed: list[Subject | SkippedSubject],
        products: list[str],
        sizes: list[str],
        filename_prefix: list[str],
    ) -> io.NodeOutput:
        original = next((item for item in subject if isinstance(item, Subject)), None)
        dressed_by_index = {
            index: item for index, item in enumerate(dressed) if isinstance(item, Subject)
        }
        if original is None or not dressed_by_index:
            raise TryOnError(
                "There is nothing to show, because no chosen size can close. Choose a larger size "
                "in Garment Size."
            )
        subjects = (item for item in (*subject, *dressed) if isinstance(item, Subject))
        if len({item.views.source_digest for item in subjects}) > 1:
            raise TryOnError(
                "'subject' and 'dressed' come from different captures. A viewer shows one person."
            )
        # The names include those of skipped items, so filter after pairing.
        splats = [dressed_by_index.get(index, original).splat for index in range(len(dressed))]
        named_results = name_results(splats, products, sizes)
        results = [named_results[index] for index in dressed_by_index]
        path, entry = next(iter_output_paths(filename_prefix[0], ".html"))
        runtime = CanvasRuntime()
        with guard_file(path, job=None) as staged_path:
            write_viewer(staged_path, original, results, runtime)
        report = f"Saved {describe_output(path)} ({path.stat().st_size / 1e6:.1f} MB)."
        return io.NodeOutput(report, ui={"files": [entry]})
