"""Authenticated, audited decisions a second on one core of `skillvisor serve`, under load from wrk on another.

    python benchmarks/server.py [--database postgresql://.../an_empty_database] [--seconds 10]

Sixteen people run four workloads each. Every workload holds an approved skill, every request has parameters of its
own, and one in ten is outside the grant. Afterwards the log must hold every answer, and its chain must verify.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import httpx2
from harness import SKILLVISOR, User

from skillvisor.audit.reading import find_faults
from skillvisor.delivery.workspace import Workspace
from skillvisor.runtime.tokens.dpop import ProofKey
from skillvisor.server import credentials, people
from skillvisor.state.home import Home

PEOPLE, WORKLOADS_EACH = 16, 4
CONFIG = """
[runtime.grants]
default = { capabilities = ["fs.read:*"], calls_per_minute = 1000000, calls = 1000000000 }
"""
POLICIES = {
    "default": "",
    # It reads the path, a parameter and the workload, so Cedar has to be sent them.
    "custom": """
        forbid (principal, action == Action::"useTool", resource)
        when { resource.name like "*.env" || (principal.data_class == "confidential" && context.tier > 1) };
        forbid (principal, action == Action::"useTool", resource)
        when { resource.hasTag("limit") && resource.getTag("limit").text == "all" };
    """,
}
CASES = [("API key", "default", connections) for connections in (1, 64, 256)]
CASES += [("API key", "custom", 256), ("DPoP", "default", 64)]
SKILL = "---\nname: summary\ndescription: Summarise a report. Use when asked for a summary.\n---\n\nRead it first.\n"
# wrk replays a file of ready-made requests, one a line.
SCRIPT = """
local requests, position = {}, 0
init = function(arguments)
  for line in io.lines(arguments[1]) do
    local authorization, proof, body = line:match("(.-)\\t(.-)\\t(.*)")
    local headers = {Authorization = authorization, DPoP = proof ~= "" and proof or nil}
    requests[#requests + 1] = wrk.format("POST", "/v1/decisions", headers, body)
  end
end
request = function()
  position = position % #requests + 1
  return requests[position]
end
"""


def start_workloads(home: Home, url: str, key: ProofKey) -> list[tuple[str, str, str]]:
    """Each workload's id, its owner's API key and its own identity token."""
    workspace, started = Workspace(home, is_global=True), []
    for number in range(PEOPLE):
        person = people.grant(workspace, f"person-{number}", ["reader"])
        secret = credentials.make_key(workspace, person.name, "benchmark", ["reader"]).key
        with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {secret}"}, trust_env=False) as client:
            for _ in range(WORKLOADS_EACH):
                workload = client.post("/v1/workloads", json={}).raise_for_status().json()["id"]
                path = f"/v1/workloads/{workload}"
                client.post(f"{path}/skills", json={"ref": "summary"}).raise_for_status()
                token = client.post(f"{path}/token", headers={"DPoP": key.prove("POST", f"{url}{path}/token")})
                started.append((workload, secret, token.raise_for_status().json()["access_token"]))
    return started


def write_requests(
    path: Path, workloads: list[tuple[str, str, str]], url: str, key: ProofKey | None, count: int
) -> None:
    with path.open("w") as file:
        for number in range(count):
            workload, secret, token = workloads[number * 7 % len(workloads)]
            need = "net.connect:example.com" if number % 10 == 0 else f"fs.read:docs/report-{number}.md"
            action = {"workload": workload, "tool": "read", "effect": "read", "needs": [need]}
            body = json.dumps(action | {"parameters": {"offset": number, "limit": 200}})
            proof = key.prove("POST", f"{url}/v1/decisions", token) if key else ""
            file.write(f"{f'DPoP {token}' if key else f'Bearer {secret}'}\t{proof}\t{body}\n")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def logged(home: Home) -> int:
    return int(home.db.value("SELECT COUNT(*) FROM events WHERE type IN ('action.authorised', 'action.denied')"))


def measure(home: Home, pid: int, wrk: list[str]) -> str:
    records, cpu = logged(home), cpu_seconds(pid)
    report = subprocess.run(wrk, check=True, capture_output=True, text=True).stdout
    cpu, answered = cpu_seconds(pid) - cpu, int(re.findall(r"(\d+) requests in", report)[0])
    if "Non-2xx" in report or "Socket errors" in report or logged(home) - records < answered:
        sys.exit(f"Some requests failed, or are not in the log:\n{report}")
    rate = float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])
    median, slowest = (re.findall(rf"\s{percent}%\s+(\S+)", report)[0] for percent in (50, 99))
    return f"{rate:,.0f} | {cpu / answered * 1e6:,.0f} µs | {median} | {slowest}"


def compare(home: Home, url: str, pid: int, folder: Path, seconds: int) -> None:
    key, script, requests = ProofKey(), folder / "replay.lua", folder / "requests"
    script.write_text(SCRIPT)
    workloads = start_workloads(home, url, key)
    print("| Caller | Policy | Connections | Decisions a second | Server CPU each | Median | p99 |")
    print("|---|---|---|---|---|---|---|")
    for caller, policy, connections in CASES:
        Path(home.path, "policy.cedar").write_text(POLICIES[policy])
        write_requests(requests, workloads, url, key if caller == "DPoP" else None, 2500 * seconds)
        wrk = ["taskset", "-c", str(max(os.sched_getaffinity(0))), "wrk", "-t1", f"-c{connections}", f"-d{seconds}s"]
        wrk += ["--latency", "--timeout=10s", f"--script={script}", url, "--", str(requests)]
        print(f"| {caller} | {policy} | {connections} | {measure(home, pid, wrk)} |", flush=True)
    if faults := find_faults(home):
        sys.exit(f"The log does not verify: {faults}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--database", default="", help="an empty PostgreSQL database; SQLite without it")
    parser.add_argument("--seconds", type=int, default=10, choices=range(1, 31), metavar="1..30")
    options = parser.parse_args()
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with tempfile.TemporaryDirectory() as scratch:
        user = User(Path(scratch))
        (user.folder / "summary").mkdir()
        (user.folder / "summary/SKILL.md").write_text(SKILL)
        user.run(SKILLVISOR, "add", user.folder / "summary", "--yes", "--global", "--allow", "fs.read:docs")
        (user.home / "config.toml").write_text(CONFIG + "[server]\nrequests_per_second = 100000\n")
        serve = [*pinned, SKILLVISOR, "serve", "--port=0", "--json", "--database", options.database]
        with subprocess.Popen(serve, env=user.environment, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                url = json.loads(server.stdout.readline())["url"]
                with closing(Home(user.home)) as home:
                    compare(home, url, server.pid, user.folder, options.seconds)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
