"""A skill's bytes as they travel: a zip of `skill/<path>`, with its commit and licences as `provenance/<sha256>`."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.registry.catalogue import Version
from skillvisor.registry.mirror import tree
from skillvisor.registry.mirror.remote import Remote
from skillvisor.skill.bundle import Bundle, make_bundle
from skillvisor.skill.digest import hash_bytes
from skillvisor.skill.limits import Limits

# Room for the provenance and for the zip's own records.
_EXTRA_BYTES, _EXTRA_FILES = 16 * 1024 * 1024, 100


class Parcel(NamedTuple):
    bundle: Bundle
    provenance: dict[str, bytes]


def provenance_of(versions: Sequence[Version]) -> set[str]:
    """The hashes of the blobs that these versions refer to."""
    return {entry[:64] for version in versions for entry in (version.commit, *version.licences) if entry}


def pack(files: Mapping[str, bytes], provenance: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for folder, members in (("skill", files), ("provenance", provenance)):
            for name in sorted(members):
                archive.writestr(zipfile.ZipInfo(f"{folder}/{name}"), members[name], zipfile.ZIP_DEFLATED, 4)
    return packed.getvalue()


def fetch(remote: Remote, versions: Sequence[Version], limits: Limits) -> Parcel:
    """The bytes of these versions of one digest. The digest vouches for them, so where they lay does not matter."""
    digest = versions[0].digest
    packed = remote.get(tree.bundle_path(digest), limits.skill_bytes + _EXTRA_BYTES)
    if packed is None:
        cause = f"{remote.url} does not offer {digest}; it may have been withdrawn."
        raise Refusal("not_approved", cause, "Run `skillvisor sync`.")
    members = _unpack(packed, limits)
    files = {name[6:]: content for name, content in members.items() if name.startswith("skill/")}
    try:
        bundle = make_bundle(files, versions[0].executables, limits)
    except SkillvisorError as error:
        raise error if error.code == "limit_exceeded" else tree.malformed(error.message) from None
    if bundle.digest != digest:
        raise Refusal("tampered", f"{remote.url} sent {bundle.digest} for {digest}.", "Tell the registry's owner.")
    wanted = provenance_of(versions)
    blobs = {hash_bytes(content): content for name, content in members.items() if name.startswith("provenance/")}
    return Parcel(bundle, {name: content for name, content in blobs.items() if name in wanted})


def _unpack(packed: bytes, limits: Limits) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            entries = archive.infolist()
            limits.check("files", len(entries) - _EXTRA_FILES, "The skill")
            limits.check("skill_bytes", sum(entry.file_size for entry in entries) - _EXTRA_BYTES, "The skill")
            if any(entry.compress_type != zipfile.ZIP_DEFLATED for entry in entries):
                raise zipfile.BadZipFile("a file in it is not deflated")
            # Asking for the declared size keeps a file that lies about it from filling the memory.
            return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise tree.malformed(error) from None
