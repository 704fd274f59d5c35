"""Hook calls beside `skills use`, and `load_skill` through the official MCP client.

python benchmarks/hooks.py --user FOLDER --corpus skills.jsonl.xz --size 57000 --node NODE --skills SKILLS
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anyio
from harness import SKILLVISOR, User, filled, in_turns
from mcp import Client, StdioServerParameters

from skillvisor.registry import catalogue
from skillvisor.skill.text import estimate_tokens
from skillvisor.state.home import Home

CALLS = {
    "an everyday command": ("plain", "git add -A && git commit -m 'Fix the parser'"),
    "the same, with a skill loaded": ("bound", "git add -A && git commit -m 'Fix the parser'"),
    "a command that needs the grammar": ("plain", 'for f in $(git ls-files "*.py"); do wc -l "$f"; done | sort -n'),
    "the same, with a skill loaded ": ("bound", 'for f in $(git ls-files "*.py"); do wc -l "$f"; done | sort -n'),
}


def event_file(user: User, name: str, session: str, **fields: object) -> Path:
    path = user.folder / f"event-{name}.json"
    path.write_text(json.dumps({"session_id": session, "cwd": str(user.project), **fields}))
    return path


async def time_loads(user: User, refs: list[str]) -> None:
    server = StdioServerParameters(command=SKILLVISOR, args=["mcp"], env=user.environment, cwd=user.project)
    async with Client(server) as client:
        tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in (await client.list_tools()).tools]
        print(f"standing cost: {estimate_tokens(json.dumps(tools) + (client.instructions or ''))} tokens")
        for label in ("first use", "later use"):
            times = []
            for ref in refs:
                began = time.perf_counter()
                result = await client.call_tool("load_skill", {"ref": ref})
                times.append((time.perf_counter() - began) * 1000)
                if result.is_error:
                    sys.exit(f"{ref}: {result.content}")
            median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"load_skill, {label} of {len(refs)} skills: median {median:.1f} ms, 95th percentile {p95:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("user", "corpus", "node", "skills"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--size", type=int, default=57_000)
    parser.add_argument("--rounds", type=int, default=30)
    given = parser.parse_args()
    user = filled(User(given.user, given.node), given.corpus, given.size)
    approved = (version for version in catalogue.below(Home(user.home)) if version.standing == "approved")
    versions = list(itertools.islice(approved, 0, None, max(1, given.size // 300)))

    # The peer gets the easiest case that it has: a folder with one skill in it.
    peer = partial(user.run, "unshare", "-rn", given.skills, "use", versions[0].id, "--skill", versions[0].name)

    def hook(path: Path) -> object:
        # Agents start a hook through a shell too.
        return user.run("unshare", "-rn", "sh", "-c", 'exec "$0" hook claude-code < "$1"', SKILLVISOR, path)

    shortest = min(versions, key=lambda version: Path(version.id, "SKILL.md").stat().st_size)
    prompts = {"a prompt with a reference": f"Use @skills:{shortest.digest}.", "another prompt": "Fix the login bug"}
    events = {
        label: event_file(user, f"p{number}", "bound", hook_event_name="UserPromptSubmit", prompt=prompt)
        for number, (label, prompt) in enumerate(prompts.items())
    }
    for number, (label, (session, command)) in enumerate(CALLS.items()):
        call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
        events[label] = event_file(user, str(number), session, **call)
    for label, path in events.items():
        command = [SKILLVISOR, "hook", "claude-code"]
        said = subprocess.check_output(command, input=path.read_bytes(), env=user.environment)
        is_refused = any(sign in said for sign in (b'"deny"', b'"block"', b"systemMessage"))
        if is_refused or (b"BEGIN" in said) != ("reference" in label):
            sys.exit(f"The hook did not do its work for {label}: {said!r}")
    theirs, *ours = in_turns([peer, *(partial(hook, path) for path in events.values())], given.rounds)
    print(f"{given.size:,} skills\nskills use: {theirs}")
    for label, timing in zip(events, ours, strict=True):
        print(f"hook, {label.strip()}: {timing}, {theirs.milliseconds / timing.milliseconds:.1f}x")
    anyio.run(time_loads, user, [version.digest for version in versions])


if __name__ == "__main__":
    main()
