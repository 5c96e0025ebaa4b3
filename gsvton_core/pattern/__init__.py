"""Sewing patterns: from a garment and a body to panels, seams and a triangle mesh."""
