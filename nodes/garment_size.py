"""The node that chooses ready-made sizes of a garment."""

from comfy_api.latest import io

from ..gsvton_core.garment.settings import GARMENT_SIZE
from ..gsvton_core.garment.size_choice import RECOMMENDED_SIZE, SizeRequest, split_size_names
from ..gsvton_core.io.products.size_chart_reader import read_size_chart
from ..gsvton_core.io.products.spreadsheet import SPREADSHEET_SUFFIXES
from . import file_options
from .input_builders import create_input, create_upload_input
from .sockets import SIZE, SIZE_RUN

_NO_CHART = "typical grading"


class GarmentSize(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_GarmentSize",
            display_name="Garment Size",
            category="GS-VTON/garment",
            description="Sews a garment in one or several sizes of your size chart, instead of "
            "to the person's measure.",
            inputs=[
                create_upload_input(
                    "chart",
                    [_NO_CHART, *_list_charts()],
                    SPREADSHEET_SUFFIXES,
                    "Selects a CSV or .xlsx size chart in ComfyUI's input directory. Typical "
                    "grading needs no chart, and has the sizes XS to 3XL.",
                ),
                create_input(GARMENT_SIZE, id="sizes", default=RECOMMENDED_SIZE),
            ],
            outputs=[
                SIZE.Output("size", is_output_list=True),
                io.String.Output("name", is_output_list=True),
                SIZE_RUN.Output("size_run"),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, chart: str = _NO_CHART, **_: object) -> str:
        return file_options.compute_fingerprint(_list_charts().get(chart))

    @classmethod
    def execute(cls, chart: str, sizes: str) -> io.NodeOutput:
        path = None if chart == _NO_CHART else file_options.resolve_option(chart, _list_charts())
        request = SizeRequest(
            split_size_names([sizes]) or (RECOMMENDED_SIZE,),
            read_size_chart(path) if path else None,
        )
        choices = request.list_choices()
        return io.NodeOutput(choices, [choice.name for choice in choices], request)


def _list_charts() -> file_options.PathOptions:
    return {
        name: path for name, path in file_options.list_product_sources().items() if path.is_file()
    }
