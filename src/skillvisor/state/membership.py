"""The registry that this machine has joined, and the `[registry]` section of the configuration."""

import json
import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from skillvisor.errors import Refusal
from skillvisor.policy.engine import PRESETS, Policy, PolicyFile
from skillvisor.records import from_plain, to_plain
from skillvisor.state.config import MEMBERSHIP_FILE
from skillvisor.state.files import read_text, write_atomically

_MOST_BYTES = 16 * 1024 * 1024
_NOTHING: Mapping[str, Any] = MappingProxyType({})
_PIN = """@id("registry-only")
@reason("Only the approvals of this machine's registry count here.")
@fix("Submit the skill to the registry.")
forbid (principal, action in [Action::"admit", Action::"develop", Action::"loadUntrusted"], resource)
unless { ISSUERS.contains(resource.issuer) };"""


class RegistrySettings(NamedTuple):
    # A root's fingerprint. With it, only that registry's approvals count on this machine.
    root: str = ""
    # The longest time without news, by risk tier. A registry sets it for its nodes; a node can only shorten it.
    offline: Mapping[str, Any] = _NOTHING
    forward: bool = True
    # Repositories in which every new or changed skill becomes a candidate.
    catalogue: tuple[str, ...] = ()
    # How often a server looks at those, at upstream sources and at partners; empty for never.
    follow_every: str = "1h"


class Membership(NamedTuple):
    """Kept in a file, because policy is read before the database is opened."""

    url: str = ""
    # Empty where the registry is a static tree, at which nobody enrols.
    node: str = ""
    # The newest verified root, and the fingerprint of each that led to it.
    root: str = ""
    fingerprints: tuple[str, ...] = ()
    online_keys: tuple[str, ...] = ()
    # The id of every key that the registry has vouched for.
    issuers: tuple[str, ...] = ()
    preset: str = "default"
    # Policy files by name.
    granting: Mapping[str, str] = _NOTHING
    restricting: Mapping[str, str] = _NOTHING
    # Seconds by risk tier.
    offline: Mapping[str, int] = _NOTHING


def path_in(home_folder: str) -> str:
    return os.path.join(home_folder, MEMBERSHIP_FILE)


def read(home_folder: str) -> Membership | None:
    path = path_in(home_folder)
    if (text := read_text(path, _MOST_BYTES)) is None:
        return None
    try:
        return from_plain(Membership, json.loads(text))
    except ValueError as error:
        fix = "Delete it, and join again with `skillvisor join URL TOKEN`."
        raise Refusal("tampered", f"{path} is damaged: {error}.", fix) from None


def write(home_folder: str, membership: Membership) -> None:
    write_atomically(path_in(home_folder), json.dumps(to_plain(membership)).encode(), 0o600)


def with_registry(own: Policy, member: Membership | None, *, is_pinned: bool, system: tuple[PolicyFile, ...]) -> Policy:
    """A registry can always forbid. On a machine that is pinned to it, its permits also replace the user's."""
    member = member or Membership()
    granting, restricting = (
        tuple(PolicyFile(f"registry:{name}", text) for name, text in files.items())
        for files in (member.granting, member.restricting)
    )
    preset = max(own.preset, member.preset if member.preset in PRESETS else PRESETS[-1], key=PRESETS.index)
    if not is_pinned:
        return Policy(preset, own.granting, own.restricting + granting + restricting)
    users = tuple(file for file in own.granting if file not in system)
    pin = PolicyFile("the pin under [registry]", _PIN.replace("ISSUERS", json.dumps(["none", *member.issuers])))
    return Policy(preset, system + granting, (*users, *own.restricting, *restricting, pin))
