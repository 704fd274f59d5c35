"""The file system and environment that the command sees, as arguments for bubblewrap. The root starts out empty."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from skillvisor.errors import UsageError
from skillvisor.sandbox import descriptors, paths
from skillvisor.sandbox.spec import MIB, OWN_FOLDER, SYSTEM, Spec

USER = 4242
SCRATCH_HOME = "/tmp/home"
# Nothing is ever mounted below this: the command could have left a link there.
LASTING_HOME = f"{OWN_FOLDER}/home"
# Where a launch by root puts the paths that its stand-in could not reach. The sandbox has no use for what it covers.
SHELF = "/sys"

_SETTINGS = """alternatives ld.so.cache localtime fonts mime.types os-release protocols services
    ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/ca-trust/extracted ca-certificates/extracted
    crypto-policies libreoffice ImageMagick-6 ImageMagick-7 texmf matplotlibrc"""
_IDENTITY = {
    "/etc/passwd": f"sandbox:x:{USER}:{USER}::{{home}}:/bin/sh\n",
    "/etc/group": f"sandbox:x:{USER}:\n",
    "/etc/nsswitch.conf": "hosts: files\n",
}
_ISOLATION = f"""--unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts --unshare-cgroup-try
    --disable-userns --cap-drop ALL --uid {USER} --gid {USER} --hostname sandbox --die-with-parent"""
# Large, and filled from public sources. Looking through them for credential files would cost more than the run.
_NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


class Layout:
    """Collects the arguments, in order: a later mount covers an earlier one."""

    def __init__(self, spec: Spec, user: int | None) -> None:
        self.spec = spec
        # Who runs bubblewrap in place of root, and the source in which they need its owner's rights.
        self.user = user
        self.must_own = ""
        self.arguments = _ISOLATION.split()
        # The paths outside that the arguments refer to, but for the system's.
        self.sources: list[str] = []
        self.descriptors: list[int] = []
        # All the names that can be looked up inside, by address.
        self.names = {"127.0.0.1": "localhost sandbox", "::1": "localhost"}

    def add(self, *arguments: str) -> None:
        # The arguments travel with this between them.
        if any("\0" in argument for argument in arguments):
            raise UsageError("bad_argument", "A path or variable holds a NUL character.", "Remove it.")
        self.arguments += arguments

    def source(self, root: str, below: str = ".") -> str:
        if root not in self.sources:
            self.sources.append(root)
        reachable = root if self.user is None else f"{SHELF}/{self.sources.index(root)}"
        return os.path.normpath(os.path.join(reachable, below))

    def inside(self, relative: str) -> str:
        """The project keeps its path, so that absolute paths mean the same on both sides."""
        return os.path.normpath(os.path.join(self.spec.project, relative))

    def pass_descriptor(self, descriptor: int) -> str:
        self.descriptors.append(descriptors.out_of_the_way(descriptor))
        os.close(descriptor)
        return str(self.descriptors[-1])

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())

    def pass_data(self, content: bytes) -> str:
        return self.pass_descriptor(descriptors.holding(content))

    def add_file(self, path: str, content: bytes) -> None:
        self.add("--file", self.pass_data(content), path)

    def add_system(self) -> None:
        for path in SYSTEM:
            self.add(*(("--symlink", os.readlink(path)) if os.path.islink(path) else ("--ro-bind-try", path)), path)
        for name in _SETTINGS.split():
            self.add("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
        home = LASTING_HOME if self.spec.home else SCRATCH_HOME
        for path, text in _IDENTITY.items():
            self.add_file(path, text.format(home=home).encode())
        size = self.spec.quotas.scratch_bytes
        self.add("--proc", "/proc", "--dev", "/dev", "--size", str(min(size, 256 * MIB)), "--tmpfs", "/dev/shm")
        self.add("--size", str(size), "--tmpfs", "/tmp")
        if self.spec.home:
            os.makedirs(self.spec.home, mode=0o700, exist_ok=True)
            if self.user is not None:
                os.chown(self.spec.home, self.user, self.user)
            self.add("--bind", self.source(self.spec.home), home)
        else:
            self.add("--dir", home)

    def add_project(self, overlay: bool) -> None:
        """Read-only. Through an overlay, a socket in the project is only a name, and connects to nothing."""
        project = self.spec.project
        if overlay:
            nothing = os.path.join(self.spec.state, "nothing")
            os.makedirs(nothing, exist_ok=True)
            self.add("--overlay-src", self.source(nothing), "--overlay-src", self.source(project), "--ro-overlay")
        else:
            self.add("--ro-bind", self.source(project))
        self.add(project)

    def add_readable(self) -> None:
        skill = [(self.spec.skill, self.spec.skill)] if self.spec.skill else []
        for outside, inside in (*self.spec.readable, *skill):
            if paths.is_within(inside, self.spec.project):
                inside = os.path.realpath(inside)  # noqa: PLW2901 - see `_secret_paths`
            self.add("--ro-bind", self.source(outside), inside)
        for name, path in self.spec.programs.items():
            self.add("--symlink", path, f"{OWN_FOLDER}/bin/{name}")

    def add_masks(self) -> list[str]:
        """Cover the project's credential files. Returns the folders to make read-only once all mounts are in place."""
        folders: list[str] = []
        for path in sorted(set(_secret_paths(self.spec))):
            if any(paths.is_within(path, folder) for folder in folders):
                continue
            if os.path.isdir(path):
                folders.append(path)
                self.add("--tmpfs", path)
            else:
                empty = os.path.join(self.spec.state, "empty")
                os.close(os.open(empty, os.O_CREAT | os.O_RDONLY, 0o444))
                self.add("--ro-bind", self.source(empty), path)
        return folders

    def add_environment(self) -> None:
        spec = self.spec
        variables = {
            "PATH": f"{OWN_FOLDER}/bin:/usr/local/bin:/usr/bin:/bin",
            "HOME": LASTING_HOME if spec.home else SCRATCH_HOME,
            "USER": "sandbox",
            "LANG": "C.UTF-8",
            "TMPDIR": "/tmp",
            "PYTHONDONTWRITEBYTECODE": "1",
            **({"SKILL_DIR": spec.skill} if spec.skill else {}),
            **spec.environment,
            **{credential.name: "added-by-skillvisor" for credential in spec.credentials},
        }
        self.add_variables(variables)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self.add("--setenv", name, value)

    def finish(self, read_only: list[str]) -> None:
        self.add_file("/etc/hosts", "".join(f"{address} {name}\n" for address, name in self.names.items()).encode())
        for path in (*read_only, "/dev", "/"):
            self.add("--remount-ro", path)
        self.add("--chdir", self.inside(self.spec.directory))


def _secret_paths(spec: Spec) -> Iterator[str]:
    """Real paths only: bubblewrap before 0.12 can be led out of the sandbox by a link on the way to a mount point."""
    for path in map(os.path.realpath, (*spec.hidden, spec.state, *_search(spec.project))):
        if path != spec.project and paths.is_within(path, spec.project) and os.path.exists(path):
            yield path


def _search(project: str) -> Iterator[str]:
    pending = [project]
    while pending:
        folder = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except PermissionError:
            yield folder  # A file in it could still be opened by name.
            continue
        except FileNotFoundError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name == ".git":
                    yield from _git_credentials(entry.path)
                elif paths.is_credential(entry.name) and not os.path.exists(entry.path + "/pyvenv.cfg"):
                    yield entry.path
                elif entry.name not in _NOT_SEARCHED:
                    pending.append(entry.path)
            # Sockets and pipes lead to processes outside, even on a read-only mount.
            elif not (entry.is_file(follow_symlinks=False) or entry.is_symlink()) or _holds_keys(entry):
                yield entry.path


def _holds_keys(entry: os.DirEntry[str]) -> bool:
    # These endings are also those of certificates and of slides.
    if entry.name.endswith((".pem", ".key")) and entry.is_file():
        with suppress(OSError), open(entry.path, "rb") as file:
            if b"PRIVATE KEY" in file.read(MIB):
                return True
    return paths.is_credential(entry.name)


def _git_credentials(repository: str) -> Iterator[str]:
    """CI checkouts and some remotes keep a token in the repository's settings. Git works without them."""
    path = repository + "/config"
    if os.path.isfile(path):
        with open(path, "rb") as file:
            lines = file.read().lower().splitlines()
        if any(b"extraheader" in line or (b"http" in line and b"@" in line) for line in lines):
            yield path
