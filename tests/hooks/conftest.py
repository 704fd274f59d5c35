import pytest

from tests.hooks.agent import SKILLS, Agent
from tests.machines import skill_md


@pytest.fixture
def agent(machine):
    return Agent(machine)


@pytest.fixture
def stocked(machine, upstream):
    """A machine with three approved skills, and gh:acme/wild/notes that nobody has approved."""
    upstream.push(SKILLS)
    upstream.push({"notes/SKILL.md": skill_md("notes", "Take notes.", "Take notes.")}, "acme/wild")
    machine.add("gh:acme/skills", "--all")
    return machine
