"""What is known of common programs. One that is not listed may do anything with what it is given."""

import os
import re
from collections.abc import Sequence

from skillvisor.hooks.shell.script import Word


def _table(rows: dict[str, str]) -> dict[str, tuple[str, ...]]:
    return {name: tuple(options.split()) for names, options in rows.items() for name in names.split()}


# Programs that start another, with their options that take a value. The first group adds no effect of its own.
_TRANSPARENT = {
    "builtin command busybox": "",
    "exec": "-a",
    "env": "-u --unset -C --chdir",
    "nice": "-n --adjustment",
    "timeout": "-s -k --signal --kill-after",
    "stdbuf": "-i -o -e",
    "xargs": "-I -n -P -d -L -s -E -a",
}
TRANSPARENT = _table(_TRANSPARENT)
WRAPPERS = TRANSPARENT | _table(
    {
        "nohup setsid caffeinate unbuffer coproc": "",
        "time": "-f -o",
        "sudo doas pkexec": "-u -g -h -p -C -D -U --user --group",
        "uvx npx bunx": "--from --with -p --package --python --spec",
    }
)
# The same, after the word `run`, `exec` or `tool run`.
RUNNERS = _table({"uv poetry pipx pipenv pdm hatch conda": "--from --with -p --python --spec --project -n --extra"})
SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish")
# With the options that take code.
INTERPRETERS = _table(
    {
        "python": "-c",
        "node nodejs bun deno tsx ts-node": "-e -p --eval --print",
        "ruby perl osascript rscript": "-e -E",
        "php": "-r",
        "pwsh powershell": "-c -Command -command",
    }
)
# Programs that read the files which they are given, with the options that would make them do more.
READERS = _table(
    {
        "cat head tail wc cut diff cmp comm nl od hexdump strings column tac rev fold paste base64 jq": "-o --output",
        "grep egrep fgrep md5sum sha1sum sha256sum sha512sum shasum cksum": "",
        "rg": "--pre --hostname-bin -z --search-zip",
        "sort": "-o --o --compress",
        "uniq xxd sed awk gawk": "",
        "yq": "-i --inplace -s --split",
    }
)
# Their first operand is a pattern or a program, unless an option gives that.
TAKES_PATTERN = ("grep", "egrep", "fgrep", "rg", "jq", "yq", "sed", "awk", "gawk")
# Programs that read no file's content and change nothing.
HARMLESS = _table(
    {
        "echo pwd true false : test [ whoami id uname which type seq sleep basename dirname realpath readlink": "",
        "ls stat du df tr nproc wait exit expr printenv set export declare cd pushd popd": "",
        "printf": "-v",
        "date": "-s --set -f --file",
        "file": "-C --compile -f --files-from",
        "tree": "-o -R --fromfile",
    }
)
WRITERS = ("tee", "touch", "truncate", "chmod", "chown", "chgrp", "chattr", "mkdir", "shred")
REMOVERS = ("rm", "rmdir", "unlink", "trash")
RESHAPERS = ("chmod", "chown", "chattr", "tar", "unzip", "rsync")
RUNS_INPUT = ("at", "batch", "crontab", "parallel")
AGENTS = ("claude", "codex", "gemini", "cursor-agent")
WITHOUT_HOOKS = ("disableAllHooks", "--bare", "--setting-sources", "hooks=false", "--ignore-user-config")
COPIERS = ("cp", "mv", "ln", "install", "rsync", "scp")
# Programs that take a host without a scheme, with their options that take a value.
CLIENTS = _table(
    {
        "curl": "-A -b -c -C -d -D -e -E -F -H -K -m -o -r -T -u -w -X --cacert --cert --config --connect-timeout"
        " --cookie --cookie-jar --data --data-binary --data-raw --data-urlencode --dump-header --form --header --json"
        " --key --max-redirs --max-time --output --output-dir --referer --request --retry --retry-delay --upload-file"
        " --user --user-agent --write-out",
        "wget": "-O -o -P -T -t -U --header --output-document --post-data --post-file",
        "ssh sftp mosh": "-i -p -P -l -o -F -L -R -D",
        "http https xh nc ncat netcat telnet ftp ping dig nslookup host": "-c -w -W -p -o -t",
    }
)
GIT_READS: tuple[str, ...] = (
    "status",
    "log",
    "diff",
    "show",
    "blame",
    "grep",
    "ls-files",
    "ls-tree",
    "rev-parse",
    "rev-list",
)
GIT_READS += ("cat-file", "shortlog", "describe", "merge-base", "check-ignore")
# They take paths and text as data, and leave the work tree alone.
GIT_RECORDS = ("add", "commit", "tag", "notes", "branch", "remote")
PRINTS_CREDENTIALS = (
    "gh auth token",
    "gcloud auth print-",
    "aws configure get",
    "aws configure export",
    "security find-",
)

# Print, delete, quit and substitute, with addresses. No `w`, `r` or `e`.
_SED_ADDRESS = r"(?:\d+|\$|/(?:[^/\\\[]|\\.)*/)"
_PLAIN_SED = (
    rf"(?:\s*(?:{_SED_ADDRESS}(?:,\+?{_SED_ADDRESS})?)?!?"
    r"(?:[pdq=]|s([/|#,])(?:(?:(?!\1)[^\\\n]|\\.)*\1){2}[gpiI\d]*)\s*(?:;|$))+"
)


def name_of(path: str) -> str:
    """`python` for /usr/bin/python3.12. Lower case, because a file system may ignore it."""
    name = os.path.basename(path.replace("\\", "/")).lower().removesuffix(".exe")
    return "python" if name.rstrip("0123456789.") in ("python", "py", "pypy") else name


def has_option(words: Sequence[Word], options: Sequence[str]) -> bool:
    """Also among grouped letters, and with a value attached."""
    for text in (word.text for word in words if word.text.startswith("-")):
        if any(text.startswith(one) or (len(one) == 2 and text[1:2] != "-" and one[1] in text) for one in options):
            return True
    return False


def after_options(words: Sequence[Word], valued: Sequence[str]) -> Sequence[Word]:
    """From the first operand on."""
    index = 0
    while index < len(words) and words[index].text.startswith(("-", "+")):
        index += 2 if words[index].text in valued else 1
    return words[index:]


def operands(words: Sequence[Word], valued: Sequence[str] = ()) -> list[Word]:
    found: list[Word] = []
    remaining = iter(words)
    for word in remaining:
        if word.text == "--":
            found += remaining
        elif word.text in valued or (word.text[:2] != "--" and word.text[:1] == "-" and f"-{word.text[-1]}" in valued):
            next(remaining, None)
        elif not word.text.startswith("-"):
            found.append(word)
    return found


def attached_values(words: Sequence[Word]) -> list[Word]:
    """What may be a path in `--file=PATH` and `-oPATH`."""
    options = (word.text for word in words if word.text.startswith("-"))
    values = (text.partition("=")[2] if text.startswith("--") else text[2:] for text in options)
    return [Word(value.lstrip("@")) for value in values if "/" in value or "." in value]


def only_reads(program: str, words: Sequence[Word]) -> bool:
    """For a program of `READERS`."""
    given = operands(words)
    options = {word.text for word in words if word.text.startswith("-")}
    if program == "sed":
        is_plain = bool(given) and len(given[0].text) < 500 and bool(re.fullmatch(_PLAIN_SED, given[0].text))
        return is_plain and options <= {"-n", "-E", "-r", "-nE"}
    if program in ("awk", "gawk"):
        is_plain = not any(sign in word.text for word in given for sign in ("system", "getline", "|", ">", "@"))
        return is_plain and all(option.startswith(("-F", "-v")) for option in options)
    if program in ("uniq", "xxd"):
        return len(given) < 2
    return not has_option(words, READERS[program])
