"""The nodes: each is a schema, a conversion and a call into the core."""

from comfy_api.latest import ComfyExtension, io

from .accessory import ALIAS, CompositeAccessory, GMMWarp, HandLandmarkWatchMask, WatchOnSplat
from .accessory_networks import ALIASLoader, GMMLoader, TrainGMM, TrainingPairs
from .base import wrap_node
from .capture import FitSplat, PrepareSubject, SampleScene
from .catalogue import Catalogue, Evaluate
from .compare import Compare
from .fit_map import FitMap, FitMapTurntable
from .garment import DrapeGarment, Garment, GarmentStyle
from .garment_mesh import SaveGarmentMesh
from .garment_size import GarmentSize
from .host_paths import register_directories
from .jewellery import JewelleryOnPhoto, JewelleryOnSplat
from .key_views import BakeViews, KeyViews
from .loaders import (
    CaptionerLoader,
    DensePoseLoader,
    InpainterLoader,
    ParserLoader,
    TryOnModelLoader,
)
from .mannequin import Mannequin
from .native_attention import ReferenceAttentionPatch
from .persona import LoadPersona, PersonaAware3DGSEdit, TrainLoRA
from .queued_prompt import register_prompt_handler
from .splat_output import OrbitCameras, SaveSplat, SplatRender
from .stills import StudioStills
from .try_on import CaptionGarment, DensePose, ReferenceAttentionVTON, TryOnMask
from .view_batch import BatchViews
from .view_sources import LoadSplat, MultiViewLoader, SolveCameras, ViewsFromSplat
from .viewer_output import SaveViewer


class TryOnExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_directories()
        register_prompt_handler()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        node_classes = [
            MultiViewLoader,
            SolveCameras,
            ViewsFromSplat,
            SampleScene,
            Mannequin,
            FitSplat,
            LoadSplat,
            PrepareSubject,
            Garment,
            GarmentStyle,
            GarmentSize,
            DrapeGarment,
            KeyViews,
            BakeViews,
            TryOnModelLoader,
            InpainterLoader,
            CaptionerLoader,
            ParserLoader,
            DensePoseLoader,
            LoadPersona,
            CaptionGarment,
            TryOnMask,
            DensePose,
            ReferenceAttentionVTON,
            TrainLoRA,
            PersonaAware3DGSEdit,
            ReferenceAttentionPatch,
            BatchViews,
            HandLandmarkWatchMask,
            GMMWarp,
            CompositeAccessory,
            ALIAS,
            WatchOnSplat,
            JewelleryOnPhoto,
            JewelleryOnSplat,
            GMMLoader,
            ALIASLoader,
            TrainingPairs,
            TrainGMM,
            OrbitCameras,
            SplatRender,
            StudioStills,
            FitMap,
            FitMapTurntable,
            SaveSplat,
            SaveViewer,
            SaveGarmentMesh,
            Compare,
            Catalogue,
            Evaluate,
        ]
        return [wrap_node(node_class) for node_class in node_classes]
