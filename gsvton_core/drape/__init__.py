"""Arranges a garment on the body, shades it, and replaces Gaussians."""
