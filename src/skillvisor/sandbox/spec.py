"""What goes into the sandbox and what comes out."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

MIB = 1024 * 1024
# The folders of this machine that every sandbox shows, and the one inside that holds what Skillvisor adds.
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/lib32", "/nix/store")
OWN_FOLDER = "/run/skillvisor"
Kind = Literal["file", "folder", "link", "special"]


class Quotas(NamedTuple):
    """What one run may use, all of its processes together."""

    seconds: int = 600
    cpu_seconds: int = 600
    memory_bytes: int = 4096 * MIB
    processes: int = 512
    output_bytes: int = 64 * MIB
    scratch_bytes: int = 1024 * MIB
    write_bytes: int = 1024 * MIB
    upload_bytes: int = 64 * MIB
    download_bytes: int = 1024 * MIB


class Credential(NamedTuple):
    """A key that is added to requests for `hosts`. The command sees a placeholder in the variable `name`."""

    name: str
    value: str
    hosts: tuple[str, ...]
    header: str = "Authorization"
    prefix: str = "Bearer "

    def __repr__(self) -> str:
        return f"Credential({self.name!r}, hosts={self.hosts!r})"


class Streams(NamedTuple):
    """Where input comes from and where output goes as it is produced. Output is recorded in any case."""

    stdin: int | None = None
    stdout: Callable[[bytes], None] | None = None
    stderr: Callable[[bytes], None] | None = None
    # `stdin` is the user's terminal, and the command gets a terminal of its own that mirrors it.
    interactive: bool = False


class Spec(NamedTuple):
    command: tuple[str, ...]
    project: str
    # A private folder for the compiled system call filter and for changes that wait for the gate.
    state: str
    skill: str = ""
    # The working directory, relative to the project.
    directory: str = "."
    # Paths or patterns, relative to the project, as `paths.grant` gives them.
    writable: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    # The addresses that an administrator named, each `address[:port]`. No other private one is reached.
    private_addresses: tuple[str, ...] = ()
    credentials: tuple[Credential, ...] = ()
    environment: Mapping[str, str] = {}
    # More read-only files and folders, as (path outside, path inside).
    readable: tuple[tuple[str, str], ...] = ()
    # Programs to put at the front of PATH, as name and path inside.
    programs: Mapping[str, str] = {}
    # Folders that stay out of sight even when the project contains them.
    hidden: tuple[str, ...] = ()
    # A folder that serves as the home and outlives the run. Without one the home is scratch space.
    home: str = ""
    quotas: Quotas = Quotas()
    streams: Streams = Streams()
    # Asked about ten times a second. True ends the run and discards its changes.
    should_stop: Callable[[], bool] | None = None


class Change(NamedTuple):
    path: str
    action: Literal["added", "modified", "deleted"]
    kind: Kind
    size: int = 0
    digest: str = ""
    # Where the new content waits. It is gone when the sandbox is.
    staged: str = ""


class Withheld(NamedTuple):
    change: Change
    reason: str


class Connection(NamedTuple):
    """One decision of the proxy. It holds no path, header or body."""

    host: str
    port: int
    # Empty when allowed, else the code of the error.
    refusal: str = ""
    message: str = ""
    credentials: tuple[str, ...] = ()


class Output(NamedTuple):
    # The first MiB. Size and digest cover all of it.
    head: bytes
    size: int
    digest: str


class Outcome(NamedTuple):
    # As a shell reports it: 128 plus the number of the signal, if one ended the command.
    status: int
    # Empty if the command ended by itself, else "stopped" or the name of the quota that it used up.
    interrupted: str
    stdout: Output
    stderr: Output
    seconds: float
    changes: tuple[Change, ...] = ()
    connections: tuple[Connection, ...] = ()
    sent_bytes: int = 0
    received_bytes: int = 0
    # By the file system's clock. A file changed after this was changed by somebody else.
    started_ns: int = 0
