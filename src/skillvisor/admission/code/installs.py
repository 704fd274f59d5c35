"""Commands that install or fetch and run packages."""

import re
from collections.abc import Sequence

from skillvisor.admission.code.arguments import split
from skillvisor.admission.code.effects import Effects
from skillvisor.admission.code.places import host_of, is_local
from skillvisor.admission.code.values import Value
from skillvisor.admission.packages import parse_package
from skillvisor.admission.tables import by_name

_INSTALL = by_name(
    {
        "PyPI": "pip:install pip3:install pipx:install uv:add uv:install poetry:add pdm:add",
        "npm": "npm:install npm:i npm:add npm:ci "
        "pnpm:add pnpm:install pnpm:i yarn:add yarn:install bun:add bun:install",
        "crates.io": "cargo:install cargo:add",
        "Go": "go:install go:get",
        "RubyGems": "gem:install",
        "apt": "apt:install apt-get:install",
        "rpm": "dnf:install yum:install",
        "apk": "apk:add",
        "brew": "brew:install",
        "conda": "conda:install mamba:install micromamba:install",
    }
)
# These fetch their first operand and run it.
_RUN = by_name({"PyPI": "uvx: pipx:run", "npm": "npx: bunx: pnpm:dlx yarn:dlx npm:exec"})
PROGRAMS = frozenset(key.partition(":")[0] for key in _INSTALL | _RUN)
_SOURCES = "-i --index-url --extra-index-url --index --default-index --registry -f --find-links"
_WITH_VALUE = (
    f"{_SOURCES} -r --requirement -c --constraint -e --editable -t --target --prefix --python -p --package --from "
    "--with --group --extra -n --name --channel --version --features --filter -w --workspace --trusted-host --spec "
    "--only-binary --no-binary --platform --python-version --upgrade-strategy --cache-dir --project --directory --tag"
)


def install(effects: Effects, program: str, words: Sequence[Value]) -> None:
    if program == "uv" and words and words[0].text in ("pip", "tool"):
        program, words = ("pipx" if words[0].text == "tool" else "pip"), words[1:]
    ecosystem = _RUN.get(f"{program}:")
    if not ecosystem:
        words = split(words, _WITH_VALUE, stop_at_operand=True).operands
        key = f"{program}:{words[0].text if words else ''}"
        words = words[1:]
        if key in _INSTALL:
            return _record(effects, _INSTALL[key], words, runs=False)
        ecosystem = _RUN.get(key)
    return _record(effects, ecosystem, words, runs=True) if ecosystem else None


def _record(effects: Effects, ecosystem: str, words: Sequence[Value], runs: bool) -> None:
    arguments = split(words, _WITH_VALUE, stop_at_operand=runs)
    packages = arguments.operands
    if runs:
        packages = arguments.values("--from --spec --package" + " -p" * (ecosystem == "npm")) or packages[:1]
    for source in arguments.values(_SOURCES):
        if (host := host_of(source.text)) and not is_local(host):
            effects.need("code.download", host)
            effects.flag("dependency.source", host, "high" if source.text.startswith("http:") else None)
    if not packages and not any(effects.own_file(file.text) for file in arguments.values("-r --requirement")):
        effects.need("package.install", "")
    for package in packages + arguments.values("--with"):
        require(effects, ecosystem, package)


def require(effects: Effects, ecosystem: str, package: Value) -> None:
    unit = effects.site.unit
    if address := re.search(r"\w+://.*", package.text):
        effects.need("code.download", host := host_of(address[0]))
        effects.flag("dependency.source", host or address[0], "high" if address[0].startswith("http:") else None)
    elif parsed := parse_package(ecosystem, package.text):
        effects.count += 1
        if not unit.is_mention:
            effects.collector.depend(ecosystem, *parsed, unit.file, effects.site.line)
    elif not effects.start(package):
        effects.need("package.install", "")
