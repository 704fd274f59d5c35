"""The go-live dossier: the verdict, all that it rests on, and how that bears on the controls of each framework."""

import json
import os
import tomllib
from importlib.resources import files
from typing import NamedTuple

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.records import to_plain
from skillvisor.rollout import build, evidence, gates, pages
from skillvisor.rollout.gates import Gate, Status
from skillvisor.skill.digest import digest_bytes
from skillvisor.state import keyring, rollout
from skillvisor.state.files import write_atomically


class Control(NamedTuple):
    """`state` is the worst of the gates that bear on it, or `none`."""

    framework: str
    name: str
    product: str
    yours: str
    phases: list[int]
    state: str


class Verdict(NamedTuple):
    verdict: str
    reasons: list[str]
    dossier: str
    gates: list[Gate]
    controls: list[Control]

    @property
    def error(self) -> SkillvisorError | None:
        if self.verdict == gates.GO:
            return None
        fix = "`skillvisor rollout status` shows what each gate lacks."
        return Refusal(self.verdict.lower(), f"The verdict is {self.verdict}.", fix)


def verdict(workspace: Workspace, folder: str) -> Verdict:
    """Each dossier gets a new folder below `folder`. Its signed verdict holds the digest of every other file."""
    status, now = gates.status(workspace), workspace.home.now()
    open_checks = [(gate, check) for gate in status.gates for check in gate.checks if check.state != gates.PASSED]
    reasons = [f"Phase {gate.phase}, {check.state}: {check.what}. {check.found}" for gate, check in open_checks]
    target = os.path.abspath(os.path.join(folder, f"{now.replace(':', '')}-{status.verdict}"))
    result = Verdict(status.verdict, reasons, target, status.gates, controls(status))
    contents = _contents(workspace, status, result, now)
    facts = {"verdict": status.verdict, "basis": status.basis, "gates": status.gates}
    listed = {name: digest_bytes(text.encode()) for name, text in contents.items()}
    os.makedirs(target)
    contents["verdict.dsse.json"] = evidence.record(workspace, "verdict", facts | {"files": listed}).envelope
    for name, text in contents.items():
        write_atomically(os.path.join(target, name), text.encode())
    return result


def controls(status: Status) -> list[Control]:
    states = {gate.phase: gate.state for gate in status.gates}
    table = tomllib.loads((files(__package__) / "controls.toml").read_text("utf-8"))
    return [
        Control(
            framework["name"],
            state=max((states[phase] for phase in control["phases"]), key=gates.STATES.index, default="none"),
            **control,
        )
        for framework in table["framework"]
        for control in framework["controls"]
    ]


def _contents(workspace: Workspace, status: Status, result: Verdict, now: str) -> dict[str, str]:
    found, policy = {one.kind: one for one in status.evidence}, workspace.policy
    contents = {f"{kind}.dsse.json": one.envelope for kind, one in found.items()}
    if build.KIND in found:
        contents["sbom.cdx.json"] = json.dumps(found[build.KIND].facts["sbom"], indent=2)
    contents["policy.json"] = json.dumps(to_plain(policy), indent=2)
    contents["dossier.html"] = pages.render(
        "dossier.html",
        status=status,
        result=result,
        made_at=now,
        found=found,
        preset=policy.preset,
        owners=rollout.read(workspace.config).owners,
        key=keyring.identity(workspace.home).signer.public_key,
    )
    return contents
