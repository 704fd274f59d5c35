"""Helpers that tests of every package share."""

import os
import shutil

import pytest


def need(program):
    """The path of a system program. Its absence skips the test on a laptop and fails it in CI."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")
    return path
