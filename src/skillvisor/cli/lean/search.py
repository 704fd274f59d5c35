import sys
from collections.abc import Sequence

from skillvisor.cli import fast, output
from skillvisor.delivery.search import MAX_CHARACTERS, Found, search
from skillvisor.errors import UsageError
from skillvisor.skill.text import one_line
from skillvisor.trust.channels import CANDIDATE


def try_main(arguments: Sequence[str]) -> int | None:
    # A task may begin with a dash, as a pasted list does. A space before it keeps it from being read as an option.
    marked = [f" {argument}" if _is_dashed_text(argument) else argument for argument in arguments]
    parsed = fast.split(marked, ("--json", "--candidates"), ("--limit",))
    if parsed is None or not (words := parsed[0] + parsed[2]):
        return None
    options = parsed[1]
    as_json, limit = "--json" in options, options.get("--limit", ["10"])[-1]
    if not (limit.isdecimal() and len(limit) < 10):
        return None
    return output.guarded(lambda: main(words, int(limit), "--candidates" in options, as_json), as_json)


def main(words: Sequence[str], limit: int, candidates: bool, as_json: bool) -> int:
    text = _standard_input() if [word.strip() for word in words] == ["-"] else " ".join(words)
    with output.open_workspace() as workspace:
        return output.finish(search(workspace, text, limit, candidates), as_json, _render)


def _is_dashed_text(argument: str) -> bool:
    is_option = argument == "-h" or (argument.startswith("--") and len(argument.split()) == 1)
    return argument.startswith("-") and not is_option


def _standard_input() -> str:
    try:
        # A character has at most four bytes, so what is cut short here is still past the limit.
        return sys.stdin.buffer.read(4 * MAX_CHARACTERS + 4).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(
            "usage", "The task on standard input is not UTF-8, or is too long.", "Save it as UTF-8."
        ) from None


def _render(found: Found) -> str:
    if not found.results:
        return "No skill fits. `skillvisor list` shows what there is, and `skillvisor add REF` adds one.\n"
    lines = [] if found.confident else [output.paint("No skill clearly fits. The closest:", "yellow")]
    for result in found.results:
        standing = "CANDIDATE, not approved" if result.channel == CANDIDATE else result.channel
        name = output.paint(one_line(result.name), "bold")
        lines.append(f"{result.confidence:4.0%}  {name}  {one_line(result.ref)}  ({standing}, {one_line(result.risk)})")
        lines.append(f"      {one_line(result.description) or '(no description)'}")
    return "".join(line + "\n" for line in lines)
