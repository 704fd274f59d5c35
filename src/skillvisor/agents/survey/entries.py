"""One row of the inventory for each skill."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from skillvisor.admission.pipeline import analyse_many
from skillvisor.admission.report import Report
from skillvisor.agents import native
from skillvisor.agents.survey import skills_lock
from skillvisor.agents.survey.scene import RESIDENT, Opened, Scene, open_skill
from skillvisor.agents.survey.sightings import FOLDER, Found
from skillvisor.delivery.analysis import configured_context, context_for
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import SkillvisorError
from skillvisor.registry import placed
from skillvisor.skill.digest import hash_bytes
from skillvisor.skill.provenance import Fetched
from skillvisor.skill.text import estimate_tokens
from skillvisor.skill.urn import LOCAL_PUBLISHER, publisher_of

_SHELL_BLOCK = re.compile(r"(?m)^[ \t]*(```|~~~)[ \t]*(bash|sh|shell|zsh|console|powershell)\b")


class Concern(Struct):
    """A finding without its excerpt, which could hold a secret."""

    rule: str
    severity: str
    file: str
    line: int
    message: str


class Entry(Struct):
    """`origin` and `owner` are what other tools recorded, unchecked. `risk` is empty if it could not be analysed."""

    name: str
    path: str
    scope: str
    description: str = ""
    # By agent: resident, manual or off.
    agents: dict[str, str] = {}
    links: list[str] = []
    origin: str = "local"
    owner: str = ""
    digest: str = ""
    resident_tokens: int = 0
    body_tokens: int = 0
    words: int = 0
    files: int = 0
    size: int = 0
    has_shell_blocks: bool = False
    uses: int | None = None
    # Paths of skills with the same instructions, and of different ones with the same name.
    duplicates: list[str] = []
    namesakes: list[str] = []
    broken: list[str] = []
    warnings: list[str] = []
    risk: str = ""
    verdict: str = ""
    capabilities: list[str] = []
    findings: list[Concern] = []
    # As `native.check` gives it.
    approval: str = native.UNAPPROVED
    drift: str = ""

    @property
    def remarks(self) -> list[str]:
        """What stands out, a word each."""
        flags = {
            "broken": self.broken,
            "drifted": self.drift,
            "duplicate": self.duplicates,
            "name clash": self.namesakes,
        }
        modes = [] if RESIDENT in self.agents.values() else sorted(set(self.agents.values()))
        approval = [self.approval] if self.approval in (native.APPROVED, native.REVOKED) else []
        return [*approval, *modes, *(word for word, is_so in flags.items() if is_so)]


def has_state(workspace: Workspace) -> bool:
    """An inventory does not create a home."""
    return os.path.isdir(workspace.home.path) and bool(os.listdir(workspace.home.path))


def describe(
    workspace: Workspace,
    found: Sequence[Found],
    scene: Scene | None,
    progress: Callable[[int, int], None],
    visit: Callable[[Found, Opened], None] = lambda found, skill: None,
) -> list[Entry]:
    """Only the skills that are being analysed are in memory, so `visit` is the caller's one look at their files."""
    entries = {one.real: _located(one, scene) for one in found}
    bodies: dict[str, list[Entry]] = {}
    # Installers copy one skill to each agent's folder, and it need be analysed only once.
    copies: dict[tuple[str, str, tuple[str, ...]], list[Entry]] = {}
    is_known = has_state(workspace)

    def opened() -> Iterator[Fetched]:
        for one in found:
            entry = entries[one.real]
            try:
                skill = open_skill(one, workspace.limits)
            except SkillvisorError as error:
                entry.broken.append(str(error))
                continue
            _measure(entry, one, skill, scene)
            visit(one, skill)
            if scene and is_known:
                _compare_with_home(workspace, entry, skill)
            instructions = " ".join(skill.frontmatter.body.split()) or skill.bundle.digest
            bodies.setdefault(hash_bytes(instructions.encode()), []).append(entry)
            fetched = Fetched(one.real, LOCAL_PUBLISHER, os.path.basename(entry.path), skill.bundle)
            same = copies.setdefault((fetched.folder_name, entry.digest, skill.bundle.executables), [])
            same.append(entry)
            yield from [fetched] * (len(same) == 1)

    context = context_for(workspace.home) if is_known else configured_context(workspace.config)
    # Taking stock sends nobody's skills to a model.
    context = context._replace(second_opinion=None)
    for done, (skill, report) in enumerate(analyse_many(opened(), context), start=1):
        _judge(entries[skill.id], report)
        progress(done, len(found))
    for first, *others in copies.values():
        for entry in others:
            entry.risk, entry.verdict, entry.broken = first.risk, first.verdict, first.broken
            entry.capabilities, entry.findings = first.capabilities, first.findings
    _cross_reference(list(bodies.values()))
    return sorted(entries.values(), key=lambda entry: (entry.name.lower(), entry.path))


def _located(found: Found, scene: Scene | None) -> Entry:
    path, plugin = found.first.path, found.first.root.plugin
    entry = Entry(os.path.basename(path), path, found.scope, links=[one.path for one in found.sightings[1:]])
    if found.scope == FOLDER:
        entry.origin = entry.owner = _collection(found)
    elif plugin:
        entry.origin, entry.owner = f"plugin:{plugin.id}", plugin.id.rpartition("@")[2]
    elif scene and (upstream := scene.upstream(found)):
        entry.origin, entry.owner = upstream.id, publisher_of(upstream.id)
    else:
        entry.owner = _file_owner(found.real)
    return entry


def _collection(found: Found) -> str:
    """The clone that a skill of a corpus lies in, or else the folder at the top."""
    root = found.first.root.folder.path
    names = os.path.relpath(found.real, root).split(os.sep)
    prefixes = ("/".join(names[:depth]) for depth in range(1, len(names) + 1))
    return next((one for one in prefixes if os.path.exists(os.path.join(root, one, ".git"))), names[0])


def _file_owner(path: str) -> str:
    try:
        return Path(path).owner()
    except (OSError, KeyError, NotImplementedError):
        return ""


def _measure(entry: Entry, found: Found, skill: Opened, scene: Scene | None) -> None:
    bundle, frontmatter = skill
    entry.name, entry.description, entry.digest = frontmatter.name, frontmatter.description, bundle.digest
    entry.body_tokens, entry.words = estimate_tokens(frontmatter.body), len(frontmatter.body.split())
    entry.files, entry.size = len(bundle.files), bundle.size
    entry.has_shell_blocks = bool(_SHELL_BLOCK.search(frontmatter.body))
    entry.warnings = list(frontmatter.warnings)
    if not frontmatter.description:
        entry.broken.append("It has no description, so no agent knows when to use it.")
    entry.agents = scene.modes(found, skill) if scene else {}
    if RESIDENT in entry.agents.values() if scene else not frontmatter.manual_only:
        entry.resident_tokens = estimate_tokens(f"- {entry.name}: {entry.description}\n")
    if scene:
        entry.uses = scene.uses(found, entry.name)
        if (locked := scene.locked(found)) and locked.hash and not skills_lock.is_as_installed(locked, bundle):
            entry.drift = f"It differs from what {os.path.basename(locked.lock)} records."


def _compare_with_home(workspace: Workspace, entry: Entry, skill: Opened) -> None:
    standing = native.check_folder(workspace, entry.path, skill.bundle)
    entry.approval = standing.status
    if standing.status == native.DRIFTED:
        entry.drift = "It has changed since it was approved."
    if ours := placed.at(workspace.home, os.path.realpath(entry.path)):
        entry.origin, entry.owner = ours.id, publisher_of(ours.id)
    sql = "SELECT COUNT(*) FROM events WHERE digest = ? AND type = 'skill.loaded'"
    if loads := workspace.home.db.value(sql, entry.digest):
        entry.uses = (entry.uses or 0) + loads


def _judge(entry: Entry, report: Report | SkillvisorError) -> None:
    if isinstance(report, SkillvisorError):
        entry.broken.append(str(report))
        return
    entry.risk, entry.verdict, entry.capabilities = report.risk, report.verdict, report.capabilities
    noted = (one for one in report.findings if one.severity != "info")
    entry.findings = [Concern(one.rule, one.severity, one.file, one.line, one.message) for one in noted]


def _cross_reference(same_body: list[list[Entry]], most: int = 10) -> None:
    """Only the first few of each are listed, or a thousand copies of one skill would make a million lines."""
    by_name: dict[str, dict[int, Entry]] = {}
    for number, group in enumerate(same_body):
        for entry in group:
            entry.duplicates = [other.path for other in group[: most + 1] if other is not entry][:most]
            by_name.setdefault(entry.name.lower(), {}).setdefault(number, entry)
    for number, group in enumerate(same_body):
        for entry in group:
            others = islice(by_name[entry.name.lower()].items(), most + 1)
            entry.namesakes = [other.path for its_number, other in others if its_number != number][:most]
