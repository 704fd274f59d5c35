"""The format of `skillvisor.lock`. No I/O, and nothing in it is believed before its signature is checked.

Each entry is one self-contained line of JSON, so git's union merge cannot garble it. A skill's entries stand between a
comment and a blank line that never change, so changes to neighbouring skills never touch.
"""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from skillvisor.errors import SkillvisorError
from skillvisor.records import from_plain
from skillvisor.skill.digest import is_digest
from skillvisor.trust.envelope import canonical

FORMAT = 1
MOST_BYTES = 256 * 1024 * 1024
PIN, APPROVAL, SUBMISSION, REVOCATION = KINDS = ("pin", "approval", "submission", "revocation")
_HEADER = f'# Written by Skillvisor. `skillvisor restore` brings these skills back.\n{{"format": {FORMAT}}}\n\n'


class Entry(NamedTuple):
    """A pin repeats the revision and risk from its approval, and a revocation its reason, for whoever reads a diff."""

    kind: str = ""
    ref: str = ""
    digest: str = ""
    revision: str = ""
    risk: str = ""
    reason: str = ""
    # It came after a directory line that covers it, and has not been enrolled.
    held: bool = False
    envelope: str = ""


def dump(entries: Iterable[Entry]) -> str:
    ordered = sorted(set(entries), key=lambda entry: (entry.ref, KINDS.index(entry.kind), entry))
    blocks = (
        f"# {json.dumps(ref, ensure_ascii=False)[1:-1]}\n{''.join(map(_line, group))}\n"
        for ref, group in groupby(ordered, key=lambda entry: entry.ref)
    )
    return _HEADER + "".join(blocks)


def parse(text: str) -> list[Entry]:
    entries: dict[Entry, None] = {}
    has_format = False
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        if line.startswith(("<<<<<<<", "=======", ">>>>>>>", "|||||||")):
            raise _broken(number, "it holds a merge conflict", "Keep the lines of both sides and delete the markers.")
        try:
            fields = json.loads(line, object_pairs_hook=_without_duplicates)
            if not isinstance(fields, dict):
                raise ValueError("it is not an object")
            if "format" not in fields:
                entries[_entry(fields)] = None
            elif not (has_format := fields == {"format": FORMAT}):
                raise _broken(number, f"its format is not {FORMAT}", "Upgrade Skillvisor.", "newer_format")
        except (ValueError, RecursionError) as error:
            raise _broken(number, getattr(error, "msg", None) or str(error)) from None
    if entries and not has_format:
        raise _broken(1, "it does not say which format it has")
    return list(entries)


def _line(entry: Entry) -> str:
    fields = {entry.kind: entry.ref} | {name: value for name, value in entry._asdict().items() if value}
    del fields["kind"], fields["ref"]
    if entry.envelope:
        fields["envelope"] = json.loads(entry.envelope)
    return json.dumps(fields, ensure_ascii=False) + "\n"


def _entry(fields: dict[str, Any]) -> Entry:
    kinds = [kind for kind in KINDS if kind in fields]
    if len(kinds) != 1:
        raise ValueError(f"an entry is one of {', '.join(KINDS)}")
    fields |= {"kind": kinds[0], "ref": fields.pop(kinds[0])}
    if "envelope" in fields:
        fields["envelope"] = canonical(fields["envelope"])
    entry = from_plain(Entry, fields)
    "".join(value for value in entry if isinstance(value, str)).encode()
    if not is_digest(entry.digest):
        raise ValueError("its digest is malformed")
    if not entry.ref or "\0" in entry.ref or ".." in entry.ref.replace("\\", "/").split("/"):
        raise ValueError("its reference is empty or leaves its folder")
    return entry


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) != len(pairs):
        raise ValueError("a key appears twice")
    return fields


def _broken(
    line: int, cause: str, fix: str = "Take it back from version control.", code: str = "bad_lock"
) -> SkillvisorError:
    return SkillvisorError(code, f".atskills/skillvisor.lock:{line}: {cause}.", fix)
