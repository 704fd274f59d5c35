"""Policies that are not in force yet: the examples that ship, and the present policy with some files changed."""

import os
from collections.abc import Sequence

from skillvisor.errors import UsageError
from skillvisor.policy import engine
from skillvisor.policy.engine import Policy, PolicyFile
from skillvisor.state.files import read_text

EXAMPLES_FOLDER = os.path.join(os.path.dirname(__file__), "policies")


def read_file(path: str) -> str:
    if (text := read_text(path)) is None:
        raise UsageError("not_found", f"There is no file {path}.", "Check the path.")
    return text


def changed(policy: Policy, paths: Sequence[str] = (), removed: Sequence[str] = (), preset: str = "") -> Policy:
    """A file in `paths` replaces the one in force with its name, or else joins those that may permit."""
    layers = [list(policy.granting), list(policy.restricting)]

    def find(name: str) -> list[tuple[list[PolicyFile], PolicyFile]]:
        present = [(layer, file) for layer in layers for file in layer if file in policy.granting + policy.restricting]
        found = [each for each in present if os.path.realpath(each[1].name) == os.path.realpath(name)]
        found = found or [each for each in present if os.path.basename(each[1].name) == os.path.basename(name)]
        if len(found) > 1:
            message = f"Several policy files are called {os.path.basename(name)}."
            raise UsageError("ambiguous", message, "Name the one that goes by its whole path, with --without.")
        return found

    for name in removed:
        if not (found := find(name)):
            raise UsageError("not_found", f"No policy file {name} is in force.", "See `skillvisor policy show`.")
        found[0][0].remove(found[0][1])
    for path in paths:
        layer, replaced = next(iter(find(path)), (layers[0], None))
        if replaced:
            layer.remove(replaced)
        layer.append(PolicyFile(path, read_file(path)))
    for file in (*layers[0], *layers[1]):
        engine.validate(file)
    return Policy(preset or policy.preset, tuple(layers[0]), tuple(layers[1]))
