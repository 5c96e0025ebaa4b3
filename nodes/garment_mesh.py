"""The node that saves a draped garment as a mesh."""

import torch
from comfy_api.latest import Types, io

from ..gsvton_core.drape.drape import Drape
from ..gsvton_core.drape.garment_mesh import build_garment_mesh
from ..gsvton_core.io.textured_mesh import write_mesh_glb
from ..gsvton_core.storage.output_guard import guard_file
from .host_paths import iter_output_paths
from .sockets import CLOTH
from .type_conversion import to_host_images


class SaveGarmentMesh(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="GSVTON_SaveGarmentMesh",
            display_name="Save Garment Mesh",
            category="GS-VTON/output",
            description="Saves a draped garment as a textured mesh in a GLB file, and passes it "
            "to ComfyUI's own 3D nodes.",
            is_output_node=True,
            inputs=[
                CLOTH.Input("cloth", tooltip="Connect the cloth from Drape Garment."),
                io.String.Input(
                    "filename_prefix",
                    default="gsvton/garment",
                    tooltip="Sets the start of the file's name in the output directory. A number "
                    "is added, so nothing is overwritten.",
                ),
            ],
            outputs=[
                io.File3DGLB.Output(
                    "model_3d", tooltip="This is the saved file, which Preview 3D can show."
                ),
                io.Mesh.Output("mesh", tooltip="This is the same mesh, for ComfyUI's mesh nodes."),
            ],
        )

    @classmethod
    def execute(cls, cloth: Drape, filename_prefix: str) -> io.NodeOutput:
        mesh = build_garment_mesh(cloth.draped)
        path, entry = next(iter_output_paths(filename_prefix, ".glb"))
        with guard_file(path, job=None) as staged_path:
            write_mesh_glb(staged_path, mesh)
        host_mesh = Types.MESH(
            torch.from_numpy(mesh.vertices)[None].float(),
            torch.from_numpy(mesh.faces)[None].long(),
            uvs=torch.from_numpy(mesh.uvs)[None].float(),
            texture=to_host_images([mesh.texture]),
        )
        return io.NodeOutput(Types.File3D(str(path), "glb"), host_mesh, ui={"files": [entry]})
