"""The registry of single-file downloads, with each file's source, size, licence and checksum."""

from dataclasses import dataclass

_WHEEL_SOURCE_HINT = "scripts/build_mediapipe_bundles.py makes it from Google's wheel on PyPI"


@dataclass(frozen=True)
class HubFile:
    hub_id: str
    revision: str  # a commit hash
    filename: str
    tensor_prefix: str = ""  # if set, only the tensors whose names start with it are downloaded


@dataclass(frozen=True)
class Weights:
    path: str  # under a model directory
    purpose: str
    source: HubFile | str  # a string is a URL outside the hub
    megabytes: float
    licence: str
    sha256: str  # of the downloaded file; a copy in a model directory may differ
    other_source: str = ""

    @property
    def url(self) -> str:
        if isinstance(source := self.source, str):
            return source
        return f"https://huggingface.co/{source.hub_id}/resolve/{source.revision}/{source.filename}"


_SAM_COMMIT = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
_VGG_COMMIT = "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
_DINO_COMMIT = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SIGLIP_COMMIT = "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"

POSE = Weights(
    "mediapipe/pose_landmarker_full.task",
    "MediaPipe pose: the skeleton and the person's outline",
    "https://storage.googleapis.com/mediapipe-models/pose_landmarker/pose_landmarker_full/float16/1/pose_landmarker_full.task",
    9.4,
    "Apache-2.0",
    "5134a3aad27a58b93da0088d431f366da362b44e3ccfbe3462b3827a839011b1",
    other_source=_WHEEL_SOURCE_HINT,
)
HANDS = Weights(
    "mediapipe/hand_landmarker.task",
    "MediaPipe hands: where a watch or a ring goes",
    "https://storage.googleapis.com/mediapipe-models/hand_landmarker/hand_landmarker/float16/1/hand_landmarker.task",
    7.8,
    "Apache-2.0",
    "fbc2a30080c3c557093b5ddfc334698132eb341044ccee322ccf8bcf3607cde1",
    other_source=_WHEEL_SOURCE_HINT,
)
FACE = Weights(
    "mediapipe/face_landmarker.task",
    "MediaPipe face: where a necklace or earrings go",
    "https://storage.googleapis.com/mediapipe-models/face_landmarker/face_landmarker/float16/1/face_landmarker.task",
    3.8,
    "Apache-2.0",
    "64184e229b263107bc2b804c6625db1341ff2bb731874b0bcc2fe6544e0bc9ff",
    other_source=_WHEEL_SOURCE_HINT,
)
SAM = Weights(
    "sam2.1-hiera-tiny/model.safetensors",
    "Segment Anything 2.1 (Hiera tiny): masks of the person and of garments",
    HubFile(*_SAM_COMMIT, "model.safetensors"),
    156,
    "Apache-2.0",
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
)
SAM_CONFIG = Weights(
    "sam2.1-hiera-tiny/config.json",
    "Segment Anything's configuration",
    HubFile(*_SAM_COMMIT, "config.json"),
    0.01,
    "Apache-2.0",
    "860aff9751b139d83a4ad7df1e5535416fded533e0ead02625edbefcb9953cce",
)
SIGLIP = Weights(
    "siglip2-base-patch16-224/model.safetensors",
    "SigLIP 2's image tower: what a product photo shows",
    HubFile(*SIGLIP_COMMIT, "model.safetensors", "vision_model."),
    372,
    "Apache-2.0",
    "c972b61fd75a69c7c2b64489d249f240698c514aff2644c88b763d163b7dd555",
)
VGG = Weights(
    "vgg16/model.safetensors",
    "VGG-16: the LPIPS loss of a bake",
    HubFile(*_VGG_COMMIT, "model.safetensors"),
    553,
    "BSD-3-Clause",
    "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
)
DINO = Weights(
    "dinov2-small/model.safetensors",
    "DINOv2 (ViT-S/14): scores",
    HubFile(*_DINO_COMMIT, "model.safetensors"),
    88,
    "Apache-2.0",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
DINO_CONFIG = Weights(
    "dinov2-small/config.json",
    "DINOv2's configuration",
    HubFile(*_DINO_COMMIT, "config.json"),
    0.01,
    "Apache-2.0",
    "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
)

# Archives from npm, whose prebuilt files viewer.html contains.
SPARK = Weights(
    "viewer/spark-2.4.0.tgz",
    "Spark: the web viewer's splat renderer",
    "https://registry.npmjs.org/@sparkjsdev/spark/-/spark-2.4.0.tgz",
    5.0,
    "MIT",
    "1d566126a4cd13400d3f2f4bc0dd79fca75224b25d1dbb4b465d2c16bc7798e7",
)
THREE = Weights(
    "viewer/three-0.188.0.tgz",
    "three.js: the 3D library that Spark needs",
    "https://registry.npmjs.org/three/-/three-0.188.0.tgz",
    4.5,
    "MIT",
    "6a831e501974e52888e996ef7f02dd6e4d964e469717f3171249a14049d8b8d9",
)
FFLATE = Weights(
    "viewer/fflate-0.8.4.tgz",
    "fflate: the licence notice of a library that Spark contains",
    "https://registry.npmjs.org/fflate/-/fflate-0.8.4.tgz",
    0.2,
    "MIT",
    "fb742a2bbbd6a68afe814a60ae109e18433e2fee4a6a4980f3dec0141306c952",
)

VIEWER_ARCHIVES = SPARK, THREE, FFLATE
ALL_WEIGHTS = POSE, HANDS, FACE, SAM, SAM_CONFIG, SIGLIP, VGG, DINO, DINO_CONFIG, *VIEWER_ARCHIVES
