"""Removes each check in `trust` and `policy` in turn, and fails unless a test notices.

    python scripts/mutate.py

A check is the condition of an `if`, each side of an `and` or `or`, or an exception that a handler raises.
General mutation tools also reword every message, and what survives of that would drown these.
"""

import ast
import copy
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("trust", "policy")


def mutants(source: str) -> Iterator[tuple[str, str]]:
    """Each mutant's description and source."""
    tree = ast.parse(source)
    for number, node in enumerate(ast.walk(tree)):
        for variant in range(len(node.values) if isinstance(node, ast.BoolOp) else 1):
            if not isinstance(node, ast.If | ast.BoolOp | ast.ExceptHandler):
                continue
            changed = copy.deepcopy(tree)
            if what := remove_check(list(ast.walk(changed))[number], variant):
                yield f"{node.lineno}: {what}", ast.unparse(changed)


def remove_check(node: ast.AST, variant: int) -> str:
    if isinstance(node, ast.If):
        what = f"if {ast.unparse(node.test)}"
        # The condition still runs, since it may bind a name.
        node.test = ast.BoolOp(ast.And(), [node.test, ast.Constant(False)])
        return what
    if isinstance(node, ast.BoolOp):
        what = f"without {ast.unparse(node.values[variant])}"
        node.values[variant] = ast.Constant(isinstance(node.op, ast.And))
        return what
    if isinstance(node, ast.ExceptHandler) and node.type:
        what = f"except {ast.unparse(node.type)}"
        node.body = [ast.Pass()]
        return what
    return ""


def tests_pass(source_folder: Path) -> bool:
    command = [sys.executable, "-B", "-m", "pytest", "-xq", *(f"tests/{package}" for package in PACKAGES)]
    environment = os.environ | {"PYTHONPATH": str(source_folder)}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, check=False).returncode == 0


def main() -> int:
    tried = survived = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(ROOT / "src", Path(scratch, "src"))
        if not tests_pass(folder):
            sys.exit("The tests fail before anything is changed.")
        for path in sorted(path for package in PACKAGES for path in (folder / "skillvisor" / package).glob("*.py")):
            original = path.read_text()
            for what, source in mutants(original):
                path.write_text(source)
                tried += 1
                if tests_pass(folder):
                    survived += 1
                    print(f"survived: {path.parent.name}/{path.name}:{what}", flush=True)
            path.write_text(original)
    print(f"{tried - survived} of {tried} mutants failed a test")
    return int(survived > 0)


if __name__ == "__main__":
    sys.exit(main())
