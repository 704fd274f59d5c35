"""Exporting the log to an OpenTelemetry collector, as OTLP/HTTP logs in JSON."""

import os
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import unquote

import httpx2

from skillvisor.audit import reading
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.fleet import ledger
from skillvisor.registry.mirror.remote import parse_location
from skillvisor.skill.digest import hash_bytes
from skillvisor.state.home import Home

_BATCH = 500
_INFO, _WARN = 9, 13
_TROUBLE = (".failed", ".denied", ".revoked", ".quarantined", ".distrusted")


def export(home: Home, endpoint: str) -> int:
    """Send what this collector has not confirmed yet. After a failure a batch may arrive twice, with the same ids."""
    if not endpoint.strip().startswith(("http://", "https://")):
        raise UsageError("bad_url", "That is not a collector's address.", "Write it like http://localhost:4318.")
    url = parse_location(endpoint, home.path).removesuffix("/v1/logs") + "/v1/logs"
    mark, source, sent = f"otlp:{hash_bytes(url.encode())}", reading.source_of(home), 0
    pending = reading.records(home, reading.Filter(), ledger.recall(home, mark, 0))
    with httpx2.Client(timeout=30, headers=_headers(), trust_env=url.startswith("https:")) as client:
        while records := list(islice(pending, _BATCH)):
            try:
                client.post(url, json=encode([reading.cloud_event(one, source) for one in records])).raise_for_status()
            except httpx2.HTTPError as error:
                fix = "Check the collector. The next export goes on from where this one stopped."
                raise SkillvisorError("unreachable", f"Cannot export to {url}: {error}", fix) from None
            ledger.remember(home, mark, records[-1].seq)
            sent += len(records)
    return sent


def encode(events: Sequence[dict[str, Any]]) -> dict[str, Any]:
    resource = {"attributes": _pairs({"service.name": "skillvisor", "service.instance.id": events[0]["source"]})}
    scope = {"scope": {"name": "skillvisor"}, "logRecords": [_record(event) for event in events]}
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [scope]}]}


def _record(event: dict[str, Any]) -> dict[str, Any]:
    attributes = {
        f"cloudevents.event_{name}": event[name] for name in ("id", "source", "type", "subject") if name in event
    }
    return {
        "timeUnixNano": str(round(datetime.fromisoformat(event["time"]).timestamp() * 1000) * 10**6),
        "severityNumber": _WARN if event["type"].endswith(_TROUBLE) else _INFO,
        "eventName": event["type"],
        "body": _value(event["data"]),
        "attributes": _pairs(attributes | {"skillvisor.sequence": int(event["sequence"])}),
    }


def _pairs(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": name, "value": _value(value)} for name, value in values.items()]


def _value(value: Any) -> dict[str, Any]:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_value(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": _pairs(value)}}
    return {} if value is None else {"stringValue": value}


def _headers() -> dict[str, str]:
    pairs = (pair.partition("=") for pair in os.environ.get("OTEL_EXPORTER_OTLP_HEADERS", "").split(","))
    return {name.strip(): unquote(value.strip()) for name, _, value in pairs if name.strip()}
