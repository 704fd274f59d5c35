"""`skillvisor run` and the function behind an agent's calls, from an approved skill to the log."""

import fcntl
import json
import os
import random
import select
import signal
import subprocess
import sys
import termios
from contextlib import closing

import pytest

from skillvisor.delivery import sessions
from skillvisor.delivery.workspace import Workspace
from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.runtime import reach, scripts
from skillvisor.runtime.scripts import Options
from skillvisor.sandbox import network, paths
from skillvisor.state import keyring
from skillvisor.state.home import Home
from tests.support import need

KEY = "brokered-key-0123456789"
COMMAND = [sys.executable, "-m", "skillvisor"]


class Desk:
    """A project and a home with one approved skill, `demo`."""

    def __init__(self, box, monkeypatch):
        self.box, self.home = box, box.root / "home"
        (box.project / ".atskills").mkdir()
        monkeypatch.setenv("SKILLVISOR_HOME", str(self.home))
        monkeypatch.chdir(box.project)

    def add(self, *options, files=None):
        scripts = {"scripts/args.py": "import sys\nprint(sys.argv[1:])\n", "scripts/run.sh": 'eval "$1"\n'}
        for name, text in {"SKILL.md": "---\nname: demo\ndescription: Shows.\n---\n", **(files or scripts)}.items():
            path = self.box.root / "demo" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        done = self.cli("add", str(self.box.root / "demo"), "--yes", "--accept-findings", "--global", *options)
        assert done.returncode == 0, done.stderr

    def cli(self, *arguments, **more):
        return subprocess.run([*COMMAND, *arguments], input="", capture_output=True, text=True, check=False, **more)

    def start(self, *arguments):
        """A run that has printed its first line."""
        process = subprocess.Popen([*COMMAND, "run", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        process.stdout.readline()
        return process

    def configure(self, text, name="config.toml"):
        (self.home / name).write_text(text)

    def call(self, function, *arguments, system=None, **options):
        with closing(Home(system_folder=str(system or self.box.root / "no-system"))) as home:
            return function(Workspace(home), "demo", *arguments, Options(**options))

    def shell(self, script, **options):
        return self.call(scripts.run_command, ["sh", "-c", script], **options)

    def events(self):
        events = map(json.loads, self.cli("log", "--json").stdout.splitlines())
        return [(event["type"].rpartition(".")[2], event["data"]) for event in events if ".run." in event["type"]]


@pytest.fixture
def desk(box, monkeypatch):
    return Desk(box, monkeypatch)


def test_a_run_passes_on_output_and_status_and_is_logged_without_its_words(desk):
    desk.add()
    (desk.box.project / "sub").mkdir()
    script = 'head -n 2 "$SKILL_DIR/SKILL.md"; basename "$PWD"; echo private-words >note; exit 5'
    done = desk.cli("run", "demo", "--write", "note", "--", "sh", "-c", script, cwd="sub")
    assert (done.returncode, done.stdout, done.stderr) == (5, "---\nname: demo\nsub\n", "added sub/note\n")
    events = desk.events()
    assert [kind for kind, _ in events] == ["proposed", "authorised", "executed"]
    assert events[1][1]["writes"] == ["sub/note"]
    assert (events[2][1]["status"], events[2][1]["changes"][0]["path"]) == (5, "sub/note")
    assert "private-words" not in json.dumps(events)
    assert desk.cli("verify").returncode == 0


def test_json_is_one_object_and_a_withheld_change_is_not_success(desk):
    desk.add()
    script = "echo out; mkdir .claude; echo >.claude/x; echo >ok; echo >\"$(printf 'n\\377')\""
    done = desk.cli("run", "demo", "--write=.", "--json", "--", "sh", "-c", script)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["stdout"], result["error"]["code"]) == (3, 0, "out\n", "denied")
    assert [change["path"] for change in result["changes"] if not change["withheld"]] == ["n\\xff", "ok"]
    assert not (desk.box.project / ".claude").exists()


def test_what_load_refuses_does_not_run(desk):
    desk.add()
    folder = desk.shell('printf %s "$SKILL_DIR"').stdout
    os.chmod(f"{folder}/scripts/args.py", 0o644)
    with open(f"{folder}/scripts/args.py", "a") as file:
        file.write("#")
    for ref, code in (("demo", "tampered"), ("other", "not_approved")):
        done = desk.cli("run", ref, "--json", "--", "true")
        assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (3, code)


@pytest.mark.parametrize("verb", ["revoke", "quarantine"])
def test_stopping_the_digest_stops_the_run(desk, verb):
    desk.add()
    process = desk.start("demo", "--write", ".", "--", "sh", "-c", "echo >early; echo; sleep 60")
    desk.cli(verb, "demo", "--reason", "test")
    process.communicate(timeout=30)
    assert (process.returncode, desk.box.files()) == (3, {})
    assert desk.events()[-1][0] == "failed"
    assert desk.events()[-1][1]["code"].startswith(verb)


def test_distrusting_the_issuer_stops_the_run(desk):
    desk.add()
    process = desk.start("demo", "--write", ".", "--", "sh", "-c", "echo >early; echo; sleep 60")
    with closing(Home()) as home:
        keyid = keyring.identity(home).signer.keyid
    desk.cli("trust", "remove", keyid)
    process.communicate(timeout=30)
    assert (process.returncode, desk.box.files(), desk.events()[-1][1]["code"]) == (3, {}, "untrusted_issuer")


def test_a_run_that_is_terminated_is_logged_and_changes_nothing(desk):
    desk.add()
    process = desk.start("demo", "--write", ".", "--", "sh", "-c", "echo >early; echo; sleep 60")
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=30)
    assert (process.returncode, desk.box.files(), desk.events()[-1][1]["code"]) == (130, {}, "interrupted")


def test_a_change_that_cannot_be_logged_is_not_made(desk):
    desk.add()
    with closing(Home()) as home:
        home.db.query(
            "CREATE TRIGGER full BEFORE INSERT ON events WHEN NEW.type = 'run.executed'"
            " BEGIN SELECT RAISE(ABORT, 'full'); END"
        )
    with pytest.raises(Refusal, match="log cannot be written"):
        desk.shell("echo >x", write=["."])
    assert desk.box.files() == {}


def test_admitted_paths_hosts_and_credentials_need_no_option(desk, serve, monkeypatch):
    need("curl")
    server = serve()
    admitted = ["fs.write:out", "fs.write:unknown", "fs.write:~/x", f"net.connect:{server.address}", "secret.read:K"]
    desk.add(*(f"--allow={capability}" for capability in admitted))
    monkeypatch.setenv("K", KEY)
    script = f"mkdir -p out; curl -s --noproxy '' {server.address} >out/answer; echo >unknown"
    assert desk.shell(script).connections[0].refusal == "private_address"
    desk.configure(f'[sandbox]\nprivate_addresses = ["{server.address}"]\ncredentials.K.hosts = ["{server.address}"]\n')
    desk.shell(script)
    assert desk.box.files() == {"out/answer": "saw Bearer [redacted]"}
    assert server.requests[0][1]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in desk.cli("log", "--json").stdout
    assert desk.shell(f"curl -s {server.address}", within=["net.connect:*"]).stdout == "saw none"


def test_a_typed_loopback_address_is_named_unless_the_administrator_keeps_the_list(desk, serve):
    need("curl")
    server, system = serve(), desk.box.root / "system"
    desk.add()
    script, hosts = f"curl -s --noproxy '' localhost:{server.server_port}", [f"localhost:{server.server_port}"]
    assert desk.shell(script, allow_hosts=hosts).stdout == "saw none"
    system.mkdir()
    (system / "config.toml").write_text("[sandbox]\nprivate_addresses = []\n")
    assert desk.shell(script, allow_hosts=hosts, system=system).connections[0].refusal == "private_address"


def test_an_agents_call_takes_only_admitted_scripts_and_allowed_interpreters(desk):
    desk.add("--deny", "script.run:scripts/run.sh")
    ran = desk.call(scripts.run_script, "./scripts/args.py", ["$(id)", "-c", "a b"])
    assert (ran.status, ran.stdout) == (0, "['$(id)', '-c', 'a b']\n")
    assert desk.cli("run", "demo", "--script", "scripts/args.py", "--", "--json").stdout == "['--json']\n"
    assert desk.call(scripts.run_command, ["python", "$SKILL_DIR/scripts/args.py"]).stdout == "[]\n"
    for script, code in (("scripts/run.sh", "denied"), ("../x.py", "no_such_script"), ("/bin/sh", "no_such_script")):
        with pytest.raises(SkillvisorError) as error:
            desk.call(scripts.run_script, script, [])
        assert error.value.code == code
    desk.configure('[sandbox]\ninterpreters = ["node"]\n')
    with pytest.raises(Refusal, match="needs python3"):
        desk.call(scripts.run_script, "scripts/args.py", [])
    assert [kind for kind, _ in desk.events()[-2:]] == ["proposed", "failed"]


def test_a_session_with_an_untrusted_skill_stays_read_only(desk):
    desk.add("--allow", "fs.write:out")
    with closing(Home()) as home:
        sessions.bind(Workspace(home), "s", sessions.Bound("gh:a/b/c", "sha256:0", "c", sessions.UNTRUSTED_STATUS, ()))
    assert desk.shell("echo >out", session="s", write=["."]).status != 0
    assert desk.shell("echo >out", session="another").status == 0


def test_policy_decides_on_the_run_and_on_each_change(desk):
    desk.add()
    desk.configure(
        'forbid (principal, action == Action::"runCommand", resource) when { context.program == "id" };'
        'forbid (principal, action == Action::"applyChange", resource) when { context.path like "*.yml" };',
        "policy.cedar",
    )
    assert desk.cli("run", "demo", "--", "id").returncode == 3
    assert {"code": "denied", "action": "runCommand", "program": "id"}.items() <= desk.events()[-1][1].items()
    assert desk.shell("touch a.yml b", write=["."]).exit_status == 3
    assert set(desk.box.files()) == {"b"}


def test_the_strict_policy_allows_only_what_was_admitted_and_nothing_unconfined(desk):
    desk.add("--allow", "fs.write:out")

    def ask():
        with closing(Home()) as home:
            return scripts.authorise_unconfined(Workspace(home), "demo", "scripts/args.py")

    assert ask() == desk.events()[-1][1]["decision_id"]
    assert desk.events()[-1][1]["unconfined"] is True
    # The preset's own rule of two people would stop this skill earlier.
    with open(os.path.join(os.path.dirname(scripts.__file__), "../policy/presets/strict/sandbox.cedar")) as file:
        desk.configure(file.read(), "policy.cedar")
    assert desk.shell("true", write=["out/a"]).status == 0
    for attempt in (ask, lambda: desk.shell("true", write=["."]), lambda: desk.shell("true", allow_hosts=["a.test"])):
        with pytest.raises(Refusal, match="strict policy"):
            attempt()


def test_a_conflict_keeps_both_versions(desk):
    desk.add()
    ran = desk.shell("echo script >f; sleep 0.3", write=["."], check=lambda: desk.box.put({"f": "user"}))
    assert desk.box.files() == {"f": "user"}
    assert (desk.home / "sandbox/conflicts" / ran.run_id / "f").read_text() == "script\n"


def test_mistakes_get_their_cause_and_fix(desk):
    desk.add()
    for arguments, status, words in (
        (["demo"], 2, "REF -- CMD"),
        (["demo", "--write", "..", "--", "true"], 2, "not inside the project"),
        (["demo", "--write", ".git", "--", "true"], 3, "version control"),
        (["demo", "--allow-host", "https://a.test/", "--", "true"], 2, "no URL"),
        (["demo", "--credential", "NONE", "--", "true"], 1, "[sandbox.credentials.NONE]"),
        (["demo", "--", "touch", "x"], 1, "--write PATH"),
    ):
        done = desk.cli("run", *arguments)
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    done = desk.cli("run", "demo", "--", "true", env=os.environ | {"HOME": str(desk.box.project)})
    assert (done.returncode, "unsafe_project" in done.stderr) == (3, True)
    for text in ("quotas.seconds = 0", "quotas.second = 1", 'quotas.seconds = "1"', 'private_addresses = ["a.test"]'):
        desk.configure(f"[sandbox]\n{text}\n")
        with pytest.raises(SkillvisorError, match=r"under \[sandbox"):
            desk.shell("true")
    desk.configure("[sandbox.quotas]\noutput_bytes = 10\n")
    assert "Raise `output_bytes`" in desk.shell("yes").error.fix


def test_a_declared_package_is_there_and_a_changed_list_is_refused(desk, wheels):
    desk.add(files={"requirements.txt": "greeter==1.0\n", "hi.py": "import greeter\ngreeter.main()\n"})
    assert desk.shell("true", packages=False).status == desk.call(scripts.run_command, ["true"]).status == 0
    assert not (desk.home / "sandbox/packages").exists()
    assert desk.call(scripts.run_script, "hi.py", []).stdout == "hello 1.0\n"
    with closing(Home()) as home:
        home.db.query("""UPDATE reports SET report = replace(report, '"1.0"', '"2.0"')""")
    with pytest.raises(Refusal, match="not the one that was approved"):
        desk.call(scripts.run_script, "hi.py", [])


def test_the_approver_can_add_a_package_that_the_skill_does_not_declare(desk, wheels):
    desk.add(files={"hi.py": "import greeter\ngreeter.main()\n"})
    assert "--allow package.install:pypi/NAME" in desk.call(scripts.run_script, "hi.py", []).notes[0]
    desk.cli("approve", "demo", "--yes", "--allow", "package.install:pypi/greeter")
    assert desk.call(scripts.run_script, "hi.py", []).stdout == "hello 2.0\n"


def test_on_another_system_run_refuses_and_the_rest_of_the_flow_works(desk):
    desk.add()
    assert scripts.sandbox_problem(Workspace(Home())) is None
    code = """import sys
from skillvisor.delivery.load import Workspace
from skillvisor.state import keyring
from skillvisor.state.home import Home
sys.modules.update(fcntl=None, resource=None, pwd=None, termios=None)
sys.platform = 'win32'
from skillvisor.cli.lean.run import try_main
from skillvisor.runtime import scripts
print(scripts.sandbox_problem(Workspace(Home())).code, try_main(['demo', '--', 'true']))
scripts.authorise_unconfined(Workspace(Home()), 'demo', 'scripts/args.py')"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, "WSL 2" in done.stderr) == ("sandbox_unavailable 3\n", True)


def on_terminal(*arguments, keys=()):
    """What a run shows on a terminal of 31 rows, where each of `keys` is typed once a line has appeared."""
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (31, 90))
    process = subprocess.Popen(
        [*COMMAND, "run", *arguments],
        stdin=slave,
        stdout=slave,
        stderr=slave,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # noqa: PLW1509
    )
    shown, keys = b"", list(keys)
    while select.select([master], [], [], 0.05)[0] or process.poll() is None:
        shown += os.read(master, 4096) if select.select([master], [], [], 0)[0] else b""
        if keys and shown.endswith(b"?\r\n"):
            os.write(master, keys.pop(0))
            shown += b" "
    assert termios.tcgetattr(slave)[3] & termios.ECHO
    os.close(master)
    os.close(slave)
    return process.returncode, shown.decode()


def test_a_skill_cannot_drive_the_terminal(desk):
    desk.add()
    command = ["demo", "--", "printf", r"\033]0;title\007é"]
    assert on_terminal(*command) == (0, r"\x1b]0;title\x07é")
    assert desk.cli("run", *command).stdout == "\x1b]0;title\x07é"


def test_an_agent_gets_a_terminal_a_lasting_home_and_its_skills(desk, monkeypatch):
    desk.add()
    program = desk.box.root / "tools/agent"
    program.parent.mkdir()
    (program.parent / "neighbour").write_text("canary")
    program.write_text(
        f"""#!/bin/sh
trap 'echo caught; exit 4' INT
stty size; cat ~/seen ~/.claude/skills/demo/SKILL.md {program.parent}/neighbour; ls {desk.home}/keys
echo 'name?'; read name; echo "was $name" >~/seen; echo 'more?'; read more"""
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    status, shown = on_terminal("--agent", "--skill", "demo", "--", "agent", keys=[b"here\r", b"\x03"])
    assert (status, "31 90" in shown, "name: demo" in shown, "caught" in shown) == (4, True, True, True)
    assert "canary" not in shown
    assert "signing.key" not in shown
    again = desk.cli("run", "--agent", "--", "agent").stdout
    assert ("was here" in again, "name: demo" in again) == (True, False)


def test_run_imports_nothing_slow(desk):
    desk.add()
    desk.cli("run", "demo", "--", "true")
    done = desk.cli(
        "run",
        "demo",
        "--write",
        "x",
        "--allow-host",
        "a.test",
        "--",
        "true",
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "skillvisor.sandbox.confine" in imported
    assert not imported & {"click", "h11", "msgspec", "pyseccomp", "subprocess", "yaml"}


@pytest.mark.parametrize("seed", range(30))
def test_narrowing_never_widens(seed, tmp_path):
    chance, project = random.Random(seed), str(tmp_path.resolve())
    hosts = ["*", "*:22", "a.test", "a.test:22", "a.test:443", "*.a.test", "x.a.test", "*.x.a.test", "unknown"]
    places = ["*", ".", "a", "a/b", "a/*", "a*", "*/b", "*.md", "a/*.md", "b/c.md", "unknown", "../a"]
    every = [f"net.connect:{host}" for host in hosts] + [f"fs.write:{place}" for place in places]
    first, second = (reach.of_capabilities(chance.sample(every, 5), project, project) for _ in range(2))
    both = first.narrowed(second)
    assert first.narrowed(first) == first
    for name in ("a.test", "x.a.test", "y.x.a.test", "b.test"):
        for target in (network.Endpoint(name, port) for port in (22, 80, 443)):
            assert network.matches(target, both.hosts) <= min(
                network.matches(target, one.hosts) for one in (first, second)
            )
    for path in ("a", "ab", "a/b", "a/c.md", "b/b", "b/c.md", "c.md", "c"):
        assert paths.is_granted(path, both.writes) <= min(paths.is_granted(path, one.writes) for one in (first, second))
