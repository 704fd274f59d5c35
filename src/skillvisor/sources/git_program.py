"""Running the user's own git in a scratch repository, so their credentials, proxies and certificates apply."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property

from skillvisor.errors import SkillvisorError

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.fsync=none",
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "fetch.writeCommitGraph=false",
    "fetch.negotiationAlgorithm=noop",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)
# Set when we are called from a git hook; they would aim git at the user's repository.
_REPOSITORY_VARIABLES = frozenset(
    "GIT_" + name
    for name in [
        "DIR",
        "WORK_TREE",
        "INDEX_FILE",
        "OBJECT_DIRECTORY",
        "ALTERNATE_OBJECT_DIRECTORIES",
        "COMMON_DIR",
        "NAMESPACE",
        "PREFIX",
        "SHALLOW_FILE",
        "GRAFT_FILE",
        "QUARANTINE_PATH",
        "DEFAULT_HASH",
    ]
)
# Over a pipe on one machine, filtering pays and compressing does not.
_LOCAL_UPLOAD_PACK = (
    "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true"
    " -c pack.compression=0 -c pack.window=0 upload-pack"
)
# About a million files.
_MOST_OUTPUT = 128 * 1024 * 1024


class Scratch:
    """A bare repository with one remote. It has no work tree, so no filter or checkout ever runs."""

    def __init__(self, url: str, timeout_seconds: int, cleanup: ExitStack) -> None:
        self.url = url
        self._timeout = timeout_seconds
        self._cleanup = cleanup
        self._failures: dict[tuple[tuple[str, ...], bytes], SkillvisorError] = {}
        self._folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="skillvisor-git-"))
        self._environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        self._environment |= {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_DIR": self._folder}
        if not (sys.stdin and sys.stdin.isatty()):
            self._environment.setdefault("GIT_TERMINAL_PROMPT", "0")
        self.run("init", "--quiet", "--bare", "--template=")

    def fetch(self, *arguments: str, wants: list[str]) -> None:
        options = ["--quiet", "--no-tags", "--recurse-submodules=no", "--stdin", *arguments]
        if self.url.startswith("file://"):
            options.append(f"--upload-pack={_LOCAL_UPLOAD_PACK}")
        self.run("fetch", *options, "origin", stdin="\n".join(wants).encode() + b"\n")

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """A command that failed is not tried again, so an unreachable remote costs one wait, not one a skill."""
        if (arguments, stdin) not in self._failures:
            try:
                return self._run(arguments, stdin)
            except SkillvisorError as error:
                self._failures[arguments, stdin] = error
        raise self._failures[arguments, stdin]

    def _run(self, arguments: tuple[str, ...], stdin: bytes) -> bytes:
        # Files, not pipes: an ssh control master would keep a pipe open after git has ended.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            with self._start(arguments, stdin=subprocess.PIPE, stdout=output, stderr=errors) as process:
                try:
                    process.communicate(stdin, self._timeout)
                except subprocess.TimeoutExpired:
                    process.kill()
                    raise self._failure(f"no answer within {self._timeout} s (sources.timeout_seconds)") from None
            if process.returncode:
                errors.seek(0)
                raise self._failure(" ".join(errors.read(2000).decode(errors="replace").split()).rstrip("."))
            output.seek(0)
            return output.read()

    def listing(self, *arguments: str) -> bytes:
        """Like `run`, for a local command whose output a hostile repository could make endless."""
        with self._start(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            assert process.stdout
            output = process.stdout.read(_MOST_OUTPUT)
            if len(output) == _MOST_OUTPUT:
                process.kill()
        if process.returncode:
            raise self._failure("its list of files is damaged or too large")
        return output

    def read_object(self, name: str) -> bytes:
        reader = self._reader
        assert reader.stdin and reader.stdout
        reader.stdin.write(name.encode() + b"\n")
        reader.stdin.flush()
        header = reader.stdout.readline().split()
        if len(header) != 3:
            raise self._failure(f"it did not send the object {name}")
        content = reader.stdout.read(int(header[2]))
        reader.stdout.read(1)
        return content

    @cached_property
    def _reader(self) -> "subprocess.Popen[bytes]":
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = self._cleanup.enter_context(self._start(("cat-file", "--batch"), **pipes))
        # A forked worker may hold the pipe open, so closing it would not end git.
        self._cleanup.callback(process.kill)
        return process

    def _start(self, arguments: tuple[str, ...], **streams: object) -> "subprocess.Popen[bytes]":
        settings = (*_SETTINGS, f"remote.origin.url={self.url}")
        command = ["git", *(part for setting in settings for part in ("-c", setting)), *arguments]
        try:
            return subprocess.Popen(command, cwd=self._folder, env=self._environment, **streams)  # type: ignore[call-overload,no-any-return]
        except FileNotFoundError:
            raise SkillvisorError("git_missing", "git is not installed.", "Install it and put it on PATH.") from None

    def _failure(self, cause: str) -> SkillvisorError:
        fix = f"Check the address and your access with `git ls-remote {self.url}`."
        return SkillvisorError("unreachable", f"git could not fetch {self.url}: {cause}.", fix)
