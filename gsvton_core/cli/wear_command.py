"""The `wear` command."""

from argparse import Namespace

from ..io.media.image_file import read_image
from ..io.splat.splat_file import write_splat
from ..pipeline.subject_accessory import WearSettings, extract_product, wear_product
from ..runtime import Runtime
from .outputs import guard_output_splat
from .subject_loading import load_subject


def run_wear(arguments: Namespace, runtime: Runtime) -> None:
    with guard_output_splat(arguments) as staged_path:
        # The product is read first, because preparing the subject is slow.
        photo = read_image(arguments.item)
        product = extract_product(
            photo, arguments.item.name, arguments.kind, None, arguments.flip, runtime
        )
        subject, _ = load_subject(arguments.capture, arguments, runtime)
        settings = WearSettings(
            arguments.hand, arguments.finger, arguments.size_mm, arguments.length_mm
        )
        write_splat(staged_path, wear_product(subject, product, settings, runtime)[0].splat)
