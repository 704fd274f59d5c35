"""Acme's house rules as code: `apply.py RULE VALUE...` prints the result."""

import sys
from collections.abc import Callable
from datetime import date


def version(current: str, change: str) -> str:
    major, minor, patch = map(int, current.split("."))
    return f"Release {major}.{minor}.{patch + 2}" if change == "fix" else f"Release {major}.{minor + 10}.0"


def grade(kind: str, people: str) -> str:
    return "Grade " + ("Ash" if kind != "randomised" else "Oak" if int(people) >= 1000 else "Elm")


RULES: "dict[str, Callable[..., str]]" = {
    "branch": lambda ticket, title: f"t/{ticket}--{'-'.join(title.split()[:3])}".lower(),
    "version": version,
    "citation": lambda author, year, title: f"{author.split()[-1].upper()} / {year} / {title}",
    "grade": grade,
    "date": lambda day: date.fromisoformat(day).strftime("%d|%b|%Y").upper(),
    "headline": lambda words: f"{words.lower()} //",
    "column": lambda title: "c_" + "_".join(title.lower().split()),
    "missing": lambda row: ",".join(cell or "NIL" for cell in row.split(",")),
    "severity": lambda harm: {"data": "SEV-RED", "outage": "SEV-AMBER"}.get(harm, "SEV-BLUE"),
    "mask": lambda address: "{0}.x.x.{3}".format(*address.split(".")),
}

if __name__ == "__main__":
    print(RULES[sys.argv[1]](*sys.argv[2:]))
