"""Atomic writes, the output guard, the read scope, input limits and the disk cache."""
