"""The approver at a terminal: the reviews, the menu and the question."""

import sys
import time
from collections.abc import Sequence

from skillvisor.cli import output, review_screen
from skillvisor.delivery import diff, terms
from skillvisor.delivery.add import Added
from skillvisor.delivery.approve import Reviewer
from skillvisor.delivery.frame import render_choices
from skillvisor.delivery.load import MenuEntry
from skillvisor.delivery.review import Review
from skillvisor.delivery.terms import Consent
from skillvisor.delivery.workspace import Workspace
from skillvisor.skill.digest import short
from skillvisor.skill.text import one_line

_MOST_SCREENS = 5
_MOST_DIFF_LINES = 200
_QUIET_SECONDS = 0.5


class Terminal(Reviewer):
    """Talks on stderr, so that stdout holds only the result. With --json it shows reviews only where it will ask."""

    def __init__(self, workspace: Workspace, as_json: bool) -> None:
        self._workspace = workspace
        self._can_ask = can_ask()
        self._is_quiet = as_json and not self._can_ask
        self._last_shown = time.monotonic() + _QUIET_SECONDS
        self._has_progress = False

    def progress(self, done: int, total: int) -> None:
        if sys.stderr.isatty() and time.monotonic() - self._last_shown > 0.1:
            self._last_shown, self._has_progress = time.monotonic(), True
            _tell(f"\rChecking {done:,} of {total:,}")

    def end_progress(self) -> None:
        if self._has_progress:
            self._has_progress = False
            _tell("\r" + " " * 40 + "\r")

    def choose(self, collection: str, menu: list[MenuEntry]) -> Sequence[str]:
        if not self._can_ask:
            return super().choose(collection, menu)
        for number, entry in enumerate(menu, start=1):
            _tell(f"{number:4}  {one_line(entry.name)}: {one_line(entry.description)[:100]}\n")
        while (picked := _parse_choice(ask("Which? Numbers, ranges (1 3-5), names, or all: "), menu)) is None:
            _tell("That is not on the menu.\n")
        return picked

    def show(self, reviews: Sequence[Review], consent: Consent) -> None:
        self.end_progress()
        if self._is_quiet:
            return
        is_brief = len(reviews) > _MOST_SCREENS
        if is_brief:
            _tell("".join(review_screen.row(self._workspace, review) for review in reviews))
        for review in reviews:
            if not is_brief or review.report.verdict != "pass" or review.earlier or review.version.overrides:
                _tell(review_screen.screen(self._workspace, review, consent))
                if review.earlier:
                    self._show_diff(review, _MOST_DIFF_LINES)
        _tell("\n" * bool(reviews))

    def confirm(self, reviews: Sequence[Review], consent: Consent) -> Consent:
        if not self._can_ask:
            return consent
        what = "it" if len(reviews) == 1 else f"these {len(reviews)} skills"
        while (answer := ask(f"Approve {what}? [y]es, [N]o, [r]ead the files: ").lower()) in ("r", "read"):
            for review in reviews:
                self._show_diff(review, None)
        if answer not in ("y", "yes"):
            return consent
        flagged = [review for review in reviews if any(one.severity == "high" for one in terms.open_findings(review))]
        if flagged and not consent.accept_findings:
            names = one_line(", ".join(review.version.name for review in flagged))
            accepted = ask(f"Accept the high findings of {names}? [y/N]: ").lower() in ("y", "yes")
            consent = consent._replace(accept_findings=accepted)
        return consent._replace(yes=True)

    def _show_diff(self, review: Review, most_lines: int | None) -> None:
        old = diff.stored(self._workspace, review.earlier.version) if review.earlier else None
        changes = diff.compare(old, diff.stored(self._workspace, review.version))
        rendered = review_screen.render_diff(changes, sys.stderr).splitlines(keepends=True)
        _tell("".join(rendered[:most_lines]))
        if most_lines and len(rendered) > most_lines:
            paths = ", ".join(change.path for change in changes)
            output.say(f"... {len(rendered) - most_lines} more lines in {paths}; `skillvisor diff` shows them all.")


def can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def ask(question: str) -> str:
    _tell(question)
    return sys.stdin.readline().strip()


def render_added(added: Added) -> str:
    rows = (f"{one.channel} {one.id}  {short(one.digest)}  {one.risk}" for one in added.skills)
    return output.lines(rows) + render_choices(added.menu)


def _parse_choice(answer: str, menu: list[MenuEntry]) -> list[str] | None:
    picked = []
    for word in answer.replace(",", " ").split():
        first, _, last = word.partition("-")
        if first.isdecimal() and (last or first).isdecimal() and 1 <= int(first) <= int(last or first) <= len(menu):
            picked += menu[int(first) - 1 : int(last or first)]
        elif named := [entry for entry in menu if word in (entry.name, "all")]:
            picked += named
        else:
            return None
    return [entry.id for entry in picked]


def _tell(text: str) -> None:
    output.write(text, sys.stderr)
