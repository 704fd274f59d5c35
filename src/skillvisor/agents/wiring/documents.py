"""One configuration file of an agent, in JSON or TOML, and our entries in it."""

import os
import tomllib
from collections.abc import Sequence
from typing import Any

from skillvisor.agents.wiring import jsonc, toml_tables
from skillvisor.agents.wiring.entries import Entry, is_our_hook
from skillvisor.errors import SkillvisorError

_BOM = "\ufeff"
_FIX = "Nothing was changed. Correct the file, and run the command again."


class Document:
    def __init__(self, path: str) -> None:
        self.path = path
        self.original: bytes | None = None
        # Whether `add` found one of our entries there already.
        self.had_ours = False
        if os.path.exists(path):
            with open(path, "rb") as file:
                self.original = file.read()
        try:
            self._text = (self.original or b"").decode()
        except UnicodeDecodeError:
            raise SkillvisorError("bad_file", f"{path} is not UTF-8.", "Save it as UTF-8.") from None
        self._is_toml = path.endswith(".toml")
        if not self._is_toml and jsonc.is_empty(self._text):
            self._text += "\n" * bool(self._text.strip(f"{_BOM} \t\r\n")) + "{}\n"
        self._update(self._text)
        self._at(())

    @property
    def content(self) -> bytes:
        return self._text.encode()

    def get(self, *keys: str) -> Any:
        return self._at(keys)

    def has(self, entry: Entry) -> bool:
        """Whether it is there in some form."""
        return bool(self._hooks(entry)) if entry.is_hook else self._at(entry.keys) is not None

    def is_current(self, entry: Entry) -> bool:
        """The user may have added settings of their own to it."""
        found = self._at(entry.keys)
        if not entry.is_hook:
            return _includes(found, entry.value)
        places = self._hooks(entry)
        item = found[places[0][len(entry.keys)]] if len(places) == 1 else {}
        return _includes(item, entry.value) and item.get("matcher", "") in (entry.value.get("matcher", ""), "*")

    def add(self, entry: Entry) -> None:
        self.had_ours |= self.has(entry)
        if self.is_current(entry):
            return
        if entry.is_hook:
            self._remove_hooks(entry)
            # Cursor's flat form comes with a version.
            if "hooks" not in entry.value and self._at(("version",)) is None:
                self._put(("version",), 1)
            self._put((*entry.keys, len(self._at(entry.keys) or ())), entry.value)
            return
        changes = {}
        for name, value in entry.value.items():
            found = self._at((*entry.keys, name))
            if not _includes(found, value):
                changes[name] = found | value if isinstance(found, dict) and isinstance(value, dict) else value
        if self._is_toml:
            self._replace_table(entry, (self._at(entry.keys) or {}) | changes)
            return
        for name, value in changes.items():
            self._put((*entry.keys, name), value)

    def remove(self, entry: Entry) -> None:
        if not self.has(entry):
            return
        if self._is_toml:
            self._replace_table(entry, None)
            return
        if entry.is_hook:
            self._remove_hooks(entry)
        else:
            self._delete(entry.keys)
        for keys in (entry.keys, entry.keys[:1]):
            if self._at(keys) in ([], {}):
                self._delete(keys)

    def _hooks(self, entry: Entry) -> list[tuple[str | int, ...]]:
        """Where our hooks are. A group goes as a whole unless it also holds somebody else's."""
        items = self._at(entry.keys)
        if not isinstance(items, list | None):
            raise self._unexpected(entry.keys, "a list")
        places: list[tuple[str | int, ...]] = []
        for index, item in enumerate(items or ()):
            handlers = item.get("hooks") if isinstance(item, dict) else None
            ours = [
                number for number, one in enumerate(handlers if isinstance(handlers, list) else ()) if is_our_hook(one)
            ]
            if is_our_hook(item) or (handlers and len(ours) == len(handlers)):
                places.append((*entry.keys, index))
            else:
                places += [(*entry.keys, index, "hooks", number) for number in ours]
        return places

    def _remove_hooks(self, entry: Entry) -> None:
        for keys in reversed(self._hooks(entry)):
            self._delete(keys)

    def _at(self, keys: Sequence[str]) -> Any:
        value = self._data
        for depth in range(len(keys) or 1):
            if not isinstance(value, dict):
                raise self._unexpected(keys[:depth], "a table of named values")
            if keys and keys[depth] not in value:
                return None
            value = value[keys[depth]] if keys else value
        if value is None:
            raise self._unexpected(keys, "anything but null")
        return value

    def _put(self, keys: jsonc.Keys, value: Any) -> None:
        self._update(jsonc.put(self._text, keys, value))

    def _delete(self, keys: jsonc.Keys) -> None:
        self._update(jsonc.delete(self._text, keys))

    def _replace_table(self, entry: Entry, table: dict[str, Any] | None) -> None:
        parent, name = entry.keys
        try:
            text = toml_tables.replace(self._text.removeprefix(_BOM), parent, name, table)
        except ValueError:
            raise self._unexpected([parent], f"written as tables of the form [{parent}.NAME]") from None
        self._update(_BOM * self._text.startswith(_BOM) + text)

    def _update(self, text: str) -> None:
        """Parsed after every edit too, so that a file that we broke is never written."""
        try:
            self._data = tomllib.loads(text.removeprefix(_BOM)) if self._is_toml else jsonc.loads(text)
        except (ValueError, RecursionError) as error:
            raise SkillvisorError("bad_file", f"{self.path} cannot be parsed: {error}.", _FIX) from None
        self._text = text

    def _unexpected(self, keys: Sequence[str], wanted: str) -> SkillvisorError:
        return SkillvisorError("bad_file", f"In {self.path}, {'.'.join(keys) or 'the whole'} should be {wanted}.", _FIX)


def _includes(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(found, dict) and all(_includes(found.get(name), value) for name, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(found, list) and len(found) == len(wanted) and all(map(_includes, found, wanted))
    return bool(found == wanted)
