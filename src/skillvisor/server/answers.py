"""Results and errors as HTTP responses."""

from typing import Any

import msgspec
from starlette.responses import Response

from skillvisor.errors import Refusal, SkillvisorError, UsageError
from skillvisor.records import to_plain
from skillvisor.server.access import Unauthenticated
from skillvisor.server.rates import TooFrequent

_STATUS_OF_CODE = {
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "too_large": 413,
    "wrong_host": 421,
    "too_frequent": 429,
    "internal_error": 500,
    "bad_config": 503,
    "log_unwritable": 503,
    "storage_failed": 503,
}
_STATUS_OF_FAMILY = ((Unauthenticated, 401), (Refusal, 403), (UsageError, 400), (SkillvisorError, 422))


def status_of(error: SkillvisorError) -> int:
    families = (status for family, status in _STATUS_OF_FAMILY if isinstance(error, family))
    return _STATUS_OF_CODE.get(error.code) or next(families)


def as_json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(to_plain(value)), status, media_type="application/json")


def answer(result: Any) -> Response:
    """A result that reports an `error` keeps its fields beside it, under that error's status."""
    if isinstance(result, Response):
        return result
    error = getattr(result, "error", None)
    return as_json(to_plain(result) | {"error": error}, status_of(error)) if error else as_json(result)


def failure(error: SkillvisorError) -> Response:
    return with_advice(as_json({"error": error}, status_of(error)), error)


def with_advice(response: Response, error: SkillvisorError) -> Response:
    if isinstance(error, Unauthenticated):
        response.headers["WWW-Authenticate"] = "Bearer"
    elif isinstance(error, TooFrequent):
        response.headers["Retry-After"] = str(error.retry_after)
    return response
