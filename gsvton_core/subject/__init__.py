"""Estimates a person's skeleton, silhouettes, garment masks and labels from photos and a splat."""
