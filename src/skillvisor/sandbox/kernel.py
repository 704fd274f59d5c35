"""System calls that Python does not wrap. Each function here changes the calling process, so a child calls it."""

import ctypes
import fcntl
import os
from collections.abc import Sequence

_libc = ctypes.CDLL(None, use_errno=True)

_NEW_MOUNTS, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
# These three have the same numbers on every architecture that Python supports.
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _MOUNT_ATTR_IDMAP = 1, 4, 0x100000
_MS_REC_PRIVATE = 0x4000 | 0x40000
_NS_GET_USERNS = 0xB701


def _checked(result: int, call: str) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{call}: {os.strerror(code)}")
    return result


def join_network(pid: int) -> None:
    """Enter the network of `pid`, and the user namespace that owns it, with every privilege there."""
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    _checked(_libc.setns(fcntl.ioctl(network, _NS_GET_USERNS), _NEW_USERS), "setns")
    _checked(_libc.setns(network, _NEW_NETWORK), "setns")


def leave_root(user: int, sources: Sequence[str], shelf: str, must_own: str) -> None:
    """Become `user`, who finds source N at `shelf`/N, and there owns what the source's owner does.

    The files themselves keep their owner. Where the file system cannot map ids, `user` has the rights of any other
    user, which is an error below `must_own`.
    """
    _checked(_libc.unshare(_NEW_MOUNTS), "unshare")
    _checked(_libc.mount(None, b"/", None, _MS_REC_PRIVATE, None), "mount")
    mappings: dict[tuple[int, int], int] = {}
    trees = []
    for source in sources:
        flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
        tree = _checked(_libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(source), flags), source)
        trees.append(tree)
        found = os.fstat(tree)
        owner = (found.st_uid, found.st_gid)
        if found.st_uid == user:
            continue
        if owner not in mappings:
            mappings[owner] = _mapping(*owner, user)
        change = (ctypes.c_uint64 * 4)(_MOUNT_ATTR_IDMAP, 0, 0, mappings[owner])
        result = _libc.syscall(_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH, change, ctypes.c_size_t(32))
        if source == must_own:
            _checked(result, "mount_setattr")
    _checked(_libc.mount(b"tmpfs", os.fsencode(shelf), b"tmpfs", 0, b"mode=755"), "mount")
    for number, (source, tree) in enumerate(zip(sources, trees, strict=True)):
        place = os.fsencode(f"{shelf}/{number}")
        (os.mkdir if os.path.isdir(source) else os.mknod)(place)
        _checked(_libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, place, _MOVE_MOUNT_F_EMPTY_PATH), "move_mount")
    os.setgroups([])
    os.setresgid(user, user, user)
    os.setresuid(user, user, user)


def _mapping(uid: int, gid: int, user: int) -> int:
    """A user namespace that maps one owner to `user`. Making one takes a process that lives in it for a moment."""
    made, announce = os.pipe()
    wait, release = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.close(release)
        _libc.unshare(_NEW_USERS)
        os.close(announce)
        os.read(wait, 1)
        os._exit(0)
    try:
        os.close(announce)
        os.read(made, 1)
        for name, owner in (("uid_map", uid), ("gid_map", gid)):
            with open(f"/proc/{pid}/{name}", "wb", buffering=0) as file:
                file.write(b"%d %d 1" % (owner, user))
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
    finally:
        os.close(release)
        os.waitpid(pid, 0)
