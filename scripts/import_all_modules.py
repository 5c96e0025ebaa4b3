"""Import every module of the pack as ComfyUI does: python scripts/import_all_modules.py COMFYUI"""

import importlib
import importlib.util
import platform
import sys
from pathlib import Path

PACK_DIRECTORY = Path(__file__).resolve().parents[1]
PACKAGE_NAME = "pack"


def import_all_modules(host_directory: str) -> int:
    """Import every module of the pack with the ComfyUI in `host_directory`; return the count."""
    sys.path.insert(0, host_directory)
    importlib.import_module("comfy.cli_args").args.cpu = True
    # The host's main.py imports this before its comfy/utils.py can shadow the package.
    importlib.import_module("utils.install_util")
    spec = importlib.util.spec_from_file_location(PACKAGE_NAME, PACK_DIRECTORY / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE_NAME] = importlib.util.module_from_spec(spec)
    paths = [
        path.relative_to(PACK_DIRECTORY).with_suffix("")
        for package in ("gsvton_core", "nodes")
        for path in sorted((PACK_DIRECTORY / package).rglob("*.py"))
        if path.name != "__main__.py"
    ]
    for path in paths:
        importlib.import_module(".".join((PACKAGE_NAME, *path.parts)).removesuffix(".__init__"))
    return len(paths)


if __name__ == "__main__":
    module_count = import_all_modules(sys.argv[1])
    print(f"Imported {module_count} modules on Python {platform.python_version()}.")
