from collections.abc import Sequence

from skillvisor.cli import fast, output
from skillvisor.delivery.frame import render
from skillvisor.delivery.load import load


def try_main(arguments: Sequence[str]) -> int | None:
    parsed = fast.split(arguments, ("--json", "--untrusted"), ("--session",))
    if parsed is None or not (refs := parsed[0] + parsed[2]):
        return None
    options = parsed[1]
    as_json, session = "--json" in options, options.get("--session", [""])[-1]
    return output.guarded(lambda: main(refs, "--untrusted" in options, session, as_json), as_json)


def main(refs: Sequence[str], untrusted: bool, session: str, as_json: bool) -> int:
    with output.open_workspace() as workspace:
        return output.finish(load(workspace, refs, untrusted=untrusted, session=session), as_json, render)
