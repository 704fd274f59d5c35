"""Reading and writing the project's files, under the rules that the sandbox keeps."""

import codecs
import os
import stat
from collections.abc import Callable, Mapping
from typing import Any

from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.runtime.actions import Action
from skillvisor.runtime.rights import READ, WRITE
from skillvisor.runtime.tools.registry import Context, Output, Tool, parameters, text, with_any
from skillvisor.sandbox import gate, host, paths
from skillvisor.sandbox.spec import Spec
from skillvisor.skill.digest import digest_bytes
from skillvisor.state.files import write_atomically

_PAGE = 64 * 1024
_MOST_ENTRIES = 1000
_PATH = {**text("Relative to the project's root."), "minLength": 1}
OFFSET = {"type": "integer", "minimum": 0, "maximum": 2**53, "description": "The `next_offset` of the page before."}
_CAREFULLY = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def locate(context: Context, typed: str, effect: str) -> tuple[str, str]:
    """The path relative to the project with every link followed, and why it is out of bounds, if it is."""
    if not typed.isprintable():
        raise UsageError("bad_parameters", "The path holds a control character.", "Give a plain path.")
    project = context.project
    full = os.path.realpath(os.path.join(project, typed))
    if os.path.splitdrive(full)[0] != os.path.splitdrive(project)[0]:
        return full, f"{full} is outside the project."
    path = os.path.relpath(full, project).replace(os.sep, "/")
    try:
        paths.check_project(project, host.homes(), context.hidden())
    except Refusal as refusal:
        return path, refusal.message
    if typed.startswith(("~", "$")) or paths.is_within(path, ".."):
        return path, f"{typed} is outside the project."
    if not (path.isprintable() and _is_spelt_as_stored(project, path)):
        return path, f"{typed} is not spelt as the file system has it."
    spec = Spec((), project, context.hidden()[0], hidden=context.hidden())
    reason = _unreadable(context, path) or _unreadable(context, typed) or (effect == WRITE and gate.forbids(spec, path))
    return path, f"{path} cannot be {'written' if effect == WRITE else 'read'}: {reason}." if reason else ""


def page_of(content: bytes, offset: int, name: str) -> dict[str, Any]:
    """`content` is what follows `offset`, and at least one byte more than a page if the file has that."""
    is_last = len(content) <= _PAGE
    try:
        shown = codecs.getincrementaldecoder("utf-8")().decode(content[:_PAGE], is_last)
    except UnicodeDecodeError:
        raise SkillvisorError("not_text", f"{name} is not UTF-8 text.", "Use a script to read it.") from None
    return {"path": name, "text": shown, "next_offset": None if is_last else offset + len(shown.encode())}


def _unreadable(context: Context, path: str) -> str:
    parts = path.split("/")
    if any(map(paths.is_credential, parts)):
        return "it is a credential file"
    # A remote's URL in there may hold a token.
    if ".git" in map(str.lower, parts):
        return "it belongs to version control"
    is_ours = any(paths.is_within(os.path.join(context.project, path), folder) for folder in context.hidden())
    return "it is part of Skillvisor's own state" * is_ours


def _is_spelt_as_stored(project: str, path: str) -> bool:
    """Where case is ignored, `Secrets/a` would otherwise get past a policy about `secrets/*`."""
    for name in path.split("/") if path != "." else ():
        if not os.path.lexists(os.path.join(project, name)):
            break
        if name not in os.listdir(project):
            return False
        project = os.path.join(project, name)
    return True


def _preparer(tool: str, effect: str) -> Callable[[Context, Mapping[str, Any]], Action]:
    def prepare(context: Context, given: Mapping[str, Any]) -> Action:
        path, objection = locate(context, given.get("path", "."), effect)
        needs = () if objection else (f"fs.{effect}:{path}",)
        return Action(tool, effect, "file", path, needs, {**given, "path": path}, objection=objection)

    return prepare


def _place(context: Context, action: Action) -> str:
    """The file that was judged, unless a link has appeared on the way to it since."""
    full = os.path.normpath(os.path.join(context.project, action.resource))
    if os.path.realpath(full) != full:
        raise Refusal("denied", f"{action.resource} changed into a link after it was judged.", "Propose it again.")
    return full


def _read(context: Context, action: Action) -> Output:
    descriptor, offset = os.open(_place(context, action), _CAREFULLY), int(action.parameters.get("offset", 0))
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise UsageError("not_a_file", f"{action.resource} is not a file.", "Use list_files for a folder.")
        os.lseek(descriptor, offset, os.SEEK_SET)
        return Output(page_of(os.read(descriptor, _PAGE + 1), offset, action.resource))
    finally:
        os.close(descriptor)


def _list(context: Context, action: Action) -> Output:
    with os.scandir(_place(context, action)) as entries:
        names = sorted(
            entry.name + "/" * entry.is_dir(follow_symlinks=False)
            for entry in entries
            if entry.name.isprintable() and not _unreadable(context, entry.name)
        )
    start = int(action.parameters.get("offset", 0))
    end = start + _MOST_ENTRIES
    return Output({"path": action.resource, "entries": names[start:end], "next_offset": end if names[end:] else None})


def _write(context: Context, action: Action) -> Output:
    full, content = _place(context, action), action.parameters["content"].encode()
    before = os.stat(full) if os.path.exists(full) else None
    if before and not stat.S_ISREG(before.st_mode):
        return Output(None, (), UsageError("not_a_file", f"{action.resource} is not a file.", "Name a file."))
    os.makedirs(os.path.dirname(full), exist_ok=True)
    write_atomically(full, content, before.st_mode & 0o777 if before else 0o666)
    if before and os.name == "posix" and os.geteuid() == 0:
        os.chown(full, before.st_uid, before.st_gid)
    digest = digest_bytes(content)
    return Output({"path": action.resource, "bytes": len(content), "digest": digest}, [(action.resource, digest)])


READ_FILE = Tool(
    "read_file",
    "Read a text file of the project, a page at a time.",
    parameters({"path": _PATH}, {"offset": OFFSET}),
    (READ,),
    _preparer("read_file", READ),
    _read,
    with_any("fs.read"),
)
LIST_FILES = Tool(
    "list_files",
    "List one folder of the project. The names of folders end in a slash.",
    parameters({}, {"path": _PATH, "offset": OFFSET}),
    (READ,),
    _preparer("list_files", READ),
    _list,
    with_any("fs.read"),
)
WRITE_FILE = Tool(
    "write_file",
    "Create or replace a text file of the project.",
    parameters({"path": _PATH, "content": text("The whole new content.", 16 * 1024 * 1024)}),
    (WRITE,),
    _preparer("write_file", WRITE),
    _write,
    with_any("fs.write"),
)
