"""Archives built in memory. A Path as content makes a link."""

import io
import tarfile
import warnings
import zipfile
from pathlib import Path


def as_zip(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, content in entries:
            entry = zipfile.ZipInfo(name)
            mode = 0o120777 if isinstance(content, Path) else 0o100755 if content.startswith("#!") else 0o100644
            entry.external_attr = mode << 16
            archive.writestr(entry, str(content), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def as_tar(entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in entries:
            entry, data = tarfile.TarInfo(name), b""
            if isinstance(content, Path):
                entry.type, entry.linkname = tarfile.SYMTYPE, str(content)
            else:
                data = content.encode()
                entry.size, entry.mode = len(data), 0o755 if content.startswith("#!") else 0o644
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()
