"""The command with which an agent starts this installation, whatever its PATH is."""

import os
import sys


def launcher() -> list[str]:
    script = os.path.join(os.path.dirname(sys.executable), "skillvisor.exe" if os.name == "nt" else "skillvisor")
    # Without -P, a project could put a package of its own in our place.
    return [script] if os.access(script, os.X_OK) else [sys.executable, "-P", "-m", "skillvisor"]
