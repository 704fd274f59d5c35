"""Runs `real_agents.py` in a network namespace that has loopback and nothing else.

npm install --prefix DIR @anthropic-ai/claude-code @openai/codex @google/gemini-cli
AGENT_PROGRAMS=DIR/node_modules/.bin pytest tests/wiring/test_real_agents.py

A program on PATH is never used, since it may be a wrapper with the developer's own settings.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import need

PROGRAMS = os.path.abspath(os.environ.get("AGENT_PROGRAMS") or "AGENT_PROGRAMS")


def run_apart(keyword, tmp_path):
    isolated = [need("unshare"), "-n" if os.geteuid() == 0 else "-rn", "sh", "-c", '"$0" link set lo up && exec "$@"']
    cases = Path(__file__).with_name("real_agents.py")
    tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", cases]
    variables = {"PATH": os.environ["PATH"], "CI": "true", "AGENT_PROGRAMS": PROGRAMS}
    done = subprocess.run(
        [*isolated, need("ip"), *tests, "-k", keyword], env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("program", ["claude", "codex", "gemini"])
def test_agents_with_hooks(program, tmp_path):
    need(os.path.join(PROGRAMS, program))
    run_apart(program, tmp_path)


def test_agents_without_hooks(tmp_path):
    for program in ("copilot", "opencode"):
        need(os.path.join(PROGRAMS, program))
    run_apart("copilot", tmp_path)
