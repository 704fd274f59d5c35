import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillvisor.delivery import search_index
from skillvisor.delivery.search import refresh, search
from skillvisor.delivery.workspace import Workspace
from skillvisor.router import index
from skillvisor.state.home import Home
from tests.router.catalogue import files, names

CHARTS = {"charts": ("Draw charts with matplotlib.", "Label the axes.")}
KILLED_WHILE_WRITING = """
import os, signal
from skillvisor.delivery import search_index
from skillvisor.state.home import Home

def changes_then_die(*arguments, changes=search_index._changes):
    yield from changes(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

search_index._changes = changes_then_die
search_index.current(Home())
"""


def add_charts(machine, upstream):
    upstream.push(files(CHARTS))
    machine.add("gh:acme/skills/charts")


def test_only_what_changed_is_read_again(stocked, upstream, monkeypatch):
    refresh(Home(stocked.home))
    add_charts(stocked, upstream)
    stocked.ok("remove", "deploy", "--global")
    read, original = [], index._document
    monkeypatch.setattr(index, "_document", lambda skill: read.append(skill.name) or original(skill))
    assert stocked.ok("search", "helm")["left_out"] == []
    assert (names(stocked, "matplotlib"), names(stocked, "helm"), read) == (["charts"], [], ["charts"])


@pytest.mark.parametrize("built_before", [False, True])
def test_a_kill_while_writing_loses_nothing(stocked, upstream, built_before):
    if built_before:
        stocked.ok("search", "pdf")
    add_charts(stocked, upstream)
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING], env=os.environ | stocked.env, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert sorted(names(stocked, "matplotlib pypdf")) == ["charts", "pdf"]


def test_processes_that_catch_up_at_once_agree(stocked):
    processes = [stocked.start("search", "pdf", "--json") for _ in range(4)]
    answers = [json.loads(process.communicate()[0]) for process in processes]
    assert [[result["name"] for result in answer["results"]] for answer in answers] == [["pdf"]] * 4
    assert search_index.current(Home(stocked.home)).size == 4


def test_threads_search_while_the_index_is_rebuilt(stocked):
    home = Home(stocked.home)

    def work(turn):
        if turn % 8 == 0:
            search_index.rebuild(home)
        return search(Workspace(home, stocked.cwd), "pdf").results[0].name

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(40))) == {"pdf"}


@pytest.mark.parametrize("pattern", ["meta.json", "*.term", "*.store", "*.idx"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: b"\xff" * (len(data) // 2) + data[len(data) // 2 :]])
def test_a_damaged_index_is_built_again(stocked, pattern, damage):
    stocked.ok("search", "pdf")
    search_index._open.clear()
    (path,) = (stocked.home / "search").rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert names(stocked, "pdf") == ["pdf"]


def test_the_index_follows_a_database_put_back_from_a_backup(stocked, upstream, tmp_path):
    stocked.sql("VACUUM INTO ?", str(tmp_path / "backup.db"))
    stocked.ok("remove", "deploy", "--global")
    assert names(stocked, "helm") == []
    for path in stocked.home.glob("skillvisor.db*"):
        path.unlink()
    shutil.copy(tmp_path / "backup.db", stocked.home / "skillvisor.db")
    assert names(stocked, "helm") == ["deploy"]


def test_one_damaged_skill_does_not_stop_the_build(stocked):
    stocked.sql("UPDATE blobs SET content = x'00' WHERE instr(content, 'pypdf')")
    assert stocked.ok("search", "--rebuild") == {"indexed": 4}
    assert names(stocked, "helm") == ["deploy"]
