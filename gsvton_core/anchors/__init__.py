"""Locates wrists and fingers in photos and on a subject."""
