"""What holds for every request: its size, its origin, and what a browser may do with the reply."""

import asyncio
import secrets
import urllib.parse

from starlette import datastructures, requests, responses, types

from drjax.service import arrivals, log, refusals

UPLOAD = "/api/photographs"
MAX_BODY_BYTES = 64_000  # Of any other request
MAX_UPLOAD_BYTES = arrivals.MAX_BYTES + MAX_BODY_BYTES
SILENT_SECONDS = 60  # Within a request, after which its sender is taken for dead
_POLICY = (
    "default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",  # No patient's picture stays on a shared computer.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Shield:
    def __init__(self, app: types.ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        nonce, has_started, is_whole = secrets.token_hex(16), False, False
        scope.setdefault("state", {})["nonce"] = nonce

        async def send_guarded(message: types.Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started, headers = True, datastructures.MutableHeaders(scope=message)
                headers.update(_HEADERS | {"Content-Security-Policy": _POLICY.format(nonce)})
            await send(message)

        async def receive_in_time() -> types.Message:
            nonlocal is_whole
            try:
                message = await asyncio.wait_for(receive(), None if is_whole else SILENT_SECONDS)
            except TimeoutError:
                return {"type": "http.disconnect"}
            is_whole = is_whole or not message.get("more_body")
            return message

        try:
            _check(scope)
            return await self._app(scope, receive_in_time, send_guarded)
        except requests.ClientDisconnect:
            status, message = 408, "the request broke off, so nothing was stored"
        except refusals.Refusal as refusal:
            status, message = refusal.status, str(refusal)
        except Exception as error:  # The server would log its words, which may name a patient.
            log.failure("A request", error)
            status, message = 500, "the service failed; its console says where"
        if not has_started:
            await responses.JSONResponse({"detail": message}, status)(scope, receive, send_guarded)


def _check(scope: types.Scope) -> None:
    headers = datastructures.Headers(scope=scope)
    if scope["method"] not in ("GET", "HEAD") and _is_from_another_site(headers):
        raise refusals.Forbidden("this request came from another site's page")
    size = int(headers.get("content-length", 0))
    if scope["path"] == UPLOAD and size > MAX_UPLOAD_BYTES:
        raise refusals.TooLarge(arrivals.TOO_LARGE)
    if scope["path"] != UPLOAD and size > MAX_BODY_BYTES:
        raise refusals.TooLarge(f"this request may have {MAX_BODY_BYTES:,} bytes at most")


def _is_from_another_site(headers: datastructures.Headers) -> bool:
    """A browser sets one of these two, and no page can forge them. Other programs set neither."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] != "same-origin"
    origin = headers.get("origin")
    return origin is not None and urllib.parse.urlsplit(origin).netloc != headers.get("host")
