"""What a decision costs, and what the gateway adds to an MCP call.

    python benchmarks/runtime.py [--calls N]

The direct and the gated calls take turns, through the official client, to two copies of the same server.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from skillvisor import Skillvisor
from skillvisor.runtime import actions, decisions, holdings, workloads
from skillvisor.runtime.workloads import Task

SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("echo", log_level="ERROR")
@server.tool()
async def echo(text: str) -> str:
    return text
server.run()
"""
CONDITIONS = (
    'resource.kind == "file" && resource.name like "private{n}/*"',
    'context.effect == "write" && resource.name == "host{n}.example:443" && !context.approved',
    'resource.hasTag("text") && resource.getTag("text").text like "banned{n}*"',
    'principal.agent_type == "type{n}" && context.calls_this_minute > 10',
    'context.skill_refs.contains("gh:acme/skills/s{n}") && context.tier > 1',
)
CAPABILITIES = ["fs.read:src", "net.connect:*.example.com", "tool.use:mcp__echo__*"]


def policies(count, conditions=CONDITIONS):
    rules = (conditions[n % len(conditions)].format(n=n) for n in range(count))
    return "".join(f'forbid (principal, action == Action::"useTool", resource) when {{ {rule} }};\n' for rule in rules)


def set_up(folder):
    home, skill = folder / "home", folder / "project/.atskills/helper"
    skill.mkdir(parents=True)
    home.mkdir()
    (skill / "SKILL.md").write_text("---\nname: helper\ndescription: Helps. Use when asked to.\n---\n\nHelp.\n")
    (home / "config.toml").write_text(
        f"[runtime.servers.echo]\ncommand = {json.dumps([sys.executable, '-c', SERVER])}\nread = ['echo']\n"
        f"[runtime.grants.default]\ncapabilities = {CAPABILITIES}\ncalls_per_minute = 10000000\ncalls = 10000000\n"
    )
    visor = Skillvisor(home, folder / "project")
    visor.add(skill, yes=True, allow=CAPABILITIES)
    return visor


def report(name, seconds):
    cuts = statistics.quantiles(seconds, n=20)
    print(f"{name:54} p5 {cuts[0] * 1000:7.3f}   median {cuts[9] * 1000:7.3f}   p95 {cuts[18] * 1000:7.3f} ms")


def timed(function, count):
    seconds = []
    for n in range(count):
        began = time.perf_counter()
        assert function(n)
        seconds.append(time.perf_counter() - began)
    return seconds[count // 10 :]


def measure_decisions(visor, count, about, conditions, calls):
    (Path(visor.home.path) / "policy.cedar").write_text(policies(count, conditions))
    workspace = visor.workspace()
    workload = workloads.issue(workspace, Task())
    holdings.take(workspace, workload, "helper")
    situation = decisions.Situation(holdings.in_force(workspace, workloads.current(visor.home, workload.id).skills))

    def action(n):
        """Never the same path or host twice, so that no cache answers."""
        name = f"n{n}x{time.perf_counter_ns()}"
        need = f"fs.read:src/{name}.py" if n % 2 else f"net.connect:{name}.example.com"
        return actions.describe("tool", "read", [need], {"text": name, "limit": n})

    proposed = [action(n) for n in range(calls * 5)]

    def judge(n):
        return decisions.judge(workspace.policy, workload, proposed[n], situation).allowed

    def judge_again(n):
        return judge(n % 10)

    def authorise(n):
        return decisions.authorise(visor.workspace(), workload.id, action(n)).allowed

    report(f"decision, {count} policies on {about}", timed(judge, calls * 5))
    report("  on a request that was seen before", timed(judge_again, calls * 5))
    report("  with the skill verified again and a durable record", timed(authorise, calls))


async def measure_gateway(visor, calls):
    (Path(visor.home.path) / "policy.cedar").write_text(policies(20))
    gateway = ["-m", "skillvisor", "gateway", "serve", "echo"]
    routes = {"direct": ["-c", SERVER], "gateway": gateway, "gateway with a skill": [*gateway, "--skill", "helper"]}
    where = {"env": os.environ | {"SKILLVISOR_HOME": visor.home.path}, "cwd": visor.workspace().cwd}
    async with AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(
                Client(StdioServerParameters(command=sys.executable, args=args, **where))
            )
            for name, args in routes.items()
        }
        for size in (20, 20_000):
            seconds = {name: [] for name in routes}
            for n in range(calls):
                for name, client in clients.items():
                    text, began = f"word {n} " * (size // 9), time.perf_counter()
                    result = await client.call_tool("echo", {"text": text})
                    seconds[name].append(time.perf_counter() - began)
                    assert result.structured_content == {"result": text}
            report(f"MCP call, {size:,} bytes each way, direct", direct := seconds.pop("direct")[calls // 10 :])
            for name, gated in seconds.items():
                report(f"  added by the {name}", [a - b for a, b in zip(gated[calls // 10 :], direct, strict=True)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000)
    calls = parser.parse_args().calls
    with tempfile.TemporaryDirectory() as folder, set_up(Path(folder).resolve()) as visor:
        measure_decisions(visor, 20, "resources and effects", CONDITIONS[:2], calls)
        for count in (20, 200):
            measure_decisions(visor, count, "every part of a request", CONDITIONS, calls)
        anyio.run(measure_gateway, visor, calls)


if __name__ == "__main__":
    main()
