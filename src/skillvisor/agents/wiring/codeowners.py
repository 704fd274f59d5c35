"""Whether a change to `.atskills/` needs somebody's review, by the repository's CODEOWNERS."""

import os
import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from skillvisor.state.files import read_text

# In the order in which GitHub looks, and then GitLab's own.
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
_SECTION = re.compile(r"\^?\[[^\]]+\](?:\[\d+\])?(\s.*)?")


def repository_of(folder: str) -> str | None:
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def find(repository: str) -> str | None:
    return next((path for place in _PLACES if os.path.isfile(path := os.path.join(repository, place))), None)


def unowned(path: str, files: Sequence[str]) -> list[str]:
    """The last line that matches a file decides, in each of GitLab's sections. It may name nobody."""
    owners: dict[tuple[str, str], bool] = {}
    section, has_default = "", False
    for line in (read_text(path) or "").splitlines():
        line = re.sub(r"(?:^|\s)#.*", "", line).strip()  # noqa: PLW2901
        if header := _SECTION.fullmatch(line):
            section, has_default = line, "@" in (header[1] or "")
        elif line and not section.startswith("^") and not line.startswith("!"):
            pattern, *named = re.split(r"(?<!\\)\s+", line)
            for file in files:
                if _matches(pattern, file):
                    owners[section, file] = any("@" in one for one in named) or (has_default and not named)
    owned = {file for (_, file), has_owner in owners.items() if has_owner}
    return [file for file in files if file not in owned]


def _matches(pattern: str, file: str) -> bool:
    spec = GitIgnoreSpec.from_lines([pattern])
    # Unlike in .gitignore, `folder/*` does not reach into subfolders.
    return spec.match_file(file) and not (pattern.endswith("/*") and spec.match_file(os.path.dirname(file)))
