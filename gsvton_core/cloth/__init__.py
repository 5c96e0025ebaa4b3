"""The cloth solver and its collisions. It knows meshes, not garments or splats."""
