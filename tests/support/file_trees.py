"""Snapshots of a directory, to show that a run changed nothing."""


def read_tree(directory):
    """Map each path under `directory` to the file's bytes, or to False for a subdirectory."""
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}
