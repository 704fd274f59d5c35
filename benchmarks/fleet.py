"""A fleet on loopback: how fast a revocation arrives, what survives a crash, and what a large catalogue costs.

python -m benchmarks.fleet revoke --nodes 200
python -m benchmarks.fleet scale --home FILLED_HOME --size 57000

Each node is a process of its own, with its own home, that runs `skillvisor sync --watch`. Needs the test extra.
"""

import argparse
import gc
import json
import os
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from itertools import count, islice
from pathlib import Path
from threading import Event, Thread

import httpx2

from benchmarks.harness import SKILLVISOR, User
from skillvisor.agents import native  # noqa: F401 (imported once, before the nodes are forked)
from skillvisor.audit import reading
from skillvisor.cli import app
from skillvisor.delivery.workspace import Workspace
from skillvisor.fleet import forwarding, joining, nodes, publishing, syncing, watching  # noqa: F401
from skillvisor.registry import catalogue
from skillvisor.registry.mirror.refresh import joined
from skillvisor.registry.mirror.remote import NodeKey, Remote
from skillvisor.state import keyring
from skillvisor.state.home import Home
from skillvisor.trust import statements
from tests.machines import skill_md, write_files
from tests.postgres import Postgres, free_port

MEGABYTE = 1 << 20


class Replica:
    def __init__(self, user: User, *options: str) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._user, self._command = user, [SKILLVISOR, "serve", "--port", str(self.port), *options]
        self.start()

    def start(self) -> None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self._command, env=self._user.environment, cwd=self._user.project, **quiet)
        wait_until(self._is_up)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def _is_up(self) -> bool:
        with suppress(httpx2.HTTPError):
            return httpx2.get(f"{self.url}/readyz", trust_env=False, verify=False).is_success
        return False


def wait_until(condition: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("Gave up waiting.")
        time.sleep(0.25)


def fork_node(folder: Path, url: str, token: str) -> int:
    """Forking saves 200 start-ups; from there on it is the command line's own code."""
    if child := os.fork():
        return child
    try:
        user = User(folder)
        os.environ.clear()
        os.environ.update(user.environment)
        os.chdir(user.project)
        for stream in (1, 2):
            os.dup2(os.open(folder / "output", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
        app.run(["join", url, token, "--json"])
        app.run(["sync", "--watch", "--json"])
    finally:
        os._exit(1)


def end(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def cpu_seconds(pids: list[int]) -> float:
    ticks = 0
    for pid in pids:
        with suppress(FileNotFoundError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def seconds_of(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def revoke(folder: Path, size: int, rounds: int) -> None:
    with ExitStack() as stack:
        postgres = stack.enter_context(closing(Postgres()))
        url = postgres.create_database()
        owner = User(folder / "owner", SKILLVISOR_DATABASE=url)
        write_files(folder / "skills", {f"s{n}/SKILL.md": skill_md(f"s{n}") for n in range(rounds + 1)})
        owner.run(SKILLVISOR, "add", folder / "skills", "--all", "--yes", "--global")
        replicas = [stack.enter_context(closing(Replica(User(folder / name), "--database", url))) for name in "ab"]
        with closing(Home(owner.home, database=url)) as home:
            tokens = [nodes.invite(Workspace(home, is_global=True)).token for _ in range(size)]
        gc.freeze()
        children = []
        for number, token in enumerate(tokens):
            children.append(fork_node(folder / f"node{number}", replicas[number % 2].url, token))
            stack.callback(end, children[-1])
            time.sleep(0.05)
        home = stack.enter_context(closing(Home(owner.home, database=url)))

        def settle() -> None:
            """Until every node has finished the sync that follows a publication."""
            outputs, wanted = folder.glob("node*/output"), f'"publication": {publishing.publish(home)}, "news_at"'
            for output in outputs:
                wait_until(lambda output=output: wanted in output.read_text())  # type: ignore[misc]
            time.sleep(3)

        def timed(name: str) -> list[float]:
            """From the revocation's own time to each acknowledgement's, both as the registry's log has them."""
            start = home.db.value("SELECT MAX(seq) FROM events")
            owner.run(SKILLVISOR, "revoke", name, "--reason", "benchmark")
            sql = "SELECT time FROM events WHERE seq > ? AND type = ?"
            wait_until(lambda: len(home.db.query(sql, start, "node.acknowledged")) >= size)
            revoked = seconds_of(home.db.value(sql, start, "skill.revoked"))
            return [seconds_of(stamp) - revoked for (stamp,) in home.db.query(sql, start, "node.acknowledged")]

        delays = []
        for number in range(rounds):
            settle()
            backends = [pid for (pid,) in home.db.query("SELECT pid FROM pg_stat_activity")]
            groups = {"nodes": children, "replicas": [one.process.pid for one in replicas], "PostgreSQL": backends}
            before = {name: cpu_seconds(pids) for name, pids in groups.items()}
            delays += timed(f"s{number}")
            spent = (f"{name} {cpu_seconds(pids) - before[name]:.2f} s" for name, pids in groups.items())
            print(f"last acknowledgement after {max(delays[-size:]):.2f} s; CPU: {', '.join(spent)}")
        for number in (0, size - 1):
            User(folder / f"node{number}").run(SKILLVISOR, "load", f"s{rounds - 1}", allowed=(3,))
        points = statistics.quantiles(delays, n=100, method="inclusive")
        print(
            f"{len(delays)} acknowledgements: p50 {points[49]:.2f} s, p99 {points[98]:.2f} s, max {max(delays):.2f} s"
        )
        settle()
        crash(folder, home, replicas, postgres)
        print(f"after both crashes, all {size} acknowledged a revocation within {max(timed(f's{rounds}')):.1f} s")


def crash(folder: Path, home: Home, replicas: list[Replica], postgres: Postgres) -> None:
    """Write through both replicas while one is killed and the database crashes. A failed write is sent again."""
    confirmed, stop = list[str](), Event()

    def write(number: int) -> None:
        url = replicas[number % 2].url
        headers = {"Authorization": f"Node {NodeKey.of(Home(User(folder / f'node{number}').home), url).credential}"}
        with httpx2.Client(base_url=url, headers=headers, trust_env=False, verify=False) as client:
            event = {"id": os.urandom(16).hex(), "type": "load.failed", "time": "", "subject": "", "digest": ""}
            while not stop.is_set():
                try:
                    client.post(forwarding.PATH, json={"events": [event | {"data": {}}]}).raise_for_status()
                    confirmed.append(event["id"])
                    event["id"] = os.urandom(16).hex()
                except httpx2.HTTPError:
                    time.sleep(0.05)

    writers = [Thread(target=write, args=(number,)) for number in range(4)]
    for writer in writers:
        writer.start()
    for step in (replicas[0].close, replicas[0].start, postgres.crash, postgres.start, stop.set):
        time.sleep(1.5)
        step()
    for writer in writers:
        writer.join()
    records = reading.records(home, reading.Filter(["node.load.failed"]))
    stored = [json.loads(record.content)["data"]["node_event"] for record in records]
    lost, doubled = len(set(confirmed) - set(stored)), len(stored) - len(set(stored))
    print(f"{len(confirmed)} confirmed writes: {lost} lost, {doubled} doubled; log faults: {reading.find_faults(home)}")


def grow(home: Home, size: int) -> Iterator[Callable[[], None]]:
    """Approve the home's skills again under new ids until it has `size`. Then give one more approval at a time."""
    originals, signer = (
        [one for one in catalogue.below(home) if one.standing == "approved"],
        keyring.identity(home).signer,
    )
    workspace = Workspace(home, is_global=True)

    def approve(number: int) -> None:
        version = originals[number % len(originals)]
        envelope = catalogue.approvals(home, version)[0]
        signed, _ = statements.verify(statements.Approval, envelope, version.id, version.digest, workspace.find_issuer)
        with home.db.transaction():
            copy = catalogue.put(home, version._replace(id=f"gh:acme/r{number // 100}/skill-{number}"))
            signed = signed._replace(ref=copy.id, issuer=signer.keyid, decision_id=os.urandom(12).hex())
            catalogue.put_approval(home, copy, signer.keyid, signed.issued_at, statements.sign(signer, signed))

    with home.db.transaction():
        for number in range(len(originals), size):
            approve(number)
    return (lambda number=number: approve(number) for number in count(size))  # type: ignore[misc]


@contextmanager
def counting_relay(port: int) -> Iterator[tuple[str, list[int]]]:
    """A port that passes one connection on, and the sizes of all that crosses it either way."""
    sizes: list[int] = []

    def pump(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while piece := source.recv(MEGABYTE):
                sizes.append(len(piece))
                sink.sendall(piece)

    def relay() -> None:
        near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        Thread(target=pump, args=(near, far), daemon=True).start()
        pump(far, near)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=relay, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", sizes


def scale(folder: Path, filled: Path, size: int) -> None:
    owner, node = User(folder / "owner"), User(folder / "node")
    shutil.copytree(filled, owner.home, ignore=shutil.ignore_patterns("store", "search"))
    with closing(Home(owner.home)) as home, closing(Home(node.home)) as mirror:
        approvals, began = grow(home, size), time.perf_counter()
        publishing.publish(home)
        published = home.db.value("SELECT COUNT(*) FROM published_skills")
        print(f"{published:,} skills: first publication {time.perf_counter() - began:.1f} s")
        times, cpu_times = [], []
        for approve in islice(approvals, 30):
            approve()
            began, cpu = time.perf_counter(), time.process_time()
            publishing.publish(home)
            cpu_times.append((time.process_time() - cpu) * 1000)
            times.append((time.perf_counter() - began) * 1000)
        print(f"publishing one approval: median {statistics.median(times):.0f} ms, max {max(times):.0f} ms")
        print(f"  of which CPU: median {statistics.median(cpu_times):.0f} ms")
        with closing(Replica(owner)) as server:
            joining.join(Workspace(mirror), server.url, nodes.invite(Workspace(home, is_global=True)).token)
            key = Remote.of(mirror, joined(mirror)).key
            for label in ("first sync", "unchanged sync", "sync after one approval"):
                if label == "sync after one approval":
                    next(approvals)()
                with counting_relay(server.port) as (url, sizes), closing(Remote(url, key)) as remote:
                    remote._client.headers["Host"] = server.url.removeprefix("http://")
                    began, cpu = time.perf_counter(), time.process_time()
                    syncing.sync(mirror, remote, lambda: None)
                    took = f"{time.perf_counter() - began:.2f} s ({time.process_time() - cpu:.2f} s of the node's CPU)"
                print(f"{label}: {sum(sizes):,} bytes both ways with headers, {took}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["revoke", "scale"])
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--home", type=Path, help="A home with approved skills. It is copied, and grown to --size.")
    parser.add_argument("--size", type=int, default=57_000)
    given = parser.parse_args()
    if given.what == "scale" and not given.home:
        parser.error("scale needs --home")
    with tempfile.TemporaryDirectory() as folder:
        if given.what == "revoke":
            revoke(Path(folder), given.nodes, given.rounds)
        else:
            scale(Path(folder), given.home, given.size)


if __name__ == "__main__":
    main()
