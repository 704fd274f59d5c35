import pytest

from tests.router.catalogue import files


@pytest.fixture
def stocked(machine, upstream):
    """A machine that has approved the four skills of gh:acme/skills."""
    upstream.push(files())
    machine.add("gh:acme/skills", "--all")
    return machine
