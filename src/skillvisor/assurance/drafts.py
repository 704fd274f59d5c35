"""Reading what a writer hands in: the file, its ledger and the sources that the ledger names."""

import os
from typing import NamedTuple

import msgspec

from skillvisor.assurance import ledger, passages, settings
from skillvisor.assurance.ledger import Kept, Ledger, Snapshot, Source
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.runtime import equipment
from skillvisor.sandbox import paths
from skillvisor.skill.digest import digest_bytes
from skillvisor.skill.portability import check_portable
from skillvisor.state.files import read_text

LEDGER_SUFFIX = ".claims.json"
_LONGEST_NAME = 200


class Draft(NamedTuple):
    name: str
    content: bytes
    # None where no ledger was given, so that a repair keeps the one that it has.
    ledger: Kept | None
    # The bytes of each snapshot.
    snapshots: list[bytes]

    @property
    def id(self) -> str:
        return digest_bytes(self.content)

    def encoded_ledger(self) -> bytes:
        return msgspec.json.encode(self.ledger or Kept())


def from_file(workspace: Workspace, file: str, claims: str | object | None = None) -> Draft:
    """`claims` is a ledger or its path. Without it, FILE.claims.json is taken if it is there."""
    path = os.path.join(workspace.cwd, os.path.expanduser(file))
    limits = settings.read(workspace.config)
    content, folder = read_bytes(path, limits.artifact_bytes, "artifact_bytes"), os.path.dirname(path)
    if claims is None and os.path.exists(path + LEDGER_SUFFIX):
        claims = path + LEDGER_SUFFIX
    if isinstance(claims, str):
        where = os.path.join(workspace.cwd, os.path.expanduser(claims))
        claims, folder = ledger.parse(Ledger, read_json(where, limits.source_bytes), claims), os.path.dirname(where)
    return from_bytes(workspace, os.path.basename(path), content, claims, folder)


def from_bytes(workspace: Workspace, name: str, content: bytes, claims: object = None, folder: str = "") -> Draft:
    """Without `folder`, as for a caller on another machine, every source must come with its text."""
    limits = settings.read(workspace.config)
    if "/" in name or name.startswith(".") or len(name.encode(errors="replace")) > _LONGEST_NAME:
        fix = f"Use a file name of up to {_LONGEST_NAME} bytes, with no folder and no leading dot."
        raise UsageError("bad_name", f"An artifact cannot be called {name[:80]!r}.", fix)
    check_portable([name])
    if not content:
        raise UsageError("empty", f"{name} is empty.", "Save the file first.")
    _check_limit(name, len(content), limits.artifact_bytes, "artifact_bytes")
    if claims is None:
        return Draft(name, content, None, [])
    given = ledger.parse(Ledger, claims, "The ledger")
    _check_limit("The ledger", len(given.claims), limits.claims, "claims")
    ledger.check_links(given)
    snapshots, contents, room = [], [], limits.source_bytes
    for source in given.sources:
        path, held = _read_source(workspace, source, folder, limits.source_bytes)
        room -= len(held)
        _check_limit("The sources together", limits.source_bytes - room, limits.source_bytes, "source_bytes")
        snapshots.append(Snapshot(source.id, digest_bytes(held), path, source.title, source.url))
        contents.append(held)
    return Draft(name, content, Kept(tuple(snapshots), given.claims), contents)


def read_json(path: str, limit: int) -> str:
    if (text := read_text(path, limit)) is None:
        raise SkillvisorError("not_found", f"There is no file {path}.", "Check the path.")
    return text


def read_bytes(path: str, limit: int, setting: str) -> bytes:
    if not os.path.isfile(path):
        raise SkillvisorError("not_found", f"There is no file {path}.", "Check the path.")
    _check_limit(path, os.path.getsize(path), limit, setting)
    with open(path, "rb") as file:
        return file.read()


def _read_source(workspace: Workspace, source: Source, folder: str, limit: int) -> tuple[str, bytes]:
    if source.text:
        return "", source.text.encode()
    if not folder:
        raise UsageError("bad_ledger", f"The source {source.id} names a file, which is not here.", "Give its `text`.")
    project, home = equipment.project_of(workspace), os.path.realpath(workspace.home.path)
    path = os.path.realpath(os.path.join(folder, source.path.replace("\0", "").replace("\\", "/")))
    root = project if paths.is_within(path, project) else os.path.realpath(folder)
    relative = os.path.relpath(path, root).replace(os.sep, "/")
    # A model wrote the ledger, and a snapshot is shown to others.
    is_secret = any(paths.is_credential(name) or name == ".git" for name in relative.split("/"))
    if is_secret or paths.is_within(relative, "..") or paths.is_within(path, home):
        message = f"The source {source.id} is outside the project, or is a credential file."
        raise Refusal("denied", message, "Save a copy of it beside the ledger.")
    content = read_bytes(path, limit, "source_bytes")
    try:
        passages.text_of(content)
    except UnicodeDecodeError:
        raise UsageError("bad_source", f"{path} is not UTF-8 text.", "Save its text as UTF-8, and name that.") from None
    return relative, content


def _check_limit(what: str, amount: int, limit: int, setting: str) -> None:
    if amount > limit:
        fix = f"Raise `{setting}` under [assurance] in config.toml."
        raise SkillvisorError("limit_exceeded", f"{what}: {amount:,} is more than {setting} = {limit:,}.", fix)
