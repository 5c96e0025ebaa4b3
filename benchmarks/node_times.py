"""Times the nodes that need no diffusion weights, in one graph on a real ComfyUI."""

import time
from collections.abc import Collection, Mapping

from harness.server import Prompt, Server, create_node

from .command_times import PAIR_COUNT, TRAINING_STEPS

_PREFIX = "GSVTON_"
_TIMED_OUTPUTS = {"SplatRender": 3}  # the video, as in the templates; the default is output 0
_FREE_SECONDS = 2  # for the host to clear its cache, which it does between prompts


def build_graph(run_index: int, fit_inputs: Mapping[str, int]) -> Prompt:
    """Return the prompt graph, with our nodes keyed by type. `run_index` selects the garment."""
    subject, edited_subject, wrist = (
        ["PrepareSubject", 0],
        ["DrapeGarment", 0],
        ["HandLandmarkWatchMask", 0],
    )
    necklace = {"kind": "necklace", "product": ["necklace", 0], "product_mask": ["necklace", 1]}
    pack_nodes: dict[str, dict[str, object]] = {
        "SampleScene": {},
        "Mannequin": {},
        "MultiViewLoader": {"capture": "capture"},
        "SolveCameras": {"video": ["video", 0]},
        "LoadSplat": {"file": "person.ply"},
        "ViewsFromSplat": {"splat": ["LoadSplat", 0]},
        "FitSplat": {"views": ["MultiViewLoader", 0], **fit_inputs},
        "PrepareSubject": {"views": ["MultiViewLoader", 0], "splat": ["FitSplat", 0]},
        "Garment": {"front": ["garment", 0]},
        "GarmentStyle": {},
        "GarmentSize": {},
        "DrapeGarment": {"subject": subject, "garment": ["Garment", 0]},
        "OrbitCameras": {"splat": ["DrapeGarment", 1], "subject": edited_subject},
        "SplatRender": {"splat": ["DrapeGarment", 1], "cameras": ["OrbitCameras", 0]},
        "Compare": {"before": subject, "after": edited_subject},
        "SaveSplat": {"splat": ["DrapeGarment", 1]},
        "StudioStills": {"subject": edited_subject, "original": subject},
        "FitMap": {"cloth": ["DrapeGarment", 2]},
        "FitMapTurntable": {"cloth": ["DrapeGarment", 2]},
        "SaveGarmentMesh": {"cloth": ["DrapeGarment", 2]},
        "SaveViewer": {"subject": subject, "dressed": edited_subject},
        "Evaluate": {"before": subject, "after": edited_subject, "garment": ["Garment", 0]},
        "Catalogue": {"subject": subject, "garments": "products", "name": f"run{run_index}"},
        # Views of the drape substitute for externally edited images.
        "KeyViews": {"subject": edited_subject},
        "BakeViews": {"subject": subject, "key_views": ["KeyViews", 0], "images": ["KeyViews", 1]},
        "HandLandmarkWatchMask": {"image": ["hand", 0]},
        "GMMWarp": {"wrist": wrist, "product": ["watch", 0], "product_mask": ["watch", 1]},
        "CompositeAccessory": {
            **{"image": ["hand", 0], "wrist": wrist},
            **{"warped": ["GMMWarp", 0], "warped_mask": ["GMMWarp", 1]},
        },
        "WatchOnSplat": {"subject": subject, "product": ["watch", 0], "product_mask": ["watch", 1]},
        "JewelleryOnPhoto": {"image": ["portrait", 0], **necklace},
        "JewelleryOnSplat": {"subject": subject, **necklace},
        "TrainingPairs": {"count": PAIR_COUNT},
        "TrainGMM": {"pairs": ["TrainingPairs", 0], "steps": TRAINING_STEPS, "width": 16},
    }
    return {
        name: create_node(f"GSVTON_{name}", **inputs) for name, inputs in pack_nodes.items()
    } | {
        "video": create_node("LoadVideo", file="video.mp4"),
        "garment": create_node("LoadImage", image=f"garment{run_index}.jpg"),
        "portrait": create_node("LoadImage", image="portrait.jpg"),
        "necklace": create_node("LoadImage", image="necklace.png"),
        "hand": create_node("LoadImage", image="hand.jpg"),
        "watch": create_node("LoadImage", image="watch.png"),
    }


def list_node_names() -> list[str]:
    return [
        name for name, node in build_graph(0, {}).items() if node["class_type"].startswith(_PREFIX)
    ]


def list_untimed_nodes(server: Server) -> list[str]:
    """Return the pack's nodes on `server` that are not in the graph."""
    names = [
        name.removeprefix(_PREFIX)
        for name in server.call("object_info")
        if name.startswith(_PREFIX)
    ]
    return sorted(set(names) - set(list_node_names()))


def time_nodes(
    server: Server, names: Collection[str], fit_inputs: Mapping[str, int]
) -> dict[str, list[float]]:
    """Return the cold and warm seconds of each node in `names`. Their upstream nodes run too."""
    schemas = server.call("object_info")
    times: dict[str, list[float]] = {name: [] for name in list_node_names() if name in names}

    def run_graph(run_index: int, targets: Collection[str]) -> None:
        graph = build_graph(run_index, fit_inputs)
        for name in list_node_names():
            schema = schemas[_PREFIX + name]
            for key, (_, options) in schema["input"]["required"].items():
                default = options.get("default", next(iter(options.get("options", ())), None))
                graph[name]["inputs"].setdefault(key, default)
            if name not in targets and schema["output_node"]:
                del graph[name]
            elif name in targets and not schema["output_node"]:
                link = [name, _TIMED_OUTPUTS.get(name, 0)]
                graph[f"end {name}"] = create_node("PreviewAny", source=link)
        for name, seconds in server.run(graph).assert_success().seconds.items():
            if name in targets:
                times[name].append(seconds)

    for run_index in 0, 1:
        run_graph(run_index, times)
    # Nodes that the second garment did not invalidate are rerun with only the disk cache warm.
    if cached_names := [name for name, seconds in times.items() if len(seconds) < 2]:
        server.call("free", {"free_memory": True})
        time.sleep(_FREE_SECONDS)
        run_graph(1, cached_names)
    return times
