"""Skips a test whose data or host is absent, except in CI, where it fails."""

import os

import pytest


def require_precondition(is_met, reason):
    if not is_met:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
