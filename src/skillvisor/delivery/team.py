"""The team's signers file. It lists keys; only a fingerprint that the user brings from elsewhere makes them trusted."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from skillvisor.delivery.project import LOCK, Project
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.skill.digest import digest_bytes
from skillvisor.state import keyring
from skillvisor.trust.keys import Issuer, keyid_of

SIGNERS = "signers"
FINGERPRINT_VARIABLE = "SKILLVISOR_SIGNERS_FINGERPRINT"
_HEADER = "# Who signs this project's lock: a name and a public key on each line. See `skillvisor trust team`.\n"


class Team(NamedTuple):
    fingerprint: str
    signers: list[Issuer]
    trusted: bool


def show(workspace: Workspace) -> Team:
    project = require_project(workspace)
    signers = _read(project)
    if not signers:
        fix = "It is written by the first `skillvisor add` in the project."
        raise SkillvisorError("not_found", f"{project.path(SIGNERS)} lists nobody.", fix)
    # Of the keys and names alone, so that order, comments and line ends do not matter.
    fingerprint = digest_bytes("".join(sorted({f"{one.name} {one.public_key}\n" for one in signers})).encode())
    return Team(fingerprint, signers, all(workspace.find_issuer(one.keyid) for one in signers))


def trust(workspace: Workspace, fingerprint: str, scopes: Sequence[str] = ()) -> Team:
    """Trust the listed keys, and no longer those that the file has dropped. Without `scopes`, earlier ones stay."""
    team, project = show(workspace), require_project(workspace)
    if team.fingerprint.removeprefix("sha256:") != fingerprint.strip().lower().removeprefix("sha256:"):
        raise Refusal(
            "untrusted_issuer",
            f"{project.path(SIGNERS)} does not have the fingerprint {fingerprint!r}.",
            "See in version control who changed it, and get the fingerprint from a teammate's `skillvisor trust team`.",
        )
    origin = f"team:{project.root}"
    with workspace.home.db.transaction():
        before = [key for key in keyring.list_keys(workspace.home) if key.origin == origin]
        scope = tuple(scopes) or (before[0].scopes if before else ("*",))
        signers = [one._replace(scopes=scope) for one in team.signers]
        if {Issuer(*key[:4]) for key in before} != set(signers):
            keyring.put_issuers(workspace.home, origin, signers, replace=True)
            keyids = [one.keyid for one in signers]
            workspace.record("issuer.trusted", origin, fingerprint=team.fingerprint, keys=keyids, scopes=scope)
    workspace.lock_stamp = ""
    return show(workspace)._replace(signers=signers)


def trust_from_environment(workspace: Workspace) -> None:
    """Where the fingerprint is set, the team's project and its lock must be there, or CI would pass on nothing."""
    if fingerprint := os.environ.get(FINGERPRINT_VARIABLE, "").strip():
        trust(workspace, fingerprint)
        if not require_project(workspace).has_lock:
            message = f"{FINGERPRINT_VARIABLE} is set, but .atskills/{LOCK} is missing or empty."
            raise Refusal("tampered", message, "Take it back from version control.")


def list_own_keys(workspace: Workspace, project: Project, envelopes: Iterable[str]) -> None:
    """Add to the file those keys of this home that signed `envelopes`."""
    used = {
        signature["keyid"] for envelope in envelopes if envelope for signature in json.loads(envelope)["signatures"]
    }
    used -= {one.keyid for one in _read(project)}
    own = [key for key in keyring.list_keys(workspace.home) if key.origin == keyring.SELF and key.keyid in used]
    if own:
        text = (project.read(SIGNERS) or _HEADER).rstrip("\n") + "\n"
        project.write(SIGNERS, text + "".join(f"{key.name} {key.public_key}\n" for key in own))


def require_project(workspace: Workspace) -> Project:
    if workspace.project is None:
        raise UsageError("no_project", "This is not a project.", "Run it in a folder that has .atskills/ or .git.")
    return workspace.project


def _read(project: Project) -> list[Issuer]:
    signers: dict[str, Issuer] = {}
    for number, line in enumerate(project.read(SIGNERS).split("\n"), start=1):
        if words := line.partition("#")[0].split():
            try:
                keyid, name = keyid_of(words[-1]), " ".join(words[:-1])
            except UsageError:
                keyid = name = ""
            if not (name and name.isprintable()) or signers.get(keyid, Issuer("", name, "", ())).name != name:
                fix = "Write each key once, as `skillvisor trust key` prints it."
                raise SkillvisorError("bad_file", f"{project.path(SIGNERS)}:{number}: not a name and a new key.", fix)
            signers[keyid] = Issuer(keyid, name, words[-1], ())
    return list(signers.values())
