"""Which folders can be a project, and which of its paths may be read or written. Those are relative and use `/`."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import pairwise

from skillvisor.errors import Refusal, UsageError

# Version control, and whatever an agent or editor obeys or runs without asking.
_PROTECTED = frozenset(
    """.git .hg .husky .atskills .agents .claude .claude.json .codex .copilot .cursor .cursorrules .gemini .opencode
    .windsurf .windsurfrules .clinerules .vscode .mcp.json opencode.json opencode.jsonc
    agents.md agents.override.md claude.md claude.local.md gemini.md""".split()  # noqa: SIM905
)
_PROTECTED_IN_GITHUB = frozenset({"agents", "copilot-instructions.md", "hooks", "instructions", "prompts", "skills"})
_CREDENTIALS = frozenset(
    """.env .envrc .dev.vars .netrc .npmrc .pypirc .pgpass .git-credentials .vault-token .credentials.json
    credentials.json secrets.json secrets.toml secrets.yaml secrets.yml .secrets master.key
    id_rsa id_dsa id_ecdsa id_ed25519 .ssh .aws .gnupg .kube""".split()  # noqa: SIM905
)
_CREDENTIAL_ENDINGS = (".env", ".p12", ".pfx", ".jks", ".tfstate", ".tfstate.backup")
_TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist")
_SYSTEM_FOLDERS = ("/etc", "/home", "/opt", "/root", "/run", "/tmp", "/usr", "/var", "/var/tmp")
_KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


def is_within(path: str, folder: str) -> bool:
    return folder == "." or path == folder or path.startswith(folder.rstrip("/") + "/")


def is_protected(path: str) -> bool:
    # Lower case, because the project may be on a file system that ignores it.
    parts = path.lower().split("/")
    return not _PROTECTED.isdisjoint(parts) or any(
        parent == ".github" and name in _PROTECTED_IN_GITHUB for parent, name in pairwise(parts)
    )


def is_credential(name: str) -> bool:
    """Whether a file or folder of this name usually holds keys."""
    name = name.lower()
    if name.startswith(".env."):
        return not name.endswith(_TEMPLATE_ENDINGS)
    return name in _CREDENTIALS or name.endswith(_CREDENTIAL_ENDINGS)


def check_project(project: str, homes: Iterable[str], hidden: Iterable[str] = ()) -> None:
    """Refuse a folder that would show the command far more than one project. All paths are absolute and real."""
    if (
        project in ("/", *_SYSTEM_FOLDERS)
        or any(is_within(project, folder) for folder in _KERNEL_FOLDERS)
        or os.path.dirname(project) == "/home"
        or any(is_within(home, project) or project in (f"{home}/.config", f"{home}/.local") for home in homes)
        or any(is_within(project, folder) for folder in hidden)
        or any(map(is_credential, project.split("/")))
        or is_protected(os.path.basename(project))
    ):
        raise Refusal(
            "unsafe_project",
            f"{project} is a home, system or settings folder, and the command could read all of it.",
            "Change to the folder of one project, and run the command there.",
        )


def grant(path: str, project: str) -> str:
    """`path`, a place that may be written, in its canonical form relative to the project."""
    relative = os.path.relpath(os.path.realpath(os.path.join(project, path)), project)
    if not path or path.startswith(("~", "$")) or is_within(relative, ".."):
        raise UsageError(
            "outside_project",
            f"{path!r} is not inside the project, {project}.",
            "Name a path in the project. For temporary files the command has its own /tmp.",
        )
    if reason := never_written(relative):
        raise Refusal("denied", f"{relative} cannot be made writable: {reason}.", "Make that change yourself.")
    return relative


def never_written(path: str) -> str:
    """Why no grant covers `path`, or nothing."""
    # With a HEAD, any folder can be a bare repository, whose settings git would obey.
    if is_protected(path) or os.path.basename(path) == "HEAD":
        return "it belongs to version control or to an agent's configuration"
    if any(map(is_credential, path.split("/"))):
        return "it is a credential file"
    return ""


def is_granted(path: str, grants: Iterable[str]) -> bool:
    """A grant covers what it names and all below that. In a pattern, `*` stays within one name."""
    return any(
        granted == "." or (path.count("/") >= granted.count("/") and _agree(path, granted)) for granted in grants
    )


def leads_to_grant(folder: str, grants: Iterable[str]) -> bool:
    """Whether `folder` is granted or could contain something that is."""
    return any(granted == "." or _agree(folder, granted) for granted in grants)


def _agree(path: str, granted: str) -> bool:
    pairs = zip(path.split("/"), granted.split("/"), strict=False)
    return all(name == pattern or ("*" in pattern and fnmatchcase(name, pattern)) for name, pattern in pairs)
