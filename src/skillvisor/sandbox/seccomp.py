"""The system calls that a confined command may not make."""

import errno
import os
from hashlib import sha256

from skillvisor.errors import Refusal

# Other processes' memory, namespaces and mounts, the kernel's keyring, and the kernel's own code.
_FORBIDDEN = """ptrace process_vm_readv process_vm_writev pidfd_getfd
    unshare setns mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr
    open_by_handle_at add_key keyctl request_key
    bpf perf_event_open userfaultfd syslog acct quotactl swapon swapoff reboot
    init_module finit_module delete_module kexec_load kexec_file_load"""
# These look absent, so that libraries take their older way. A filter cannot read the arguments of the first four, and
# the rest hold memory that no process is charged for.
_ABSENT = "clone3 io_uring_setup io_uring_enter io_uring_register memfd_create memfd_secret shmget msgget semget"
_CLONE_NEWUSER = 0x10000000
_TERMINAL_INJECTION = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_LOW_32_BITS = 0xFFFFFFFF


def open_filter(state: str, unix_sockets: bool) -> int:
    """A descriptor of the compiled filter. It is kept, because libseccomp takes longer to load than a run."""
    with open(__file__, "rb") as file:
        source = sha256(file.read()).hexdigest()[:16]
    path = os.path.join(state, f"seccomp-{os.uname().machine}-{source}-{int(unix_sockets)}.bpf")
    if not os.path.exists(path):
        _compile(path, unix_sockets)
    return os.open(path, os.O_RDONLY)


def _compile(path: str, unix_sockets: bool) -> None:
    import tempfile

    try:
        import pyseccomp as seccomp  # type: ignore[import-untyped]
    except (ImportError, RuntimeError, OSError):
        raise Refusal(
            "sandbox_unavailable",
            "The sandbox needs libseccomp, which is not installed.",
            "Install it: `sudo apt install libseccomp2` or `sudo dnf install libseccomp`.",
        ) from None

    # A call through another architecture's table kills the process, which is libseccomp's default.
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    forbid, unsupported = seccomp.ERRNO(errno.EPERM), seccomp.ERRNO(errno.EAFNOSUPPORT)
    for name in _FORBIDDEN.split():
        rules.add_rule(forbid, name)
    for name in _ABSENT.split():
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), name)
    rules.add_rule(forbid, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER))
    for request in _TERMINAL_INJECTION:
        rules.add_rule(forbid, "ioctl", seccomp.Arg(1, seccomp.MASKED_EQ, _LOW_32_BITS, request))
    # Some families, such as the one that reaches a virtual machine's host, ignore network namespaces.
    rules.add_rule(unsupported, "socket", seccomp.Arg(0, seccomp.GT, _AF_NETLINK))
    for family in set(range(_AF_NETLINK)) - {_AF_INET, _AF_INET6, *[_AF_UNIX] * unix_sockets}:
        rules.add_rule(unsupported, "socket", seccomp.Arg(0, seccomp.EQ, family))
    if not unix_sockets:
        # One end of a datagram pair can send to any path. The mask takes in SOCK_RAW, which means the same here.
        rules.add_rule(unsupported, "socketpair", seccomp.Arg(1, seccomp.MASKED_EQ, 0xE, 2))
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(path), delete=False) as file:
        rules.export_bpf(file)
        os.fsync(file.fileno())
    os.replace(file.name, path)
