"""Procedural sample data, so that the first run needs no download."""
