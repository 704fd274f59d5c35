"""A skill's licence as an SPDX expression: from its frontmatter, its own files, or the repository around it."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from skillvisor.admission.collector import Collector
from skillvisor.skill.digest import SKILL_FILE

NO_ASSERTION = "NOASSERTION"
PROPRIETARY = "LicenseRef-Proprietary"
UNRECOGNISED = "LicenseRef-Unrecognised"

# Words that only that licence's text has together, the more particular first.
_TEXTS = {
    "AGPL-3.0-only": ("gnu affero general public license version 3,",),
    "LGPL-3.0-only": ("gnu lesser general public license version 3,",),
    "LGPL-2.1-only": ("gnu lesser general public license version 2.1,",),
    "GPL-3.0-only": ("gnu general public license version 3,",),
    "GPL-2.0-only": ("gnu general public license version 2,",),
    "Apache-2.0": ("apache license", "version 2.0"),
    "MPL-2.0": ("mozilla public license", "2.0"),
    "EPL-2.0": ("eclipse public license - v 2.0",),
    "BUSL-1.1": ("business source license 1.1",),
    "SSPL-1.0": ("server side public license",),
    "Elastic-2.0": ("elastic license 2.0",),
    "CC-BY-NC-SA-4.0": ("attribution-noncommercial-sharealike 4.0",),
    "CC-BY-NC-ND-4.0": ("attribution-noncommercial-noderivatives 4.0",),
    "CC-BY-NC-4.0": ("attribution-noncommercial 4.0",),
    "CC-BY-SA-4.0": ("attribution-sharealike 4.0",),
    "CC-BY-4.0": ("attribution 4.0 international",),
    "CC0-1.0": ("cc0 1.0 universal",),
    "OFL-1.1": ("sil open font license",),
    "Unlicense": ("free and unencumbered software released into the public domain",),
    "MIT": ("permission is hereby granted, free of charge",),
    "ISC": ("permission to use, copy, modify, and", "distribute this software for any purpose"),
    "BSD-3-Clause": ("redistribution and use in source and binary forms", "endorse or promote"),
    "BSD-2-Clause": ("redistribution and use in source and binary forms",),
    PROPRIETARY: ("all rights reserved",),
}


def _loose(name: str) -> str:
    """`Apache License, Version 2.0` and `apache-2` alike."""
    return re.sub(r"\b(?:the|licen[cs]e|version|only)\b|v(?=\d)|\.0\b|[\W_]", "", name.lower())


# The usual ones are known without loading the SPDX list, which takes longer than a whole analysis.
_USUAL = {_loose(identifier): identifier for identifier in _TEXTS}


def find_licence(
    declared: object, files: Mapping[str, bytes], inherited: Mapping[str, bytes], collector: Collector
) -> tuple[str, tuple[str, ...]]:
    """The expression, and the identifiers in it."""
    own = [text for path, text in files.items() if path.upper().startswith(("LICENSE", "LICENCE", "COPYING"))]
    stated = _stated(" OR ".join(map(str, declared)) if isinstance(declared, list) else str(declared or "").strip())
    in_files = sorted({_identify(text[:20_000]) for text in own or (() if stated else inherited.values())})
    if stated:
        others = [
            found for found in in_files if found not in (*stated[1], UNRECOGNISED) and not _is_variant(found, stated[1])
        ]
        if not others:
            return stated
        collector.find("licence.conflict", SKILL_FILE, 1, stated[0], f"{stated[0]} and {', '.join(others)}")
        first = f"({stated[0]})" if " " in stated[0] else stated[0]
        return " AND ".join([first, *others]), tuple(sorted({*stated[1], *others}))
    in_files = in_files or [UNRECOGNISED] * bool(declared)
    return " AND ".join(in_files) or NO_ASSERTION, tuple(in_files)


def _is_variant(found: str, identifiers: tuple[str, ...]) -> bool:
    return found.replace("-only", "-or-later") in identifiers


@lru_cache(maxsize=64)
def _identify(content: bytes) -> str:
    text = " ".join(content.decode(errors="replace").lower().split())
    if "commons clause" in text:
        return UNRECOGNISED
    # A licence may mention others further down, so its opening is tried first.
    for part in (text[:600], text):
        for identifier, signs in _TEXTS.items():
            if all(sign in part for sign in signs) and (identifier != PROPRIETARY or part is text):
                return identifier
    return UNRECOGNISED


@lru_cache(maxsize=256)
def _stated(text: str) -> tuple[str, tuple[str, ...]] | None:
    if text.lower().startswith("proprietary"):
        return PROPRIETARY, (PROPRIETARY,)
    if not text or len(text) > 300 or re.search(r"(?i)licen[cs]e\.(?:txt|md)|\bsee |://", text):
        return None
    parts = re.split(r" (AND|OR) ", text)
    usual = [_USUAL.get(_loose(part), "") for part in parts[::2]]
    if all(usual) and "(" not in text and "+" not in text:
        parts[::2] = usual
        return " ".join(parts), tuple(sorted(set(usual)))
    return _parse(text)


@cache
def _spdx() -> Any:
    from license_expression import get_spdx_licensing

    return get_spdx_licensing()


def _parse(text: str) -> tuple[str, tuple[str, ...]] | None:
    from license_expression import ExpressionError

    try:
        expression = _spdx().parse(text, strict=True)
    except (ExpressionError, IndexError):
        return None
    if expression is None or not all(
        re.fullmatch(r"LicenseRef-[\w.-]+", key) for key in _spdx().unknown_license_keys(expression)
    ):
        return None
    return str(expression), tuple(sorted(_spdx().license_keys(expression)))
