"""Which program runs a script that an agent asks for, and which packages a command needs."""

import os
from collections.abc import Sequence

from skillvisor.errors import Refusal

_BY_ENDING = {
    ".py": "python3",
    ".js": "node",
    ".mjs": "node",
    ".cjs": "node",
    ".ts": "node",
    ".sh": "bash",
    ".bash": "bash",
    ".rb": "ruby",
    ".pl": "perl",
    ".ps1": "pwsh",
    ".r": "Rscript",
}
_ECOSYSTEMS = {"python3": ("PyPI",), "node": ("npm",), "npx": ("npm",)}
_ALL = ("PyPI", "npm")
_LAUNCHERS = ("sh", "bash", "dash", "zsh", "env", "make", "timeout", "xargs")


def interpreter_for(script: str, first_line: bytes, allowed: Sequence[str]) -> str:
    """By the ending, else by the `#!` line. Only a name is taken from that, never a path or an option."""
    name = _BY_ENDING.get(os.path.splitext(script)[1].lower(), "")
    if not name and first_line.startswith(b"#!"):
        words = (os.path.basename(word) for word in first_line[2:].decode(errors="replace").split())
        name = _canonical(next((word for word in words if word != "env" and not word.startswith("-")), ""))
    if not name or name not in allowed:
        raise Refusal(
            "denied",
            f"{script} needs {name or 'an unknown interpreter'}, which is not among an agent's interpreters.",
            "Add it to `interpreters` under [sandbox] in config.toml, or run it yourself with `skillvisor run`.",
        )
    return name


def ecosystems_for(program: str) -> tuple[str, ...]:
    """Packages are installed at first need. `cat` has none, but a shell or an unknown program could have any."""
    name = _canonical(os.path.basename(program))
    if name in _ECOSYSTEMS:
        return _ECOSYSTEMS[name]
    return () if name not in _LAUNCHERS and os.path.isfile(f"/usr/bin/{program}") else _ALL


def _canonical(name: str) -> str:
    return "python3" if name.rstrip("0123456789.") == "python" else name
