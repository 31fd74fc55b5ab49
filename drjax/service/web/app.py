"""Puts the routes together, and turns each refusal into JSON or a page."""

import hashlib
import urllib.parse

from fastapi import FastAPI, Request, Response, exceptions, responses
from starlette import exceptions as starlette_exceptions
from starlette.middleware import sessions

import drjax
from drjax import records
from drjax.service import accounts, refusals, review
from drjax.service.clinic import Clinic
from drjax.service.grading import Grader
from drjax.service.web import (
    api_administration,
    api_corrections,
    api_follow_ups,
    api_photographs,
    api_visits,
    guards,
    pages,
    reading_pages,
    rendering,
    shield,
    sign_in,
)

_HEADERS = {
    refusals.Unknown.status: {"WWW-Authenticate": "Bearer"},
    refusals.TooOften.status: {"Retry-After": "5"},
}


def make(
    clinic: Clinic, grader: Grader, has_tls: bool = False, is_behind_proxy: bool = False
) -> FastAPI:
    app = FastAPI(
        title="drjax",
        version=drjax.__version__,
        description=records.DISCLAIMER,
        openapi_url=None,  # It is served below, behind the guard.
        max_body_size=shield.MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.clinic, app.state.grader = clinic, grader
    app.state.locks, app.state.throttle = review.Locks(), sign_in.Throttle()
    app.state.uploads, app.state.is_behind_proxy = api_photographs.Uploads(), is_behind_proxy
    calls = api_photographs, api_corrections, api_visits, api_follow_ups, api_administration
    for module in *calls, sign_in, pages, reading_pages:
        app.include_router(module.router)

    @app.get("/health", tags=["service"])
    async def health() -> dict[str, str]:
        """It answers once the service can grade, and needs no token."""
        return {"status": "ok"}

    @app.get("/openapi.json", include_in_schema=False)
    def openapi(_: guards.Anyone) -> dict:
        return app.openapi()

    for kind in refusals.Refusal, exceptions.RequestValidationError:
        app.add_exception_handler(kind, _refused)
    app.add_exception_handler(starlette_exceptions.HTTPException, _refused)
    with clinic.store.writing() as db:
        key = accounts.cookie_key(db)
    app.add_middleware(
        sessions.SessionMiddleware,
        key,
        # Cookies know no ports, so two services on one machine would overwrite each other's.
        session_cookie=f"drjax-{hashlib.sha256(key.encode()).hexdigest()[:8]}",
        max_age=accounts.SECONDS[accounts.SESSION],
        https_only=has_tls or is_behind_proxy,
    )
    app.add_middleware(shield.Shield)
    return app


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, exceptions.RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:] or first["loc"]))
        status, message = 422, f"`{where}`: {first['msg']}"
    elif isinstance(error, starlette_exceptions.HTTPException):
        status, message = error.status_code, error.detail
    else:
        assert isinstance(error, refusals.Refusal)
        status, message = error.status, str(error)
    if "text/html" not in request.headers.get("accept", "") or "authorization" in request.headers:
        return responses.JSONResponse({"detail": message}, status, _HEADERS.get(status))
    if status == refusals.Unknown.status:
        query = urllib.parse.urlencode({"next": request.url.path})
        return responses.RedirectResponse(f"/sign-in?{query}", 303)
    return rendering.page(request, "refused.html", status=status, message=message)
