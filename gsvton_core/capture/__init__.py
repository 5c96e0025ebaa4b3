"""Camera files, their photos, and structure from motion."""
