import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.machines import Machine, Upstream

_USERS_OWN = ("SKILLVISOR_", "XDG_", "GIT_", "CLAUDE", "CODEX_", "GEMINI_", "COPILOT_", "CURSOR_", "OPENCODE_")

# A background job starts with Ctrl-C ignored, and would pass that on to the programs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _apart_from_this_user(tmp_path_factory, monkeypatch):
    """No test sees the user's own home, agents, git settings or proxies, and `gh:` never reaches GitHub."""
    scratch = tmp_path_factory.mktemp("user")
    for name in list(os.environ):
        if name.startswith(_USERS_OWN) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(scratch))
    monkeypatch.setenv("SKILLVISOR_HOME", str(scratch / "skillvisor"))
    monkeypatch.setenv("SKILLVISOR_DEBUG", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (scratch / ".gitconfig").write_text(f'[url "{scratch.as_uri()}/github/"]\n\tinsteadOf = https://github.com/\n')
    return scratch


@pytest.fixture
def upstream(_apart_from_this_user):
    return Upstream(_apart_from_this_user / "github")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")
