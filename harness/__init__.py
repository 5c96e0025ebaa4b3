"""Drivers for a real ComfyUI server and its frontend, used by the tests and benchmarks."""
