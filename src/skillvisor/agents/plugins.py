"""The plugins of Claude Code and the extensions of Gemini CLI, which bring skills of their own."""

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from skillvisor.agents import folders
from skillvisor.errors import SkillvisorError
from skillvisor.state.files import read_text


class Plugin(NamedTuple):
    """`id` is name@marketplace for Claude Code. `project` is set for one that is installed in a single project."""

    agent: str
    id: str
    path: str
    project: str

    @property
    def name(self) -> str:
        return self.id.partition("@")[0]

    def skill_folders(self) -> list[str]:
        listed = _read(os.path.join(self.path, ".claude-plugin", "plugin.json")).get("skills")
        names = ["skills", *(listed if isinstance(listed, list) else [listed])]
        paths = (os.path.normpath(os.path.join(self.path, name)) for name in names if isinstance(name, str))
        return [path for path in dict.fromkeys(paths) if (path + os.sep).startswith(self.path + os.sep)]


def installed(cwd: str) -> Iterator[Plugin]:
    """Those that apply in `cwd`, enabled or not."""
    listed = _read(folders.locate(".claude/plugins/installed_plugins.json")).get("plugins")
    for plugin_id, entries in listed.items() if isinstance(listed, dict) else ():
        # The first version of the file has one entry for a plugin, and the second a list of them.
        for entry in entries if isinstance(entries, list) else [entries]:
            if isinstance(entry, dict) and isinstance(path := entry.get("installPath"), str):
                project = str(entry.get("projectPath") or "")
                if not project or (cwd + os.sep).startswith(os.path.realpath(project) + os.sep):
                    yield Plugin("claude-code", plugin_id, os.path.normpath(path), project)
    extensions = folders.locate(".gemini/extensions")
    for name in sorted(os.listdir(extensions)) if os.path.isdir(extensions) else ():
        if os.path.isdir(path := os.path.join(extensions, name)):
            yield Plugin("gemini", name, path, "")


def _read(path: str) -> dict[str, Any]:
    try:
        data = json.loads(read_text(path, 16 * 1024 * 1024) or "{}")
    except (ValueError, RecursionError) as error:
        raise SkillvisorError("bad_file", f"{path} is not JSON: {error}.", "Reinstall the plugin.") from None
    return data if isinstance(data, dict) else {}
