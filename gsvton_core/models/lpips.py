"""The LPIPS perceptual distance between two images, on VGG-16 features."""

import inspect
import warnings
from pathlib import Path

import torch

from ..errors import require_library
from ..runtime import Runtime
from .download import obtain_weights
from .read_errors import translate_read_errors
from .torch_file import read_state_dict
from .weights import VGG

MIN_INPUT_SIDE = 16  # pixels; the features are taken after up to four 2x poolings
_WORKING_BYTES = 2 << 30


class Lpips:
    def __init__(self, runtime: Runtime) -> None:
        with require_library("lpips", "Baking"):
            from lpips import LPIPS, ScalingLayer
            from safetensors import safe_open
        path = obtain_weights(VGG, runtime)
        self._device = runtime.get_device(_WORKING_BYTES)
        # A module built in inference mode cannot propagate gradients.
        with torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
            # By default the library would fetch VGG from torchvision's server, and would
            # read its own weights in a way that torch 2.16 rejects.
            # The meta device skips the random initialisation, which takes two seconds.
            with torch.device("meta"):
                network = LPIPS(pretrained=False, net="vgg", pnet_rand=True, verbose=False)
            network.to_empty(device="cpu").requires_grad_(False)
            network.scaling_layer = ScalingLayer()
            head_weights = read_state_dict(
                Path(inspect.getfile(LPIPS)).parent / "weights/v0.1/vgg.pth"
            )
            network.load_state_dict(head_weights, strict=False)
            with translate_read_errors(path), safe_open(path, "pt") as file:
                for name, weight in network.net.named_parameters():
                    weight.copy_(file.get_tensor(f"features.{name.partition('.')[2]}"))
            self._network = network.to(self._device, memory_format=torch.channels_last)

    def __call__(self, image: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
        """Return the differentiable scalar distance between `image` and `reference`.

        Both are (H, W, 3), with values from 0 to 1.
        """
        pair = (tensor.to(self._device)[None].permute(0, 3, 1, 2) for tensor in (image, reference))
        return self._network(*pair, normalize=True).sum().to(image.device)
