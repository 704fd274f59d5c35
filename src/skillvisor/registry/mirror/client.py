"""Reading a published tree through python-tuf, which catches rollback, freeze and mix-and-match."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from securesystemslib.signer import Key
from tuf.api import exceptions
from tuf.api.metadata import Metadata, Root, TargetFile, Timestamp
from tuf.ngclient import FetcherInterface, Updater

from skillvisor.errors import Refusal, SkillvisorError
from skillvisor.registry.mirror import tree
from skillvisor.registry.mirror.remote import Remote
from skillvisor.trust.keys import public_key_of

_MOST_ROOT_BYTES = 512_000


class Anchor(NamedTuple):
    """The newest verified root, with the fingerprint of each from the pinned one to it."""

    root: str
    fingerprints: tuple[str, ...]


def anchor_at(pinned: str, root: bytes | None) -> Anchor:
    if root is None or tree.fingerprint(int(pinned.partition("-")[0]), root) != pinned:
        fix = "Check the address, and ask the registry's owner for a new token."
        raise Refusal("untrusted_issuer", f"That registry does not have the root {pinned}.", fix)
    return Anchor(root.decode(), (pinned,))


def fetch_anchor(remote: Remote, pinned: str) -> Anchor:
    return anchor_at(pinned, remote.get(tree.root_path(pinned.partition("-")[0]), _MOST_ROOT_BYTES))


def public_key_in(key: Key) -> str:
    return public_key_of(bytes.fromhex(key.keyval["public"]))


class VerifiedTree:
    """One consistent state of a tree. `cache` is a folder for the metadata, which may be lost at any time."""

    def __init__(self, remote: Remote, cache: str, anchor: Anchor) -> None:
        self._remote, self._cache = remote, cache
        with self._explained():
            self._updater = Updater(cache, "metadata/", fetcher=_Fetcher(remote), bootstrap=anchor.root.encode())
            self._updater.refresh()
        # What the updater leaves in its cache after a refresh is what it has verified.
        root = Metadata[Root].from_file(os.path.join(cache, "root.json")).signed
        heartbeat = Metadata[Timestamp].from_file(os.path.join(cache, "timestamp.json")).signed
        self.root_version = root.version
        self.heartbeat, self.publication = heartbeat.version, heartbeat.snapshot_meta.version
        self.issued: float = heartbeat.unrecognized_fields.get(tree.ISSUED, 0) / 1000
        self.online_keys = tuple(public_key_in(root.keys[keyid]) for keyid in root.roles[Timestamp.type].keyids)
        self.anchor = anchor
        for version in range(int(anchor.fingerprints[-1].partition("-")[0]) + 1, root.version + 1):
            with open(os.path.join(cache, "root_history", f"{version}.root.json"), "rb") as file:
                content = file.read()
            self.anchor = Anchor(content.decode(), (*self.anchor.fingerprints, tree.fingerprint(version, content)))

    def find(self, name: str) -> TargetFile | None:
        with self._explained():
            return self._updater.get_targetinfo(name)

    def read(self, target: TargetFile) -> bytes:
        content = self._remote.get(f"targets/{target.get_prefixed_paths()[0]}", min(target.length, tree.MOST_BYTES))
        with self._explained():
            target.verify_length_and_hashes(content or b"")
        return content or b""

    def authority(self) -> tree.Authority:
        if (target := self.find(tree.AUTHORITY)) is None:
            raise tree.malformed("it names no issuers")
        return tree.decode(self.read(target), tree.Authority)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        url = self._remote.url
        try:
            yield
        except exceptions.ExpiredMetadataError as error:
            fix = "Check this machine's clock. If it is right, the registry's owner must publish afresh."
            raise Refusal("stale", f"{url} has only old news ({error}); it may be frozen.", fix) from None
        except exceptions.BadVersionNumberError as error:
            raise went_back(url, str(error)) from None
        except (exceptions.RepositoryError, exceptions.DownloadLengthMismatchError) as error:
            fix = "Try again in case it was being copied; if it stays so, tell the registry's owner."
            raise Refusal("tampered", f"What {url} serves is not what was signed: {error}.", fix) from None
        except exceptions.DownloadError as error:
            if isinstance(error.__cause__, SkillvisorError):
                raise error.__cause__ from None
            raise self._remote.unreachable(str(error.__cause__ or error)) from None


def went_back(url: str, cause: str) -> Refusal:
    fix = "Tell the registry's owner. After restoring a backup they run `skillvisor registry publish --all`."
    return Refusal("tampered", f"{url} serves an older or a mixed state, which is a rollback: {cause}.", fix)


class _Fetcher(FetcherInterface):
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def _fetch(self, url: str) -> Iterator[bytes]:
        if (content := self._remote.get(url, 4 * _MOST_ROOT_BYTES)) is None:
            raise exceptions.DownloadHTTPError(f"it has no {url}", 404)
        return iter([content])
