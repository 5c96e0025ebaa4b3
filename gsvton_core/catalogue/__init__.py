"""Batch try-on of many products on one subject."""
