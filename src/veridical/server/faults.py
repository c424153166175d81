"""Errors in OpenAI's shape."""

import logging
from typing import Any

from fastapi.responses import JSONResponse
from jinja2 import TemplateError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from veridical.errors import ImageError, PromptTooLongError, VeridicalError, first_line

_LONGEST_MESSAGE = 600  # a message may quote the request
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Fault(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        message = str(self)[:_LONGEST_MESSAGE]
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))


def as_fault(error: Exception) -> Fault:
    """An error that is not the client's goes to the log, since its text may name the server's files."""
    match error:
        case Fault():
            return error
        case ImageError():
            return Fault(400, "invalid_image", str(error))
        case PromptTooLongError():
            return Fault(400, "context_length_exceeded", str(error), "messages")
        case VeridicalError():
            return Fault(400, "invalid_value", str(error))
        case TemplateError():
            return Fault(400, "invalid_value", f"The model refuses these turns: {first_line(error)}", "messages")
        case ClientDisconnect():
            return Fault(499, "client_left", "The client has left.")  # nginx's status; only the metrics see it
        case HTTPException():
            advice = "POST to /v1/chat/completions or /v1/check, or GET /v1/models, /health or /metrics"
            return Fault(error.status_code, "unknown_route", f"{error.detail}; {advice}.")
    logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)
    return Fault(500, "internal_error", f"The request failed with {type(error).__name__}; see the server's log.")
