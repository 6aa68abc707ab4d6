"""What has been released stays as it is. interface.txt lists it, and may only grow."""
import os
import pathlib

import pytest
from interface import interface

RELEASED = pathlib.Path(__file__).with_name("interface.txt").read_text().splitlines()


@pytest.fixture(scope="module")
def current():
    return interface(os.environ["SHMQ_BIN"])


def test_nothing_released_has_changed_or_gone(current):
    assert [line for line in RELEASED if line not in current] == []


def test_new_functions_have_a_new_version_in_libshmq_map(current):
    versions = {line.split()[2] for line in RELEASED if line.startswith("function ")}
    added = [line for line in current if line.startswith("function ") and line not in RELEASED]
    assert [line for line in added if line.split()[2] in versions] == []
