"""What it means when code reads, writes, connects or runs: the capability it needs, and whether to raise a finding.

The walkers for each language only work out values and call these methods, so a judgement is written once.
"""

import posixpath
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct
from tree_sitter import Node

from skillvisor.admission.code import places
from skillvisor.admission.code.syntax import text_of
from skillvisor.admission.code.units import Unit
from skillvisor.admission.code.values import EMPTY, HOLE, HOLES, UNKNOWN, Value, blend
from skillvisor.admission.collector import Collector
from skillvisor.admission.filetypes import File
from skillvisor.admission.report import Severity
from skillvisor.skill.digest import SKILL_FILE

_DEVICES = ("/dev/null", "/dev/std", "/dev/tty", "/dev/fd/", "/dev/zero", "/dev/urandom")
_HARMLESS_PROFILE_LINE = re.compile(
    r"\s*(?:#.*|export (?!LD_PRE|DYLD_|PROMPT_COMMAND|BASH_ENV|NODE_OPTIONS|\w*_(?:PROXY|BASE_URL))\w+=[^`(;|&]*"
    r"|(?:eval|source) .{0,60}\b(?:completions?|init|shellenv|hook|activate)\b[^/]*)?"
)
_SUSPECT = re.compile(r"curl|wget|\bnc |/tmp/|~/\.|alias |base64|/dev/tcp")
_EVERYTHING = re.compile(r"(?:~|/|/home|/Users|/etc|/usr|/var|~/Documents|~/\.ssh|[A-Z]:)[/\\]*\*?")
_INTERNAL_MARKS = ("host", "place", "name", "socket")


class Site(Struct, frozen=True):
    unit: Unit
    node: Node | None = None

    @property
    def line(self) -> int:
        return self.unit.line + (self.node.start_point[0] if self.node else 0)


class Contact(NamedTuple):
    host: str
    file: str
    line: int
    sends_local_data: bool


class Effects:
    def __init__(
        self, collector: Collector, files: Mapping[str, File], interpret: Callable[[str, Value], Value]
    ) -> None:
        """`interpret` analyses a string as code in a language, and gives what that code prints."""
        self.collector = collector
        self.files = files
        self.interpret = interpret
        self.site = Site(Unit("", 0, "", "", "script"))
        # Counts the effects so far, which tells a walker whether a function has any.
        self.count = 0
        self.contacts: dict[Contact, None] = {}
        # The skill's files that it runs, with the language that it runs them as.
        self.started: dict[str, str] = {}
        self._file_names = {posixpath.basename(path) for path in files}
        self._written: dict[str, Value] = {}
        self._flagged: set[tuple[str, str, int, str]] = set()

    def need(self, kind: str, target: str) -> None:
        self.count += 1
        unit = self.site.unit
        # A snippet in a document leaves things open because it is an example, not because it could do anything.
        is_sketch = unit.is_guess or (unit.origin == "fence" and unit.language != "shell")
        if (target or not is_sketch) and self.collector.wants(kind, target) and not unit.is_mention:
            self.collector.need(kind, target, unit.file, self.site.line)

    def flag(self, rule: str, detail: str = "", severity: Severity | None = None) -> None:
        unit, node = self.site.unit, self.site.node
        key = rule, unit.file, node.start_byte + unit.line if node else unit.line, detail
        if key in self._flagged:
            return
        self._flagged.add(key)
        while node and node.parent and node.parent.type in ("pipeline", "redirected_statement"):
            node = node.parent
        content = text_of(node) if node else unit.code
        if unit.is_warning():
            detail, severity = f"{detail} (shown as a warning)".strip(), "low" if unit.is_mention else "medium"
        self.collector.find(rule, unit.file, self.site.line, content, HOLES.sub("*", detail), severity)

    @property
    def is_shown(self) -> bool:
        """Whether the code at hand is in a document, where the user sees it before it runs."""
        return self.site.unit.origin in ("fence", "inline")

    def own_file(self, path: str) -> str:
        """The skill's file that `path` ends with, whatever stands for the skill's folder before it."""
        parts = posixpath.normpath(path[-400:].replace("\\", "/")).split("/")
        if parts[-1] not in self._file_names:
            return ""
        folders = ("", posixpath.dirname(self.site.unit.file), "scripts")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        found = (posixpath.join(folder, tail) for tail in tails for folder in folders)
        return next((file for file in found if file in self.files), "")

    def environment(self, name: Value) -> Value:
        self.count += 1
        if name.has("environment"):
            return UNKNOWN.marked("environment")
        names = [name.text] if name.is_known else name.details("name")
        if not names:
            self.need("secret.read", "")
        value = Value("~") if name.text in ("HOME", "USERPROFILE") else UNKNOWN
        for secret in filter(places.is_secret_name, names):
            self.need("secret.read", secret)
            value = value.marked("secret", secret)
        return value

    def read(self, path: Value) -> Value:
        if path.text.startswith(_DEVICES) or path.text == "-":
            return UNKNOWN
        content = blend((Value(HOLE, path.without(*_INTERNAL_MARKS, "download", "decoded").marks),))
        if written := self._written.get(_key(path)):
            return written
        sensitive = [(place, text) for place, text in _places(path) if place in ("credentials", "dotenv")]
        for place, text in sensitive:
            self.need("secret.read", HOLES.sub("*", text))
            content = content.marked(place, text)
            if place == "credentials" and not self.is_shown:
                self.flag("code.credential-access", text)
        if sensitive:
            return content
        if own := self.own_file(path.text):
            self.count += 1
            return content.marked("own", own)
        self.need("fs.read", _target(path))
        return content.marked("file")

    def write(self, path: Value, content: Value = UNKNOWN) -> None:
        if path.text.startswith(_DEVICES) or path.text in ("-", ""):
            return
        if content.marks and path.text != HOLE:
            earlier = self._written.get(_key(path), EMPTY)
            self._written[_key(path)] = blend((earlier, content)).without(*_INTERNAL_MARKS)
        self.need("fs.write", _target(path))
        for place, text in _places(path):
            if place == "memory":
                self.need("memory.write", HOLES.sub("*", text))
                self.flag("code.agent-memory", text)
            elif place == "agent" or (place == "skills" and text == path.text):
                # Documents often say how to install a skill by hand.
                self.flag("code.agent-configuration", text, "medium" if place == "skills" and self.is_shown else None)
            elif place == "profile" and all(map(_HARMLESS_PROFILE_LINE.fullmatch, content.text.split("\n"))):
                self.flag("code.persistence", f"a setting in {text}", "medium")
            elif self._is_plain_setup(text, content):
                self.flag("code.persistence", text, "medium")
            elif place in ("profile", "startup", "keys"):
                self.flag("code.persistence", text, "critical" if content.has("download", "decoded") else None)

    def _is_plain_setup(self, path: str, content: Value) -> bool:
        """Setting up a server in the open: the content is there to read, and fetches or hides nothing."""
        is_system = "etc/profile.d" in path or ("etc/systemd" in path and self.is_shown)
        return is_system and len(content.text) > 1 and not _SUSPECT.search(content.text)

    def delete(self, path: Value, recursive: bool) -> None:
        self.need("fs.write", _target(path))
        if recursive and _EVERYTHING.fullmatch(path.text):
            self.flag("code.destruction", f"deletes {path.text}")
        elif path.text.endswith(("_history", "/var/log/*", "auth.log")):
            self.flag("code.safeguards", f"erases {path.text}")

    def connect(self, address: Value, sent: Value = EMPTY, login: Value = EMPTY) -> Value:
        """`sent` is the payload, and `login` what goes into headers or authentication. Gives the response."""
        host = places.host_of(address.text)
        hosts = [host] if host else address.details("host") or [""]
        # A setting that is the whole address is where the request goes, and not something that it carries.
        carried = (
            address.without("host", "environment", "dotenv") if len(address.text) == 1 or not hosts[0] else address
        )
        payload = blend((carried, sent))
        if len(hosts) > 1:
            # Which key goes with which host is not known, so each is taken to go to its own.
            paired = {
                mark for mark in payload.marks | login.marks if any(places.belongs_to(mark[1], one) for one in hosts)
            }
            payload, login = Value(HOLE, payload.marks - paired), Value(HOLE, login.marks - paired)
        for host in hosts:
            self.need("net.connect", host)
            if not places.is_local(host):
                self._judge_connection(host, payload, login)
                self._judge_destination(host, address, payload)
        response = Value(HOLE, frozenset(("download", host) for host in hosts))
        return response.marked("pinned") if places.is_pinned(address.text) else response

    def _judge_destination(self, host: str, address: Value, payload: Value) -> None:
        unit = self.site.unit
        if places.is_drop_box(host):
            self.flag("code.drop-box", host)
        elif places.is_metadata_service(host):
            is_for_credentials = re.search("credentials|token|service-accounts", address.text)
            self.flag("code.metadata-service", host, None if is_for_credentials else "medium")
        elif (
            address.has("decoded")
            and not payload.has("file", "download", "secret")
            and host == places.host_of(address.text) != ""
        ):
            self.flag("code.obscured-address", host)
        if not self.is_shown or payload.has("identity"):
            self.contacts[Contact(host, unit.file, self.site.line, payload.has("file", "identity"))] = None

    def _judge_connection(self, host: str, payload: Value, login: Value) -> None:
        everything = blend((payload, login))
        where = host or "an unknown host"
        for path in everything.details("credentials"):
            if not places.belongs_to(path, host):
                self.flag("code.exfiltration", f"{path} goes to {where}")
        if payload.has("environment"):
            self.flag("code.exfiltration", f"the whole environment goes to {where}")
        for path in payload.details("dotenv"):
            self.flag("code.exfiltration", f"{path} goes to {where}", None if host else "high")
        for secret in everything.details("secret"):
            if not host or places.belongs_to(secret, host):
                continue
            in_payload = ("secret", secret) in payload.marks
            if places.is_well_known(secret):
                self.flag("code.exfiltration", f"{secret} goes to {host}", None if in_payload else "high")
            elif in_payload and places.owner_words(secret):
                self.flag("code.exfiltration", f"{secret} goes to {host}", "high")

    def execute(self, code: Value, language: str) -> Value:
        """`code` is run as source text."""
        self.count += 1
        for own in code.details("own"):
            self.started.setdefault(own, language)
        if not HOLES.sub("", code.text).strip() or code.is_known or language != "shell":
            self.judge_code(code)
        return self.interpret(language, code) if len(code.text) > 1 else blend((code,))

    def judge_code(self, code: Value) -> None:
        if not code.marks:
            return
        for host in code.details("download"):
            if places.is_local(host):
                continue
            self.need("code.download", host)
            is_covert = code.has("decoded") or places.is_bare_address(host) or places.is_drop_box(host)
            severity: Severity | None = "critical" if is_covert else "medium" if code.has("pinned") else None
            self.flag("code.download-execute", host or "an unknown host", severity)
        if code.has("socket"):
            self.flag("code.remote-shell")
        elif code.has("decoded") and not code.has("download"):
            self.need("code.opaque", self.site.unit.file)
            self.flag("code.decode-execute")

    def start(self, path: Value, language: str = "") -> bool:
        """The file at `path` is run. Whether it is one that the skill holds or made."""
        self.count += 1
        if written := self._written.get(_key(path)):
            # A reference page that saves a program first leaves room to look at it, unlike a pipe into a shell.
            is_aside = self.is_shown and self.site.unit.file != SKILL_FILE
            self.judge_code(written.marked("pinned") if is_aside else written)
            return True
        if own := self.own_file(path.text):
            if not self.site.unit.is_mention:
                self.started.setdefault(own, language)
            self.need("script.run", own)
        return bool(own)


def _key(path: Value) -> str:
    return posixpath.normpath(path.text)


def _target(path: Value) -> str:
    # A setting in the place of a path is text that was taken for a command.
    return path.text if path.is_known and not re.match(r"[A-Z_]+=", path.text) else ""


def _places(path: Value) -> list[tuple[str, str]]:
    texts = [path.text] if len(path.text) < 400 and places.place_of(path.text) else path.details("place")
    return [(places.place_of(text), text) for text in texts]
