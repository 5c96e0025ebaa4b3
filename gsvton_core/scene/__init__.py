"""Immutable scene types and their geometry.

Cameras use OpenCV axes with pixel centres at half-integers. The upright frame is ComfyUI's splat
frame, in metres: +Y points down, the person faces -Z, and the person's left hand is towards +X.
"""
