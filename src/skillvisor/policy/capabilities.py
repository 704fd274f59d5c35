"""What a skill asks to do, written `kind:target`, and the risk tier that follows from it."""

from collections.abc import Iterable

from skillvisor.errors import UsageError

TIERS = ("L0", "L1", "L2", "L3")
# A target that analysis could not work out. It raises the tier and admits nothing.
UNKNOWN = "unknown"
# Every target. Only an approver can write it.
ANY = "*"

# kind: (lowest tier, how a review says it)
KINDS = {
    "tool.use": ("L0", "asks for the agent's tool"),
    "fs.read": ("L1", "reads"),
    "script.run": ("L1", "runs its own script"),
    "process.run": ("L1", "runs the program"),
    "fs.write": ("L2", "writes"),
    "net.connect": ("L2", "connects to"),
    "memory.write": ("L2", "writes to the agent's memory in"),
    "secret.read": ("L3", "uses the credential"),
    "package.install": ("L3", "installs"),
    "code.download": ("L3", "downloads code from"),
    "code.opaque": ("L3", "holds code that could not be analysed:"),
    "privilege.use": ("L3", "needs privileges for"),
    "content.publish": ("L3", "publishes to"),
}


def split(capability: str) -> tuple[str, str]:
    kind, _, target = capability.partition(":")
    if kind not in KINDS or not target:
        raise UsageError(
            "bad_capability",
            f"{capability!r} is not a capability.",
            f"Write KIND:TARGET, such as net.connect:api.example.com. The kinds are {', '.join(KINDS)}.",
        )
    return kind, target


def targets(capabilities: Iterable[str], kind: str) -> list[str]:
    return [target for found, target in map(split, capabilities) if found == kind]


def describe(capability: str) -> str:
    kind, target = split(capability)
    return f"{KINDS[kind][1]} {target}"


def tier_of(capabilities: Iterable[str]) -> str:
    tiers = (
        "L3" if kind == "net.connect" and target in (UNKNOWN, ANY) else KINDS[kind][0]
        for kind, target in map(split, capabilities)
    )
    return max(tiers, default="L0")
