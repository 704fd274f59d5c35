"""`sync --watch` as a service of the user's own: a systemd unit, or a launchd agent."""

import os
import plistlib
import subprocess
import sys
from contextlib import suppress

from skillvisor.errors import UsageError
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.files import write_atomically
from skillvisor.state.home import Home

_COMMAND = (sys.executable, "-I", "-m", "skillvisor", "sync", "--watch")
# A service does not get the shell's environment, and without these it may not reach the registry.
_PASSED_ON = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")


def install(home: Home) -> str:
    """Write the service and start it. Gives what the user should be told."""
    if sys.platform not in ("linux", "darwin"):
        raise UsageError(
            "usage", "There is no user service for this system.", "Run `skillvisor sync --watch` at logon."
        )
    path, content, start, _ = _service(home)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, content, 0o600)
    if _run(start):
        return f"Installed and started {path}."
    return f"Wrote {path}, but could not start it. Run `{' '.join(start)}`, or `skillvisor sync --watch`."


def uninstall(home: Home) -> None:
    path, _, _, stop = _service(home)
    if os.path.exists(path):
        _run(stop)
        os.unlink(path)


def _service(home: Home) -> tuple[str, bytes, list[str], list[str]]:
    """The file's path and content, and the commands that start and stop it."""
    name = f"skillvisor-sync-{hash_bytes(home.path.encode())[:8]}"
    environment = {"SKILLVISOR_HOME": home.path} | {key: os.environ[key] for key in _PASSED_ON if key in os.environ}
    if sys.platform == "darwin":
        path = os.path.expanduser(f"~/Library/LaunchAgents/{name}.plist")
        agent = {"Label": name, "ProgramArguments": _COMMAND, "EnvironmentVariables": environment, "KeepAlive": True}
        return path, plistlib.dumps(agent), ["launchctl", "load", "-w", path], ["launchctl", "unload", "-w", path]
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    unit = [
        "[Unit]\nDescription=Skillvisor sync\n\n[Service]",
        "ExecStart=" + " ".join(_quoted(word).replace("$", "$$") for word in _COMMAND),
        *(f"Environment={_quoted(f'{key}={value}')}" for key, value in environment.items()),
        "Restart=always\nRestartSec=10\n\n[Install]\nWantedBy=default.target\n",
    ]
    start, stop = (["systemctl", "--user", verb, "--now", f"{name}.service"] for verb in ("enable", "disable"))
    return f"{folder}/systemd/user/{name}.service", "\n".join(unit).encode(), start, stop


def _quoted(word: str) -> str:
    return '"' + word.translate({ord("\\"): "\\\\", ord('"'): '\\"', ord("%"): "%%", ord("\n"): "\\n"}) + '"'


def _run(command: list[str]) -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, capture_output=True, timeout=30, check=False).returncode == 0
    return False
