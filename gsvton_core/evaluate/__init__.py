"""Quality metrics for try-on results."""
