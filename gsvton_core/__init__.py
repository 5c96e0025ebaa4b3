"""Virtual try-on for Gaussian splats. Imports are relative, as ComfyUI renames the package."""

__version__ = "0.2.0"
