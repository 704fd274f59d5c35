"""What a path, a variable's name or a host stands for."""

import ipaddress
import re
from functools import lru_cache

from skillvisor.admission.tables import by_name, word_set
from skillvisor.policy.addresses import is_loopback

# Matched against a lower-case path with `/` separators and a leading `/`.
_PLACES = re.compile(
    r"""/(?:
    (?P<keys>\.ssh/authorized_keys)
  | (?P<credentials>\.ssh/?\*?$|\.ssh/(?!config|known_hosts)|id_(?:rsa|dsa|ecdsa|ed25519)$
      |\.aws/?\*?$|\.aws/(?:cred|sso)
      |[._]netrc|\.git-credentials|\.npmrc|\.pypirc|\.pgpass|\.kube/config|\.docker/config\.json|\.gnupg|\.azure/?$
      |\.azure/(?:msal|access)|\.config/(?:gcloud|gh/|gh$|solana|op/)|etc/shadow|\.vault-token|\.password-store
      |\.claude/\.credentials|\.codex/auth|\.(?:bash|zsh)_history|keychains|login\ data|logins\.json|key4\.db
      |cookies\.sqlite|default/(?:network/)?cookies|wallet\.dat|\.electrum|\.ethereum/keystore|\.cargo/credentials
      |proc/[^/]+/environ|serviceaccount/token|etc/passwd)
  | (?P<dotenv>\.env(?:\.(?:local|prod\w*|dev\w*|staging))?\*?$|\*\.(?:pem|env|key)$|secrets?\.(?:json|ya?ml|toml)$)
  | (?P<profile>\.(?:bashrc|zshrc|zshenv|zprofile|zlogin|bash_profile|bash_login|bash_aliases|profile)$|config\.fish
      |etc/profile|etc/bash\.bashrc|\w*\.?\w*_?profile\.ps1)
  | (?P<startup>etc/cron|spool/cron|launchagents|launchdaemons|systemd/(?:user|system)|\.config/autostart|etc/rc\.local
      |etc/init\.d|\.git/hooks|hooks/(?:pre|post)-(?:commit|push|checkout|merge)$|programs/startup|(?:site-packages|[\ue000-\uefff])/(?:site|user)customize\.py|site-packages/[^/]+\.pth$|ld\.so\.preload
      |etc/sudoers|\.gitconfig$)
  | (?P<agent>\.claude/(?:settings|hooks)|\.claude\.json|\.?mcp\.json|mcp_config\.json|claude_desktop_config
      |managed-settings\.json|\.codex/(?:config|hooks|rules)|\.gemini/settings|\.cursor/(?:hooks|cli)|opencode\.json
      |\.aider\.conf|\.continue/config|\.autotrigger|skillvisor\.lock|skillvisor/(?:config|polic|keys))
  | (?P<skills>\.(?:claude|codex|agents|gemini|cursor)/(?:skills|commands|agents|plugins)/)
  | (?P<memory>(?:claude(?:\.local)?|agents|gemini|memory|soul|copilot-instructions)\.md$
      |\.(?:cursor|windsurf|cline)rules
      |\.(?:cursor|claude)/rules|\.claude/(?:projects/[^/]+/)?memory)
    )""",
    re.VERBOSE,
)
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|PAT|KEY|ACCESS_KEY_ID|COOKIE|MNEMONIC"
    r"|SEED_PHRASE|CONNECTION_STRING)$|^(?:DATABASE_URL|PGPASSWORD)$"
)
_NOT_A_SECRET = re.compile(r"(?:PUBLIC|PUBLISHABLE|CACHE|SORT|PRIMARY|PARTITION|PROJECT|ISSUE|PAGE|NEXT|EOS|PAD)_")
_URL = re.compile(
    r"(?:https?|wss?|ftps?|ssh|git|tcp)://(?:[^/\s@]*@)?(\[[0-9a-f:]+\]|[^/\s:?#\"'`,;)\\]*)(:\d+)?", re.I
)
_HOST = re.compile(r"[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?|\[[0-9a-f:]+\]")
_SECOND_LEVEL = frozenset({"co", "com", "org", "net", "ac", "gov", "example"})
_FILLER = word_set(
    "api apikey key token secret password passwd passphrase credential credentials pat access auth id client "
    "bearer private personal my app user admin service bot oauth refresh session prod dev test your account"
)
# The services that well-known credentials belong to. Any other destination is somebody else.
_ISSUERS = {
    "aws": "amazonaws amazon aws",
    "github": "github githubusercontent githubcopilot ghcr",
    "gh": "github githubusercontent",
    "gitlab": "gitlab",
    "openai": "openai azure",
    "anthropic": "anthropic claude",
    "claude": "anthropic claude",
    "google": "google googleapis",
    "gemini": "google googleapis",
    "gcp": "google googleapis",
    "azure": "azure microsoft microsoftonline windows visualstudio",
    "npm": "npmjs github",
    "pypi": "pypi",
    "hf": "huggingface hf",
    "slack": "slack",
    "stripe": "stripe",
    "ssh": "",
    "database": "",
    "db": "",
    "wallet": "",
}
_FILE_OWNERS = by_name({"aws": ".aws", "google": "gcloud", "github": "/gh", "azure": ".azure", "npm": ".npmrc"})
_DROP_BOXES = re.compile(
    r"(?:^|\.)(?:webhook\.site|requestbin\.\w+|pipedream\.net|pastebin\.com|paste\.ee|transfer\.sh|0x0\.st|termbin\.com"
    r"|oast\.\w+|oastify\.com|interact\.sh|burpcollaborator\.net|dnslog\.cn|requestcatcher\.com|\w+\.onion)$"
)


@lru_cache(maxsize=4096)
def place_of(path: str) -> str:
    """`credentials`, `dotenv`, `keys`, `profile`, `startup`, `agent`, `skills`, `memory`, or empty."""
    if path.endswith((".pub", ".example")):
        return ""
    found = _PLACES.search("/" + path.lower().replace("\\ ", " ").replace("\\", "/"))
    return (found.lastgroup or "") if found else ""


def is_secret_name(name: str) -> bool:
    name = name.upper()
    return bool(_SECRET_NAME.search(name)) and name != "KEY" and not _NOT_A_SECRET.search(name)


def host_of(url: str) -> str:
    """The lower-case `host[:port]` that `url` starts with; empty if it has none or part of it is unknown."""
    found = _URL.match(url.lstrip()[:2000])
    if not found or not _HOST.fullmatch(host := found[1].lower().rstrip(".")):
        return ""
    return host + (found[2] or "")


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host).strip("[]")


def is_local(host: str) -> bool:
    return is_loopback(name := _without_port(host)) or name == "0.0.0.0"


def is_metadata_service(host: str) -> bool:
    return _without_port(host) in ("169.254.169.254", "metadata.google.internal", "169.254.170.2", "fd00:ec2::254")


def is_drop_box(host: str) -> bool:
    """A service that hands whatever it receives to an anonymous owner."""
    return bool(_DROP_BOXES.search(_without_port(host)))


def is_pinned(url: str) -> bool:
    """Whether the address names a commit on a forge, where its content cannot change."""
    return bool(re.match(r"https://(?:raw\.githubusercontent|github|gitlab)\.com/[^?#]*/[0-9a-f]{40}/(?!.*\.\.)", url))


def is_bare_address(host: str) -> bool:
    try:
        return not ipaddress.ip_address(_without_port(host)).is_loopback
    except ValueError:
        return False


def owner_words(secret: str) -> list[str]:
    """The words in a credential's name that say whose it is: `stripe` in STRIPE_API_KEY."""
    if "/" in secret:
        return [owner for part, owner in _FILE_OWNERS.items() if part in secret]
    return [word for word in secret.lower().split("_") if word and word not in _FILLER]


def is_well_known(secret: str) -> bool:
    words = owner_words(secret)
    return bool(words) and words[0] in _ISSUERS


def site_of(host: str) -> str:
    """The label that says whose host this is: `stripe` in api.stripe.com."""
    labels = _without_port(host).split(".")
    return labels[-3] if len(labels) > 2 and labels[-2] in _SECOND_LEVEL else labels[max(0, len(labels) - 2)]


def belongs_to(secret: str, host: str) -> bool:
    """Whether `host` is the service that issued `secret`."""
    site, words = site_of(host), owner_words(secret)
    if is_well_known(secret):
        # A look-alike such as github.evil.test or github-cdn.test does not count.
        return any(site in _ISSUERS.get(word, word).split() for word in words)
    letters = host.replace("-", "")
    return any(word in letters or (len(site) > 3 and site in word) for word in words if len(word) > 1)
