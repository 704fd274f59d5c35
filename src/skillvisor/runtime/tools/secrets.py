"""The secret broker. A key is read here, added to a request outside any sandbox, and kept out of all else."""

import json
from collections.abc import Iterable
from typing import Any

from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.policy.capabilities import ANY, targets
from skillvisor.runtime import sandbox_settings
from skillvisor.runtime.actions import Action
from skillvisor.runtime.rights import Rights
from skillvisor.sandbox import leaks
from skillvisor.sandbox.spec import Credential

WITHHELD = "(withheld)"


def available(workspace: Workspace, rights: Rights, more: Iterable[str] = ()) -> list[Credential]:
    """Every credential that is configured or that `rights` mention, and has a value."""
    settings, found = sandbox_settings.read(workspace.config), []
    mentioned = (name for limit in rights.limits for name in targets(limit.capabilities, "secret.read"))
    for name in dict.fromkeys((*settings.credentials, *mentioned, *more)):
        try:
            found += [sandbox_settings.credential(settings, name)] if ANY not in name else []
        except SkillvisorError as error:
            if error.code != "no_credential":
                raise
    return found


class Secrets:
    def __init__(self, credentials: Iterable[Credential]) -> None:
        self._known = {credential.name: credential.value for credential in credentials}
        self._redactor = leaks.Redactor(self._known.values())

    def find(self, value: Any) -> str:
        """What kind of secret JSON data holds, or nothing."""
        return leaks.find_secret("\n".join(_texts(value)).encode(errors="replace"), self._known)

    def screen(self, action: Action) -> Action:
        """The action, or one that is refused if a secret would leave with it or enter the log."""
        stays_here = action.kind in ("file", "skill")
        sent = list(action.parameters) if stays_here else action.parameters
        if kind := self.find([action.resource, sent]):
            objection = f"The call holds {kind}."
            return Action(action.tool, action.effect, action.kind, WITHHELD, (), {}, objection=objection)
        return action

    def redact(self, value: Any) -> Any:
        if not self._known:
            return value
        if isinstance(value, str):
            return self._redactor.whole(value.encode(errors="replace")).decode(errors="replace")
        if isinstance(value, dict):
            return {self.redact(name): self.redact(item) for name, item in value.items()}
        return [self.redact(item) for item in value] if isinstance(value, list | tuple) else value


def _texts(value: Any) -> Iterable[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield value if isinstance(value, str) else json.dumps(value)
