from contextlib import ExitStack

import pytest

from tests.postgres import postgres, postgres_url  # noqa: F401
from tests.server.registries import SCRIPTED, Registry


@pytest.fixture
def start(machine, upstream):
    """Start a registry with a configuration of the test's own. Upstream has one skill."""
    upstream.push(SCRIPTED)
    with ExitStack() as stack:
        yield lambda *config, **options: stack.enter_context(Registry(options.pop("on", machine), *config, **options))


@pytest.fixture
def registry(start):
    return start()


@pytest.fixture(params=["sqlite", "postgresql"])
def on_either(request, start):
    return start(database=request.getfixturevalue("postgres_url") if request.param == "postgresql" else "")
