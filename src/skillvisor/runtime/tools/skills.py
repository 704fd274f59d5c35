"""The tools that concern skills: reading a loaded skill's files, running its scripts, and loading another."""

import os
import posixpath
from collections.abc import Mapping
from typing import Any

from skillvisor.delivery import dev, frame
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import UsageError
from skillvisor.policy.capabilities import split
from skillvisor.records import to_plain
from skillvisor.registry import store
from skillvisor.runtime import holdings, rights, scripts, workloads
from skillvisor.runtime.actions import Action
from skillvisor.runtime.holdings import InForce
from skillvisor.runtime.rights import READ, WRITE
from skillvisor.runtime.tools import files
from skillvisor.runtime.tools.registry import Context, Output, Tool, parameters, text, with_any
from skillvisor.skill.ids import as_reference

_SKILL = text("Which loaded skill, by the id in its frame. Not needed while there is only one.")
_REACHING_KINDS = ("net.connect", "fs.write", "secret.read")
_LOAD = "load_skill"


def _choose(context: Context, given: Mapping[str, Any]) -> InForce:
    name = given.get("skill", "")
    found = [each for each in context.skills if name in ("", each.id, each.digest, posixpath.basename(each.id))]
    if len(found) != 1:
        loaded = ", ".join(skill.id for skill in context.skills) or "none"
        raise UsageError("bad_parameters", "`skill` does not name one loaded skill.", f"Loaded are: {loaded}.")
    return found[0]


def _inside(typed: str, skill: InForce) -> str:
    """A path as the skill's text writes it, or below the folder that its frame names."""
    below_store = typed.partition(skill.digest.removeprefix("sha256:"))[2].partition("/")[2]
    return posixpath.normpath(below_store or typed.removeprefix("$SKILL_DIR/"))


def _prepare_read(context: Context, given: Mapping[str, Any]) -> Action:
    skill = _choose(context, given)
    path = _inside(given["path"], skill)
    if path not in store.manifest(context.workspace.home, skill.digest):
        raise UsageError("not_found", "The skill has no such file.", "Name one of the files that its frame lists.")
    return Action("read_skill_file", READ, "skill", skill.id, (), {**given, "path": path, "skill": skill.digest})


def _read(context: Context, action: Action) -> Output:
    path, offset = action.parameters["path"], int(action.parameters.get("offset", 0))
    content = store.read_files(context.workspace.home, action.parameters["skill"], [path])[path]
    return Output(files.page_of(content[offset:], offset, path), is_evidence=False)


def _prepare_script(context: Context, given: Mapping[str, Any]) -> Action:
    skill = _choose(context, given)
    script = _inside(given["script"], skill)
    own = context.rights.narrowed("this skill", rights.admitted(skill.capabilities))
    # The broker cannot tell what a script does with a host. So only a write gets any; a read runs offline.
    reach = [each for each in own.capabilities() if WRITE in own.effects and _is_given_as_written(context, each)]
    objection = ""
    if limit := context.workload.rights.lacking("fs.read:."):
        objection = f"A script can read the whole project, and fs.read:. is outside {limit.source}."
    canonical = {"skill": skill.digest, "script": script, "args": given.get("args", [])}
    needs = (f"script.run:{script}", *reach)
    return Action("run_script", WRITE if reach else READ, "script", script, needs, canonical, objection=objection)


def _is_given_as_written(context: Context, capability: str) -> bool:
    """The sandbox would follow a link, and make a place writable that nobody granted."""
    kind, target = split(capability)
    place = os.path.normpath(os.path.join(context.project, target))
    return kind in _REACHING_KINDS and (kind != "fs.write" or os.path.realpath(place) == place)


def _run_script(context: Context, action: Action) -> Output:
    def check() -> None:
        context.check()

    held = workloads.current(context.workspace.home, context.workload.id).skills
    skill = next(each for each in held if each.digest == action.parameters["skill"])
    ref = as_reference(skill.id) + f"@{skill.digest}" * (skill.channel != dev.CHANNEL)
    options = scripts.Options(within=action.needs[1:], session=context.workload.id, check=check)
    ran = scripts.run_script(context.workspace, ref, action.resource, action.parameters["args"], options)
    # What a script has done is not reported as a failure because it said too much.
    most = context.settings.result_bytes // 64
    value = {
        "status": ran.status,
        "stdout": ran.stdout[:most],
        "stderr": ran.stderr[:most],
        "truncated": ran.truncated or max(len(ran.stdout), len(ran.stderr)) > most,
        "changes": to_plain(ran.changes[:200]),
        "notes": ran.notes,
    }
    changes = [(each.path, each.digest) for each in ran.changes if not each.withheld and each.kind != "folder"]
    changes += [(f"{each.host}:{each.port}", "") for each in ran.connections if not each.refusal]
    return Output(value, changes, ran.error)


def _prepare_load(context: Context, given: Mapping[str, Any]) -> Action:
    # Only the grant and the task count here: the skills already loaded have no say in which come next.
    limit = context.workload.rights.lacking(f"tool.use:{_LOAD}")
    objection = f"tool.use:{_LOAD} is outside {limit.source}." if limit else ""
    return Action(_LOAD, READ, "tool", _LOAD, (), given, objection=objection)


def _load(context: Context, action: Action) -> Output:
    ours = context.workspace
    theirs = Workspace(ours.home, ours.cwd, is_global=ours.is_global, from_model=True, actor=ours.actor, door=ours.door)
    skill = holdings.take(theirs, context.workload, action.parameters["ref"])
    return Output(frame.render_skill(skill), label=skill.status, is_evidence=False)


READ_SKILL_FILE = Tool(
    "read_skill_file",
    "Read a text file that belongs to a loaded skill.",
    parameters({"path": text("Relative to the skill's folder.")}, {"skill": _SKILL, "offset": files.OFFSET}),
    (READ,),
    _prepare_read,
    _read,
    lambda context: bool(context.skills),
)
RUN_SCRIPT = Tool(
    "run_script",
    "Run a script of a loaded skill in a sandbox, from the project's root. No shell reads the arguments.",
    parameters(
        {"script": {**text("Relative to the skill's folder."), "minLength": 1}},
        {"skill": _SKILL, "args": {"type": "array", "items": text("", 65536), "maxItems": 256}},
    ),
    (READ, WRITE),
    _prepare_script,
    _run_script,
    lambda context: bool(context.skills) and with_any("script.run")(context),
)
LOAD_SKILL = Tool(
    _LOAD,
    "Load one more approved skill.",
    parameters({"ref": text("Its name or reference.")}),
    (READ,),
    _prepare_load,
    _load,
    lambda context: not context.workload.rights.lacking(f"tool.use:{_LOAD}"),
)
