"""Named sets of skills, which narrow what is searched and loadable.

The machine, the user, the project and SKILLVISOR_SETS may each put sets in use. A skill must be in one of the sets of
every one of them, so none can widen what another chose. A set never makes a skill loadable.
"""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.registry.catalogue import Version
from skillvisor.skill import ids
from skillvisor.skill.locators import parse_locator
from skillvisor.state.config import Layer

VARIABLE = "SKILLVISOR_SETS"
# Beyond this it is quicker to search everything and check each result than to list the members.
_MAX_LISTED = 2000


class SetSettings(NamedTuple):
    use: tuple[str, ...] = ()
    named: Mapping[str, Any] = {}


class Member(NamedTuple):
    """`pattern` is a name, in which `*` stands for anything, or an id, which covers all that lies below it."""

    pattern: str
    is_name: bool
    excludes: bool

    def matches(self, skill_id: str, name: str) -> bool:
        if not self.is_name:
            return ids.is_within(skill_id, self.pattern)
        return fnmatchcase(name.lower(), self.pattern) or fnmatchcase(ids.last_name(skill_id).lower(), self.pattern)


class NamedSet(NamedTuple):
    name: str
    defined_in: str
    written: tuple[str, ...]
    members: tuple[Member, ...]

    def holds(self, skill_id: str, name: str) -> bool:
        matching = [member for member in self.members if member.matches(skill_id, name)]
        return bool(matching) and not any(member.excludes for member in matching)


class Choice(NamedTuple):
    """The sets that one file, or the variable, puts in use."""

    made_in: str
    sets: list[NamedSet]


def check_member(workspace: Workspace, version: Version) -> None:
    """Refuse a version that lies outside the sets that are in use here."""
    if choice := _excluding(workspace, version):
        names = [named.name for named in choice.sets]
        raise Refusal(
            "denied",
            f"It is outside the sets that {choice.made_in} puts in use ({', '.join(names)}).",
            f"Add it to {names[0]} in {choice.sets[0].defined_in}, or use another set; `skillvisor sets` lists them.",
        )


def is_member(workspace: Workspace, version: Version) -> bool:
    return _excluding(workspace, version) is None


def choices(workspace: Workspace) -> list[Choice]:
    layers = _layers(workspace)
    made = []
    for depth, layer in enumerate(layers, 1):
        if "sets" in layer.tables and (names := layer.section("sets", SetSettings).use):
            # What a lower file defines cannot give meaning to the choice of a higher one.
            made.append(_choice(layer.path, names, _defined(workspace, layers[:depth])))
    if listed := os.environ.get(VARIABLE, "").replace(",", " ").split():
        made.append(_choice(VARIABLE, tuple(listed), defined(workspace)))
    return made


def defined(workspace: Workspace) -> dict[str, NamedSet]:
    """The sets by name. Where two files define one, the machine's outranks the user's, and that the project's."""
    return _defined(workspace, _layers(workspace))


def possible_members(workspace: Workspace) -> set[str] | None:
    """Keys among which are those of all members, to search in. None stands for everything."""
    listed = [_listed(workspace, choice) for choice in choices(workspace)]
    known = [keys for keys in listed if keys is not None]
    return set.intersection(*known) if known else None


def subject_of(workspace: Workspace, version: Version) -> tuple[str, str]:
    """The id and name by which a set knows a version. An override counts as the skill that it replaces."""
    overridden = workspace.project.identify(version.overrides) if workspace.project else version.overrides
    return overridden or version.id, version.name


def parse_member(written: str, base: str) -> Member:
    """A relative folder is taken from `base`."""
    excludes = written.strip().startswith("!")
    text = written.strip().removeprefix("!").strip().removeprefix("@skills:")
    if text and text not in (".", "..") and not set(text) & set("/\\:@?[,"):
        return Member(text.lower(), True, excludes)
    text = text.removesuffix("/*")
    if text.startswith(("gh:", "hub:")) and "/" not in text.rstrip("/") and "*" not in text:
        return Member(text.rstrip("/").lower(), False, excludes)
    reference = parse_locator(text, base)
    if reference.digest or reference.is_bare or "*" in text:
        fix = (
            "Write one name such as pdf or react-*, one source such as gh:owner/repo, or one ./folder, with no digest."
        )
        raise UsageError("usage", f"{written!r} cannot be in a set.", fix)
    return Member(os.path.realpath(reference.id) if ids.is_local(reference.id) else reference.id, False, excludes)


def _excluding(workspace: Workspace, version: Version) -> Choice | None:
    for choice in choices(workspace):
        if not any(named.holds(*subject_of(workspace, version)) for named in choice.sets):
            return choice
    return None


def _layers(workspace: Workspace) -> list[Layer]:
    config = workspace.config
    return [config.system, config.user, *([config.project] if config.project else [])]


def _defined(workspace: Workspace, layers: list[Layer]) -> dict[str, NamedSet]:
    found = {}
    for layer in reversed(layers):
        base = workspace.project.root if workspace.project and layer is workspace.config.project else layer.folder
        for name, written in layer.section("sets", SetSettings).named.items():
            if not isinstance(written, list) or not all(isinstance(item, str) for item in written):
                cause = f"{layer.path}: the set {name!r} is not a list of text."
                raise SkillvisorError("bad_config", cause, f'Write it as {name} = ["pdf", "gh:owner/repo"].')
            found[name] = _named_set(name, layer.path, tuple(written), base)
    return found


@lru_cache(maxsize=256)
def _named_set(name: str, path: str, written: tuple[str, ...], base: str) -> NamedSet:
    try:
        return NamedSet(name, path, written, tuple(parse_member(text, base) for text in written))
    except SkillvisorError as error:
        raise SkillvisorError("bad_config", f"{path}: in the set {name!r}: {error.message}", error.fix) from None


def _choice(made_in: str, names: tuple[str, ...], known: Mapping[str, NamedSet]) -> Choice:
    if missing := [name for name in names if name not in known]:
        raise Refusal(
            "denied",
            f"{made_in} puts the set {missing[0]!r} in use, which is not defined, so nothing is loaded.",
            f"Define it with `skillvisor sets add`, or correct the name (defined: {', '.join(known) or 'none'}).",
        )
    return Choice(made_in, [known[name] for name in names])


def _listed(workspace: Workspace, choice: Choice) -> set[str] | None:
    members = {member for named in choice.sets for member in named.members if not member.excludes}
    conditions = [_condition(member) for member in members]
    if project := workspace.project:
        conditions.append(("key > ? AND key < ? AND overrides <> ''", *_range(project.folder)))
    keys: set[str] = set()
    for condition, *values in conditions:
        rows = workspace.home.db.query(f"SELECT key FROM versions WHERE {condition} LIMIT {_MAX_LISTED + 1}", *values)
        keys.update(key for (key,) in rows)
        if max(len(rows), len(keys)) > _MAX_LISTED:
            return None
    return keys


def _condition(member: Member) -> tuple[str, ...]:
    if not member.is_name:
        return "key >= ? AND key < ?", *_range(ids.key_of(member.pattern))
    prefix, star, _ = member.pattern.partition("*")
    bounds = _range(prefix) if star else (prefix, prefix)
    return "name_key BETWEEN ? AND ? OR folder_key BETWEEN ? AND ?", *bounds, *bounds


def _range(prefix: str) -> tuple[str, str]:
    return prefix, prefix + "\U0010ffff"
