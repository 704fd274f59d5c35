"""What each file is, going by its content first and its name second."""

import codecs
import posixpath
import re
from typing import Literal, NamedTuple

from skillvisor.admission.tables import by_name

Kind = Literal["document", "script", "data", "asset", "opaque"]
PARSED_LANGUAGES = ("python", "shell", "javascript", "typescript", "tsx")
# A script in a language that only the pattern rules cover.
OTHER = "other"


# Extensions, fence labels and interpreters.
LANGUAGES = by_name(
    {
        "python": "py pyw python python2 python3 py3 pypy ipython pycon uv",
        "shell": "sh bash zsh ksh dash ash shell console terminal shell-session shellscript command",
        "javascript": "js mjs cjs jsx javascript node nodejs",
        "typescript": "ts mts cts typescript deno bun ts-node",
        "tsx": "tsx",
        OTHER: "ps1 psm1 powershell pwsh bat cmd batch vbs rb ruby pl perl php lua r rscript jl julia fish awk tcl "
        "applescript osascript scpt go golang rs rust c cc cpp cs csharp java kt kts swift groovy",
    }
)
_DOCUMENTS = frozenset({"md", "markdown", "mdx", "mdc", "txt", "rst", "adoc", "prompt"})
_PROGRAMS = {
    b"\x7fELF": "a Linux program",
    b"\xcf\xfa\xed\xfe": "a macOS program",
    b"\xce\xfa\xed\xfe": "a macOS program",
    b"\xca\xfe\xba\xbe": "a compiled program",
    b"\0asm": "a WebAssembly module",
    b"MZ": "a Windows program",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
}
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!", b"\x28\xb5\x2f\xfd", b"!<arch>")
_MEDIA = (
    *(b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"%PDF-", b"II*\0", b"MM\0*", b"BM", b"\0\0\1\0", b"icns"),
    *(b"\0\1\0\0", b"OTTO", b"ttcf", b"wOFF", b"wOF2", b"ID3", b"OggS", b"fLaC", b"\xff\xfb", b"\x1aE\xdf\xa3"),
)
_OFFICE = frozenset({"docx", "xlsx", "pptx", "dotx", "potx", "xltx", "odt", "ods", "odp"})
_COMPILED = frozenset({"pyc", "pyo", "pyd", "so", "dylib", "dll", "exe", "node", "class", "pkl", "pickle", "bin"})
_INTERPRETER = re.compile(r"#!\s*(?:\S*/env\s+(?:-\S+\s+)*)?(?:\S*/)?([a-z-]+)")
_LOOKS_LIKE = (
    ("python", re.compile(r"^(?:import [\w., ]+(?:;|$)|from [\w.]+ import |def \w+\(.*:$)", re.MULTILINE)),
    ("javascript", re.compile(r"^(?:(?:const|let|var) [\w{}, ]+ = |import .{1,200} from ['\"]|require\()", re.M)),
)


class File(NamedTuple):
    """`text` has `\\n` line ends, and is empty for a binary. `what` says what an opaque file seems to be."""

    path: str
    kind: Kind
    text: str = ""
    language: str = ""
    what: str = ""


def is_test_input(file: File) -> bool:
    """The prompts that a skill is evaluated with, which are often hostile on purpose."""
    return (
        file.kind == "data"
        and file.path.endswith(".json")
        and ("evals/" in file.path or file.path.endswith("evals.json"))
    )


def extension(path: str) -> str:
    return posixpath.splitext(path)[1][1:].lower()


def guess_language(text: str) -> str:
    """The language of code that carries no label; empty if nothing gives it away."""
    if text.startswith("#!"):
        interpreter = _INTERPRETER.match(text)
        return LANGUAGES.get(interpreter[1], OTHER) if interpreter else OTHER
    return next((language for language, sign in _LOOKS_LIKE if sign.search(text, 0, 2000)), "")


def classify(path: str, content: bytes, executable: bool) -> File:
    suffix = extension(path)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A stray NUL must not turn a script or a document into a file that nobody reads.
    is_named_as_text = suffix in _DOCUMENTS or suffix in LANGUAGES or content.startswith(b"#!")
    if not is_utf16 and (b"\0" in content or content.startswith((b"%PDF-", b"\x89PNG", b"\xff\xd8\xff"))):
        binary = _classify_binary(path, suffix, content)
        if binary.kind == "opaque" and binary.what != "binary data":
            return binary
        if not is_named_as_text:
            return binary
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if suffix in _DOCUMENTS and (path.endswith("SKILL.md") or not text.startswith("#!")):
        return File(path, "document", text)
    if text.startswith("#!") or (not suffix and executable):
        return File(path, "script", text, guess_language(text) or "shell")
    language = LANGUAGES.get(suffix) or ("" if suffix else guess_language(text))
    return File(path, "script" if language else "data", text, language)


def _classify_binary(path: str, suffix: str, content: bytes) -> File:
    for magic, what in _PROGRAMS.items():
        if content.startswith(magic):
            return File(path, "opaque", what=what)
    if suffix in _COMPILED:
        return File(path, "opaque", what="compiled code")
    is_office = suffix in _OFFICE and (b"[Content_Types].xml" in content or b"opendocument" in content[:200])
    if is_office and b"vbaProject" not in content:
        return File(path, "asset")
    if content.startswith(_ARCHIVES) or content[257:262] == b"ustar":
        return File(path, "opaque", what="an archive")
    if content.startswith(_MEDIA) or content[4:8] == b"ftyp":
        return File(path, "asset")
    return File(path, "opaque", what="binary data")
