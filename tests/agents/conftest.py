import pytest

from skillvisor.agents import folders
from skillvisor.agents.survey import sightings
from tests.agents.developer import Developer


@pytest.fixture
def developer(tmp_path, monkeypatch):
    for variable, _ in folders._MOVED_BY.values():
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(sightings, "_CODEX_ADMIN", str(tmp_path / "admin"))
    return Developer(tmp_path)
