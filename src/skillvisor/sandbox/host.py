"""What this machine offers the sandbox, and what to do when that is not enough."""

import os
import sys
from contextlib import suppress

from skillvisor.errors import Refusal, UsageError
from skillvisor.sandbox.paths import check_project, is_within
from skillvisor.sandbox.spec import Spec
from skillvisor.skill.text import one_line

# In a range that neither login nor container tools hand out.
_UNUSED_ID = 0x70005356
_NOBODY = 65534
_INSTALL = "Install bubblewrap 0.8 or later: `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`."
_APPARMOR = (
    "AppArmor keeps user namespaces from bubblewrap. Allow them for that one program: "
    "`echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' "
    "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
# setting: (the value that blocks the sandbox, the fix)
_SETTINGS = {
    "kernel/apparmor_restrict_unprivileged_userns": ("1", _APPARMOR),
    "kernel/unprivileged_userns_clone": ("0", "Run `sudo sysctl kernel.unprivileged_userns_clone=1`."),
    "user/max_user_namespaces": ("0", "Run `sudo sysctl user.max_user_namespaces=10000`."),
}
_NAMESPACES = (
    "The sandbox needs Linux 5.14 or later with user namespaces. "
    "A container must allow them, and WSL must be version 2: `wsl --set-version NAME 2`."
)


def on_path(name: str, project: str) -> list[str]:
    """Every program of this name on PATH, except the project's: a cloned repository must not supply one."""
    folders = (folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder))
    found = (os.path.join(folder, name) for folder in folders)
    return [
        path
        for path in found
        if os.access(path, os.X_OK) and os.path.isfile(path) and not is_within(os.path.realpath(path), project)
    ]


def homes() -> set[str]:
    """Both ideas of the home folder, since HOME may have been changed."""
    found = {os.path.expanduser("~")}
    with suppress(ImportError, KeyError):
        import pwd

        found.add(pwd.getpwuid(os.geteuid()).pw_dir)
    return {os.path.realpath(home) for home in found}


def _find_bubblewrap(project: str) -> str:
    if sys.platform != "linux":
        raise Refusal(
            "sandbox_unavailable",
            f"The sandbox needs Linux, and this is {sys.platform}.",
            "Use WSL 2 or a Linux virtual machine. An agent's hooks ask you before a script runs unconfined.",
        )
    for path in on_path("bwrap", project):
        return path
    raise Refusal("sandbox_unavailable", "The sandbox needs bubblewrap, and `bwrap` is not on PATH.", _INSTALL)


def check_possible(spec: Spec) -> str:
    """Refuse what can be refused before anything is built. Gives the path of bubblewrap."""
    bwrap = _find_bubblewrap(spec.project)
    if not spec.command or any("\0" in argument for argument in spec.command):
        raise UsageError("bad_command", "The command is empty or holds a NUL character.", "Give a program to run.")
    if os.path.realpath(spec.project) != spec.project:
        raise ValueError("the project's path must be absolute and free of links")
    check_project(spec.project, homes(), (spec.state, *spec.hidden))
    return bwrap


def stand_in() -> int | None:
    """For root, the user to run as instead.

    Root would still own the machine's files and devices inside a user namespace, and no process limit binds it.
    """
    if os.geteuid() != 0:
        return None
    with open("/proc/self/uid_map") as file:
        ranges = [[int(number) for number in line.split()] for line in file]
    for user in (_UNUSED_ID, _NOBODY):
        if any(first <= user < first + count for first, _, count in ranges):
            return user
    if ranges[0][1] != 0:
        return None  # An ordinary user who is only called root here, as after `unshare -r`.
    raise Refusal(
        "sandbox_unavailable",
        "This user namespace holds root and no other user, so the command cannot get an id of its own.",
        "Run it outside that namespace, or as an ordinary user.",
    )


def explain(complaint: str) -> Refusal:
    """The refusal for a sandbox that could not be built, given what bubblewrap or the kernel said."""
    cause = f"The sandbox could not be built: {one_line(complaint).rstrip('.')}."
    if "Unknown option" in complaint:
        return Refusal("sandbox_unavailable", cause, _INSTALL)
    if "chdir" in complaint or "source path" in complaint:
        return Refusal("sandbox_unavailable", cause, "Make that path readable, or run as the user who owns it.")
    for name, (blocking, fix) in _SETTINGS.items():
        if os.path.exists(f"/proc/sys/{name}"):
            with open(f"/proc/sys/{name}") as file:
                if file.read().strip() == blocking:
                    return Refusal("sandbox_unavailable", cause, fix)
    return Refusal("sandbox_unavailable", cause, _NAMESPACES)
