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
    api_photographs,
    api_visits,
    guards,
    pages,
    rendering,
    shield,
    sign_in,
)


def make(clinic: Clinic, grader: Grader, is_secure: bool = False) -> FastAPI:
    """`is_secure` says that browsers reach it by TLS."""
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
    for module in api_photographs, api_visits, api_administration, sign_in, pages:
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
        https_only=is_secure,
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
    if "text/html" not in request.headers.get("accept", "") or request.url.path.startswith("/api/"):
        headers = {"WWW-Authenticate": "Bearer"} if status == refusals.Unknown.status else {}
        return responses.JSONResponse({"detail": message}, status, headers)
    if status == refusals.Unknown.status:
        query = urllib.parse.urlencode({"next": request.url.path})
        return responses.RedirectResponse(f"/sign-in?{query}", 303)
    return rendering.page(request, "refused.html", status=status, message=message)
