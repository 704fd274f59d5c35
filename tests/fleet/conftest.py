import time
from contextlib import ExitStack, closing
from threading import Thread

import pytest

from skillvisor.fleet.watching import Watch
from skillvisor.state.home import Home
from tests.fleet.organisation import SKILLS, Organisation
from tests.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture
def found(tmp_path, upstream):
    """Found an organisation. Upstream has two skills, and none is approved yet."""
    upstream.push(SKILLS)
    with ExitStack() as stack:
        yield lambda name="acme", **options: stack.enter_context(Organisation(tmp_path / name, **options))


@pytest.fixture
def org(found):
    return found().approving("pdf", "deploy")


@pytest.fixture(params=["sqlite", "postgresql"])
def on_either(request, found):
    database = request.getfixturevalue("postgres_url") if request.param == "postgresql" else ""
    return found(database=database).approving("pdf", "deploy")


@pytest.fixture
def watch():
    """Run `sync --watch` for a machine, and give the list of what it reports."""
    with ExitStack() as stack:

        def start(machine):
            reports = []
            running = Watch(stack.enter_context(closing(Home(machine.home))), lambda: None, reports.append)
            (thread := Thread(target=running.run)).start()
            stack.callback(thread.join)
            stack.callback(running.stop)
            return reports

        yield start


@pytest.fixture
def clock(monkeypatch):
    """Set the clock of every home that is opened from now on, in seconds from the real time."""
    return lambda skew: monkeypatch.setitem(Home.__init__.__kwdefaults__, "clock", lambda: time.time() + skew)
