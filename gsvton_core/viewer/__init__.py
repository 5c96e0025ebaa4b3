"""The single-file web viewer."""
