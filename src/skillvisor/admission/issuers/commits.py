"""SSH signatures on git commits, checked by OpenSSH as git itself does."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from functools import lru_cache

from skillvisor.admission.collector import Collector
from skillvisor.admission.context import Root
from skillvisor.errors import SkillvisorError
from skillvisor.skill.digest import SKILL_FILE

_SIGNATURE = re.compile(rb"^gpgsig(?:-sha256)? (-----BEGIN SSH SIGNATURE-----\n(?: .*\n)+)", re.MULTILINE)


def verify(commit: bytes, signers: Sequence[Root], collector: Collector) -> str:
    """The allowed signer who signed this raw commit, or empty."""
    header = _SIGNATURE.search(commit, 0, commit.find(b"\n\n") + 1)
    if header is None:
        return ""
    message = commit[: header.start()] + commit[header.end() :]
    name, is_valid = _check(message, header[1].replace(b"\n ", b"\n"), tuple(signers))
    if not is_valid:
        detail = f"the commit is not what {name} signed" if name else "the commit's SSH key is no allowed signer"
        collector.find(
            "issuer.invalid" if name else "issuer.unknown", SKILL_FILE, 1, header[1].decode("latin-1"), detail
        )
    return name if is_valid else ""


@lru_cache(maxsize=16)
def _check(message: bytes, signature: bytes, signers: tuple[Root, ...]) -> tuple[str, bool]:
    with tempfile.TemporaryDirectory() as folder:
        allowed = "".join(f"{number} {signer.material}\n" for number, signer in enumerate(signers))
        for name, content in (("signature", signature), ("allowed", allowed.encode())):
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)
        found = _ssh_keygen(folder, ["find-principals"], b"")
        if found.returncode:
            return "", False
        principal = found.stdout.split()[0].decode()
        checked = _ssh_keygen(folder, ["verify", "-n", "git", "-I", principal], message)
        return signers[int(principal)].name, checked.returncode == 0


def _ssh_keygen(folder: str, action: list[str], message: bytes) -> subprocess.CompletedProcess[bytes]:
    command = ["ssh-keygen", "-Y", *action, "-f", "allowed", "-s", "signature"]
    try:
        return subprocess.run(command, input=message, cwd=folder, capture_output=True, timeout=30, check=False)
    except FileNotFoundError:
        message_text = "A signed commit cannot be checked without ssh-keygen."
        raise SkillvisorError("missing_program", message_text, "Install the OpenSSH client.") from None
