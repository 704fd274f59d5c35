import json
import os
import signal
import sys
from collections.abc import Sequence

from skillvisor.agents.guard.dialects import DIALECTS, SECONDS, TOOL
from skillvisor.cli import fast
from skillvisor.errors import SkillvisorError


def try_main(arguments: Sequence[str]) -> int | None:
    parsed = fast.split(arguments, ("--json",), ("--home",))
    if parsed is None or parsed[2] or len(parsed[0]) != 1 or parsed[0][0] not in DIALECTS:
        return None
    # An agent goes ahead when its hook takes too long, so this one gives up first.
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, lambda *_: _give_up(parsed[0][0]))
        signal.alarm(SECONDS - 5)
    return main(parsed[0][0], parsed[1].get("--home", [""])[-1], "--json" in parsed[1])


def main(agent: str, home: str, as_json: bool) -> int:
    try:
        from skillvisor.hooks import events
        from skillvisor.state.home import Home

        answer = events.answer(agent, sys.stdin.buffer.read(events.LARGEST_EVENT + 1), Home(home or None))
    except BaseException as error:
        answer = DIALECTS[agent].deny(TOOL, f"Skillvisor cannot start: {error!r:.300}. Run `skillvisor doctor`.")
    # Gemini CLI wants an object, and the others take silence for no objection.
    if answer or as_json or agent in ("gemini", "cursor"):
        sys.stdout.write(json.dumps(answer) + "\n")
        sys.stdout.flush()
    return 0


def _give_up(agent: str) -> None:
    error = SkillvisorError("timeout", f"The hook did not finish in {SECONDS - 5} seconds.", "Try again.")

    def leave(*_: object) -> None:
        os.write(1, json.dumps(DIALECTS[agent].deny(TOOL, f"Skillvisor: {error}")).encode())
        os._exit(0)

    # Logging the error may wait for the same database.
    signal.signal(signal.SIGALRM, leave)
    signal.alarm(2)
    raise error
