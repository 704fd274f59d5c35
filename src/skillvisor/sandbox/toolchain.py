"""Python, Node and an agent's own program, wherever they are installed, without the folders around them."""

import os
import sys

from skillvisor.sandbox import host
from skillvisor.sandbox.paths import is_within
from skillvisor.sandbox.spec import SYSTEM, Spec

# Virtual environments link to Python by its short names.
_PARTS = ("lib", "lib64", "ssl/cacert.pem", "bin/python", "bin/python3")


def python() -> str:
    """The interpreter that runs Skillvisor, without its virtual environment. It is recent, and no version shim."""
    return os.path.realpath(sys.executable if sys.prefix == sys.base_prefix else sys._base_executable)  # type: ignore[attr-defined]


def interpreters(project: str) -> dict[str, str]:
    """The name inside the sandbox and the real path of each."""
    found = dict.fromkeys(("python", "python3"), python())
    # What a version manager puts on PATH may be a script or itself, and needs the home folder.
    for path in map(os.path.realpath, host.on_path("node", project)):
        if os.path.basename(path) in ("node", "nodejs") and not _is_script(path):
            return {**found, "node": path}
    return found


def with_interpreters(spec: Spec) -> Spec:
    found = interpreters(spec.project)
    needed = [path for program in found.values() for path in _installation(program)]
    return spec._replace(readable=spec.readable + _shown(needed, spec.project), programs={**found, **spec.programs})


def with_program(spec: Spec) -> Spec:
    """Shows the command's program as the user's shell finds it, with the package or environment that it belongs to."""
    name = spec.command[0]
    candidates = [name] if os.path.isabs(name) else [] if "/" in name else host.on_path(name, spec.project)
    if name in spec.programs or not candidates or not os.path.isfile(path := os.path.realpath(candidates[0])):
        return spec
    prefix = os.path.dirname(os.path.dirname(path))
    if "/node_modules/" in path:
        needed = [path.partition("/node_modules/")[0] + "/node_modules"]
    elif os.path.exists(f"{prefix}/pyvenv.cfg"):
        needed = [prefix, *_installation(_base_python(prefix))]
    else:
        needed = [path]
    name = os.path.basename(name)
    return spec._replace(
        command=(name, *spec.command[1:]),
        readable=spec.readable + tuple(pair for pair in _shown(needed, spec.project) if pair not in spec.readable),
        programs={**spec.programs, name: path},
    )


def _base_python(environment: str) -> str:
    """By the path that the virtual environment uses, which may pass through links."""
    path = f"{environment}/bin/python"
    while is_within(path, environment) and os.path.islink(path) and os.path.exists(path):
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    return path


def _is_missing(path: str, project: str) -> bool:
    return not any(is_within(path, folder) for folder in (*SYSTEM, project))


def _installation(program: str) -> list[str]:
    """A program and its libraries. Their parent may hold keys, as ~/.cargo does, or be the home itself."""
    prefix = os.path.dirname(os.path.dirname(program))
    return [program, *filter(os.path.exists, (f"{prefix}/{part}" for part in _PARTS))]


def _shown(needed: list[str], project: str) -> tuple[tuple[str, str], ...]:
    wanted = (path for path in dict.fromkeys(needed) if _is_missing(path, project) and not is_within(project, path))
    return tuple((os.path.realpath(path), path) for path in wanted)


def _is_script(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"#!"
