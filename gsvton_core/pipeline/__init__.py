"""Whole jobs, shared by the nodes and the command line."""
