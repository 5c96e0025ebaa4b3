"""Accessory textures, and their compositing onto photos and subjects."""
