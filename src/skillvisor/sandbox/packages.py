"""A skill's third-party packages, installed once into a read-only folder that every run of it shares.

The installer runs outside the sandbox, with the user's own index and credentials. It therefore only unpacks: wheels
and no source builds for Python, no install scripts for Node.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import NamedTuple

from skillvisor.sandbox import host, toolchain
from skillvisor.sandbox.spec import OWN_FOLDER, Spec
from skillvisor.skill.text import one_line

INSTALL_SECONDS = 900
# Only a name from the index. A path, URL or option would let a skill choose what the installer runs.
_NAMES = {
    "PyPI": re.compile(r"[A-Za-z0-9][\w.-]*(?<!\.whl)(?<!\.zip)(?<!\.gz)(?<!\.tgz)(?<!\.tar)", re.ASCII),
    "npm": re.compile(r"(@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*(?<!\.gz)(?<!\.tgz)(?<!\.tar)", re.ASCII),
}
_VERSION = re.compile(r"(\d[\w.+!-]*)?(?<!\.whl)(?<!\.zip)(?<!\.gz)(?<!\.tgz)(?<!\.tar)", re.ASCII)
_PYTHON_INSIDE = f"{OWN_FOLDER}/python"


class Package(NamedTuple):
    ecosystem: str
    name: str
    # Empty when the skill does not pin one. The newest is then installed, and stays.
    version: str


def with_packages(spec: Spec, packages: Iterable[Package], tell: Callable[[str], None]) -> Spec:
    """`spec` with the packages in reach of its interpreters. `tell` hears of slow work and of what is left out."""
    packages = list(packages)
    if folder := _installed("PyPI", packages, spec, tell):
        spec = _extended(spec, folder, _PYTHON_INSIDE, "bin")
        spec = spec._replace(environment={"PYTHONPATH": _PYTHON_INSIDE, **spec.environment})
    if folder := _installed("npm", packages, spec, tell):
        # Node looks in every parent of a script, for `import` as well as `require`.
        spec = _extended(spec, f"{folder}/node_modules", "/node_modules", ".bin")
    return spec


def _extended(spec: Spec, outside: str, inside: str, programs: str) -> Spec:
    names = os.listdir(f"{outside}/{programs}") if os.path.isdir(f"{outside}/{programs}") else []
    found = {name: f"{inside}/{programs}/{name}" for name in names}
    return spec._replace(readable=(*spec.readable, (outside, inside)), programs={**found, **spec.programs})


def _installed(ecosystem: str, packages: list[Package], spec: Spec, tell: Callable[[str], None]) -> str:
    # Of several mentions, a pinned one wins.
    versions = dict(sorted((each.name, each.version) for each in packages if each.ecosystem == ecosystem))
    if not versions:
        return ""
    key = sha256(json.dumps([sysconfig.get_config_var("SOABI"), toolchain.python(), versions]).encode()).hexdigest()
    folder = os.path.join(spec.state, "packages", f"{ecosystem}-{key[:24]}")
    if os.path.isdir(folder):
        with open(f"{folder}/left-out.json") as file:
            left_out = json.load(file)
    else:
        tell(one_line(f"Installing {', '.join(versions)} for this skill. This happens once."))
        left_out = _build(ecosystem, versions, folder, spec.project)
    built = os.path.isdir(folder)
    retry = f"To try again, delete {folder}." if built else "The next run tries again."
    for name, cause in left_out.items():
        tell(one_line(f"The package {name} is left out: {cause.rstrip('.')}. {retry}"))
    return folder if built else ""


def _build(ecosystem: str, versions: dict[str, str], folder: str, project: str) -> dict[str, str]:
    """Returns the packages that could not be installed, each with the cause. If none could, nothing is kept."""
    valid = {
        name: each for name, each in versions.items() if _NAMES[ecosystem].fullmatch(name) and _VERSION.fullmatch(each)
    }
    left_out = {name: "it is not a plain name and version from the index" for name in versions if name not in valid}
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as scratch:
        target = f"{scratch}/built"
        os.mkdir(target)

        def install(chosen: dict[str, str], dry_run: bool = False) -> str:
            command = _pip(chosen, target) if ecosystem == "PyPI" else _npm(chosen, target, project)
            return _run(command + ["--dry-run"] * dry_run, scratch)

        if valid and install(valid):
            # Skills mention optional packages. One that cannot be had should not take the others with it.
            left_out |= {name: cause for name in valid if (cause := install({name: valid[name]}, dry_run=True))}
            valid = {name: version for name, version in valid.items() if name not in left_out}
            if valid and (cause := install(valid)):
                return dict.fromkeys(versions, cause) | left_out
        if valid:
            _point_scripts_at_sandbox_python(f"{target}/bin")
            with open(f"{target}/left-out.json", "w") as file:
                json.dump(left_out, file)
            try:
                os.rename(target, folder)
            except OSError:
                if not os.path.isdir(folder):  # Else another run was quicker.
                    raise
    return left_out


def _pip(versions: dict[str, str], target: str) -> list[str]:
    options = "install --only-binary :all: --ignore-installed --no-input --disable-pip-version-check --quiet --no-user"
    wanted = [f"{name}=={version}" if version else name for name, version in versions.items()]
    return [sys.executable, "-m", "pip", *options.split(), "--target", target, *wanted]


def _npm(versions: dict[str, str], target: str, project: str) -> list[str]:
    # A dependency from git would be built with its own scripts. Naming no usable git rules those out.
    options = "install --ignore-scripts --git=/bin/false --no-audit --no-fund --no-update-notifier --loglevel=error"
    wanted = [f"{name}@{version or 'latest'}" for name, version in versions.items()]
    return [*(host.on_path("npm", project)[:1] or ["npm"]), *options.split(), "--prefix", target, *wanted]


def _run(command: list[str], folder: str) -> str:
    """Why the installer failed, or nothing. It runs in an empty folder, so no project's settings reach it."""
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=INSTALL_SECONDS, check=False
        )
    except FileNotFoundError:
        return f"{command[0]} is not installed"
    except subprocess.TimeoutExpired:
        return f"installing took more than {INSTALL_SECONDS} seconds"
    lines = done.stderr.decode(errors="replace").splitlines()
    errors = [line for line in lines if "error" in line.lower()] or lines
    return " ".join(errors[:2])[:300] or "the installer failed" if done.returncode else ""


def _point_scripts_at_sandbox_python(folder: str) -> None:
    """pip writes the path of Skillvisor's own environment into them, which the sandbox does not show."""
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        if entry.is_file(follow_symlinks=False):
            with open(entry.path, "r+b") as file:
                content = file.read()
                if content.startswith(b"#!"):
                    file.seek(0)
                    file.write(content.replace(os.fsencode(sys.executable), f"{OWN_FOLDER}/bin/python3".encode(), 1))
                    file.truncate()
