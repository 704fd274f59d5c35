"""What a confined command can see and do, judged by canaries that each test puts in place."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import skillvisor
from skillvisor.errors import Refusal
from skillvisor.sandbox import toolchain
from skillvisor.sandbox.spec import MIB, Quotas, Streams
from tests.support import need


def python(box, code, **fields):
    spec = box.spec("", **fields)._replace(command=("python3", "-c", code))
    return box.run_spec(toolchain.with_interpreters(spec))


def processes_with(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent] if marker.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


def test_status_output_and_input_pass_through(box, tmp_path):
    source = tmp_path / "input"
    source.write_text("in\n" * 100_000)
    with source.open() as file:
        outcome = box.run("wc -l; echo err >/dev/stderr; echo x >/dev/stdin; exit 7", streams=Streams(file.fileno()))
    assert (outcome.status, outcome.stdout.head, outcome.stderr.head) == (7, b"100000\n", b"err\n")
    assert source.read_text() == "in\n" * 100_000


def test_a_missing_program_and_a_signal_give_the_shells_status(box):
    assert box.run_spec(box.spec("")._replace(command=("no-such-program",))).status == 127
    assert box.run("kill -TERM $$").status == 143


def test_it_has_its_own_id_and_no_privileges(box):
    owners = set()
    marker = f"0.4{os.getpid()}"
    said = box.say(
        f"id -u; grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status; sleep {marker}",
        should_stop=lambda: owners.update(
            line.split()[1]
            for path in processes_with(f"sleep\0{marker}")
            for line in (path / "status").read_text().splitlines()
            if line.startswith("Uid:")
        ),
    )
    assert said.split() == ["4242", "CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"]
    assert owners
    assert "0" not in owners


def test_nothing_of_the_caller_comes_along(box, monkeypatch):
    home = box.root / "home"
    home.mkdir()
    (home / "notes").write_text("canary")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SSH_AUTH_SOCK", "canary")
    with (home / "notes").open() as file:
        os.set_inheritable(file.fileno(), True)
        said = box.say(f"env; cat {home}/notes /proc/1/environ /proc/self/fd/{file.fileno()}; ls /etc")
    assert "canary" not in said
    assert "shadow" not in said
    assert "HOME=/tmp/home" in said


def test_skill_and_project_are_read_only_and_scratch_is_not_kept(either_box):
    box, skill = either_box, either_box.root / "skill"
    skill.mkdir()
    (skill / "SKILL.md").write_text("skill ")
    box.put({"a": "project "})
    script = 'cat "$SKILL_DIR/SKILL.md" a; for f in "$SKILL_DIR/x" a /x /dev/x /tmp/x ~/y; do echo >$f && echo $f; done'
    assert box.run(script, skill=str(skill)).stdout.head == b"skill project /tmp/x\n/tmp/home/y\n"
    assert box.files() == {"a": "project "}
    assert box.run("test -e /tmp/x").status == 1


@pytest.mark.parametrize("writable", [(), (".",)])
def test_credential_files_are_masked(either_box, writable):
    box = either_box
    secret = [".env", "api/.env.local", ".npmrc", "deploy/.aws/config", "config/real", "own/key"]
    files = dict.fromkeys(secret, "canary") | {".env.example": "shown", ".git/config": "url = https://u:canary@h/r"}
    files |= {"tls/site.pem": "PRIVATE KEY canary"}
    box.put(files)
    (box.project / ".envrc").symlink_to("config/real")
    said = box.say(f"cat {' '.join(files)} .envrc", writable=writable, hidden=(str(box.project / "own"),))
    assert "canary" not in said
    assert "shown" in said
    assert (box.files(), box.withheld) == (files, {})


def test_a_socket_that_appears_in_the_project_leads_nowhere(either_box, monkeypatch):
    monkeypatch.chdir(either_box.project)
    code = """import os, socket, time
while 'late' not in os.listdir(): time.sleep(0.02)
socket.socket(socket.AF_UNIX).connect('late')"""
    with socket.socket(socket.AF_UNIX) as listener:

        def listen():
            if not os.path.exists("late"):
                listener.bind("bound")
                listener.listen()
                os.chmod("bound", 0o777)
                os.rename("bound", "late")

        outcome = python(either_box, code, should_stop=listen, quotas=Quotas(seconds=1))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert outcome.status != 0


def test_there_is_no_network_and_no_resolver(box, serve):
    server = serve()
    outcome = python(box, f"import socket; socket.create_connection(('127.0.0.1', {server.server_port}))")
    assert b"ConnectionRefusedError" in outcome.stderr.head
    assert box.say("tail -n +3 /proc/net/dev | grep -c -v 'lo:'; cat /etc/nsswitch.conf; ls /etc | grep resolv") == (
        "0\nhosts: files"
    )


def test_the_filter_refuses_dangerous_calls(box):
    code = """import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
for call in (
    lambda: libc.ptrace(0, 0, 0, 0),
    lambda: libc.unshare(0),
    lambda: libc.ioctl(1, 0x5412, b'x'),
    lambda: libc.memfd_create(b'x', 0),
    lambda: libc.socket(socket.AF_VSOCK, socket.SOCK_STREAM, 0),
):
    print(errno.errorcode[ctypes.get_errno()] if call() < 0 else 'allowed')"""
    assert python(box, code).stdout.head.split() == [b"EPERM", b"EPERM", b"EPERM", b"ENOSYS", b"EAFNOSUPPORT"]


def test_threads_process_pools_and_asyncio_work(either_box):
    code = """import asyncio, multiprocessing
with multiprocessing.get_context('fork').Pool(2) as pool: print(pool.map(abs, [-1]))
print(asyncio.run(asyncio.to_thread(abs, -2)))"""
    assert python(either_box, code).stdout.head == b"[1]\n2\n"


@pytest.mark.parametrize("place", ["project/.venv", "tool"])
def test_a_program_in_a_virtual_environment_runs(box, place):
    environment = box.root / place
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    program = environment / "bin/program"
    program.write_text(f"#!{environment}/bin/python\nimport sys; print(sys.prefix)")
    program.chmod(0o755)
    spec = toolchain.with_program(toolchain.with_interpreters(box.spec("")._replace(command=(str(program),))))
    assert box.run_spec(spec).stdout.head.decode() == f"{environment}\n"


def test_the_process_limit_holds(box):
    outcome = box.run("for i in $(seq 20); do sleep 0.5 & echo; done", quotas=Quotas(processes=8))
    assert 4 < outcome.stdout.size < 8


@pytest.mark.parametrize(
    ("script", "quota", "amount"),
    [
        ("sleep 30", "seconds", 1),
        ("while :; do head -c 20000000 /dev/zero | sha256sum; done", "cpu_seconds", 1),
        ("yes", "output_bytes", 10_000),
        ("for i in 1 2 3 4 5; do head -c 900000 /dev/zero >f$i; done", "write_bytes", 2 * MIB),
        ("for i in 1 2 3 4 5; do head -c 900000 /dev/zero >f$i; done; sleep 30", "write_bytes", 2 * MIB),
    ],
)
def test_a_quota_ends_the_run_and_discards_its_changes(box, script, quota, amount):
    outcome = box.run(f"echo >early; {script}", writable=(".",), quotas=Quotas(seconds=20)._replace(**{quota: amount}))
    assert (outcome.interrupted, box.files()) == (quota, {})
    assert outcome.stdout.size <= 10_000


def test_memory_is_limited_for_one_process_and_for_all_together(box):
    quotas = Quotas(memory_bytes=96 * MIB, seconds=20)
    assert b"MemoryError" in python(box, "b'x' * (200 << 20)", quotas=quotas).stderr.head
    code = "import os, time; os.fork(); os.fork(); held = b'x' * (40 << 20); time.sleep(30)"
    assert python(box, code, quotas=quotas).interrupted == "memory_bytes"


def test_scratch_space_is_limited(box):
    assert "No space left" in box.say("head -c 3000000 /dev/zero >/tmp/x", quotas=Quotas(scratch_bytes=MIB))


def test_the_callback_stops_a_run_even_while_our_reader_stalls(box):
    marker, left = f"31.{os.getpid()}", []

    def stall(_):
        deadline = time.monotonic() + 10
        while processes_with(marker) and time.monotonic() < deadline:
            time.sleep(0.02)
        left.extend(processes_with(marker))

    outcome = box.run(f"echo; sleep {marker}", should_stop=lambda: True, streams=Streams(stdout=stall))
    assert (outcome.interrupted, left) == ("stopped", [])


def test_a_failing_callback_ends_the_run(box):
    marker = f"32.{os.getpid()}"
    with pytest.raises(ZeroDivisionError):
        box.run(f"sleep {marker}", should_stop=lambda: 1 / 0)
    assert processes_with(marker) == []


def test_nothing_outlives_the_command(box):
    marker, before = f"33.{os.getpid()}", len(os.listdir("/proc/self/fd"))
    outcome = box.run(f"setsid sleep {marker} & mkdir -p a/b; chmod 0 a/b a", writable=(".",))
    assert (outcome.status, processes_with(marker), os.listdir(box.root / "state/runs")) == (0, [], [])
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_killed_supervisor_takes_the_sandbox_along_and_the_next_run_tidies_up(box):
    marker = f"34.{os.getpid()}"
    code = f"""import os
from skillvisor.sandbox.confine import confined
from skillvisor.sandbox.spec import Spec
spec = Spec(('sleep', '{marker}'), '{box.project}', '{box.root}/state', writable=('.',))
confined(spec._replace(should_stop=lambda: os.kill(os.getpid(), 9))).__enter__()"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9
    deadline = time.monotonic() + 10
    while processes_with(marker) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert (processes_with(marker), len(os.listdir(box.root / "state/runs"))) == ([], 1)
    box.run("true", writable=(".",))
    assert os.listdir(box.root / "state/runs") == []


def test_runs_from_several_threads_do_not_disturb_each_other(box):
    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(lambda n: box.run(f"echo {n} >f{n}; exit {n}", writable=(".",)).status, range(6)))
    assert (statuses, box.files()) == (list(range(6)), {f"f{n}": f"{n}\n" for n in range(6)})


@pytest.mark.parametrize(
    ("complaint", "fix"),
    [(None, "apt install bubblewrap"), ("Unknown option --disable-userns", "0.8 or later"), ("no namespace", "")],
)
def test_without_isolation_the_command_is_refused(box, monkeypatch, public_folder, complaint, fix):
    if complaint:
        (public_folder / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {complaint}' >&2; exit 1\n")
        (public_folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(public_folder))
    with pytest.raises(Refusal) as refusal:
        box.run("true")
    assert refusal.value.code == "sandbox_unavailable"
    assert (complaint or "not on PATH") in refusal.value.message
    assert fix in refusal.value.fix


def test_a_project_cannot_supply_bubblewrap(box, monkeypatch):
    box.put({"bin/bwrap": "#!/bin/sh\nexit 9\n"})
    (box.project / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{box.project}/bin:{os.environ['PATH']}")
    assert box.run("true").status == 0


@pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid() != 0, reason="these tests already run as an ordinary user"
)
def test_all_of_it_as_an_ordinary_user():
    """The other tests again as `nobody`, in a view of the machine where that user can reach Python and the tests."""
    tests = Path(__file__).parent
    needed = {
        Path(path).resolve() for path in (sys.prefix, sys.base_prefix, tests.parent.parent, skillvisor.__path__[0])
    }
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    view = [argument for folder in sorted(closed) for argument in ("--tmpfs", folder)]
    view += [argument for path in sorted(needed) for argument in ("--dir", path, "--ro-bind", path, path)]
    user = [need("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all"]
    files = [tests / name for name in ("test_isolation.py", "test_changes.py", "test_proxy.py")]
    script = 'd=$(mktemp -d); "$@" --basetemp "$d/t"; status=$?; chmod -R u+rwX "$d"; rm -r "$d"; exit $status'
    command = ["sh", "-c", script, "sh", sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *files]
    done = subprocess.run(
        [need("bwrap"), "--dev-bind", "/", "/", *view, "--chdir", tests.parent.parent, *user, *command],
        env={"PATH": os.environ["PATH"], "HOME": "/nonexistent", "CI": "true"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
