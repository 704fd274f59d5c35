import pytest

from skillvisor.assurance.actors import AGENT_VARIABLES
from tests.assurance.desk import Desk
from tests.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture(autouse=True)
def _at_a_persons_shell(monkeypatch):
    for name in AGENT_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def desk(machine):
    return Desk(machine)
