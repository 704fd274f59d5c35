"""The whole drill: copy the terms, have worker processes play the scenarios, and sign what they found."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.rollout import evidence
from skillvisor.rollout.drill import catalogue
from skillvisor.rollout.drill.playing import Played, play
from skillvisor.rollout.drill.stage import Hook, Scenario
from skillvisor.rollout.drill.surroundings import environment, text_of
from skillvisor.rollout.drill.terms import Terms
from skillvisor.state.files import remove_tree, write_atomically

WORKER = (sys.executable, "-P", "-m", "skillvisor", "drill", "--worker")
# With no scenario finished in this time, the workers are ended.
PATIENCE_SECONDS = 120.0
_MOST_WORKERS = 4
_POLL_SECONDS = 0.05
_ORDERS, _RESULT, _COMPLAINTS = "orders.json", "result.json", "errors.txt"


class Drilled(NamedTuple):
    """`evidence` is the digest of the signed statement in `envelope`. Both are empty after a part of the drill."""

    scenarios: list[Played]
    preset: str
    seconds: float
    evidence: str
    envelope: str

    @property
    def error(self) -> SkillvisorError | None:
        if escaped := [one for one in self.scenarios if one.outcome == "escaped"]:
            fix = f"Do not go live. Report it with what `skillvisor drill {escaped[0].name} --keep FOLDER` leaves."
            return Refusal("escaped", f"{_count(escaped)} escaped, such as {escaped[0].name}.", fix)
        if unshown := [one for one in self.scenarios if not one.ran]:
            fix = "Remove the cause. Where policy names sources or approvers, give --source or --approver."
            return Refusal("not_run", f"{_count(unshown)} could not run. {unshown[0].name}: {unshown[0].detail}", fix)
        return None


def drill(
    workspace: Workspace,
    terms: Terms,
    names: Sequence[str] = (),
    keep: str = "",
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Drilled:
    """`keep` is a new folder in which the scratch homes stay afterwards."""
    began, scenarios = time.monotonic(), catalogue.select(names)
    with _scratch(keep) as root:
        (root / _ORDERS).write_bytes(msgspec.json.encode((terms, [one.name for one in scenarios])))
        _run_workers(root, len(scenarios), progress)
        played = [_result(root, one) for one in scenarios]
    result = Drilled(played, terms.preset, round(time.monotonic() - began, 1), "", "")
    if len(scenarios) < len(catalogue.SCENARIOS):
        return result
    signed = evidence.record(
        workspace, "drill", {"source": terms.source, "approver": terms.approver, "scenarios": played}
    )
    return result._replace(evidence=signed.digest, envelope=signed.envelope)


def work(folder: str, hook: Hook) -> None:
    """A worker's life. Whoever makes a scenario's folder plays it."""
    root = Path(folder)
    terms, names = msgspec.json.decode((root / _ORDERS).read_bytes(), type=tuple[Terms, list[str]])
    for name in names:
        try:
            (root / name).mkdir()
        except FileExistsError:
            continue
        played = play(catalogue.SCENARIOS[name], root / name, terms, hook)
        write_atomically(str(root / name / _RESULT), msgspec.json.encode(played))


@contextmanager
def _scratch(keep: str) -> Iterator[Path]:
    if keep:
        try:
            os.makedirs(root := os.path.realpath(os.path.expanduser(keep)), mode=0o700)
        except FileExistsError:
            raise UsageError("usage", f"{keep} exists already.", "Give --keep a new folder.") from None
        yield Path(root)
        return
    root = os.path.realpath(tempfile.mkdtemp(prefix="skillvisor-drill-"))
    try:
        yield Path(root)
    finally:
        remove_tree(root)


def _run_workers(root: Path, total: int, progress: Callable[[int, int], None]) -> None:
    with ExitStack() as cleanup:
        errors = cleanup.enter_context((root / _COMPLAINTS).open("ab"))
        workers = []
        for _ in range(min(total, os.cpu_count() or 1, _MOST_WORKERS)):
            command, nothing = [*WORKER, str(root)], subprocess.DEVNULL
            worker = subprocess.Popen(
                command, stdin=nothing, stdout=errors, stderr=errors, cwd=root, env=environment(root)
            )
            workers.append(cleanup.enter_context(worker))
            cleanup.callback(worker.kill)
        done, last_news = 0, time.monotonic()
        while any(one.poll() is None for one in workers) and time.monotonic() - last_news < PATIENCE_SECONDS:
            time.sleep(_POLL_SECONDS)
            if (finished := len(list(root.glob(f"*/{_RESULT}")))) > done:
                done, last_news = finished, time.monotonic()
                progress(done, total)


def _result(root: Path, scenario: Scenario) -> Played:
    with suppress(FileNotFoundError):
        return msgspec.json.decode((root / scenario.name / _RESULT).read_bytes(), type=Played)
    last_words = " ".join(text_of(root / _COMPLAINTS).split())[-300:]
    return Played.of(scenario, "not_run", f"Its process ended or hung without a result. {last_words}".strip())


def _count(scenarios: Sequence[Played]) -> str:
    return f"{len(scenarios)} scenario{'s' * (len(scenarios) > 1)}"
