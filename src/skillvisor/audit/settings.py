"""The `[log]` section of the configuration."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple


class LogSettings(NamedTuple):
    # How long the content of each type of event is kept; `*` for the other types. Unset is for ever.
    retention: Mapping[str, Any] = MappingProxyType({})
    # Whether prompts and tool arguments are kept, redacted and apart from the log, and for how long.
    traces: bool = False
    keep_traces: str = "7d"
    # The OTLP/HTTP collector to which a server exports its log.
    otlp: str = ""
