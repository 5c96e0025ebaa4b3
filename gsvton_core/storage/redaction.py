"""Removes the user's directory names from messages that are written to shareable files."""

import re

# A root, a drive or a network prefix, then directory names. A name may contain spaces, but one
# that ends in a space or an opening mark is prose before the next path.
_ABSOLUTE_DIRECTORY = re.compile(
    r"""(?<![\w:/\\.])(?:[A-Za-z]:)?[\\/]+(?!\s)(?:[^\\/\n:]*[^\\/\n:\s'"(][\\/]+)+"""
)


def redact_directories(message: str) -> str:
    """Return `message` with each absolute path reduced to its last component."""
    return _ABSOLUTE_DIRECTORY.sub("", message)
