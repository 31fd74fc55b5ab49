"""The only pages that need no account: signing in, and choosing a password by invitation."""

import collections
import contextlib
import re
import threading
import time
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response, responses

from drjax.service import accounts, refusals
from drjax.service.web import guards, rendering

router = APIRouter(include_in_schema=False)
_Field = Annotated[str, Form()]
_Next = Annotated[str, Query(alias="next")]
_OWN_PAGE = re.compile(r"(/[a-z0-9-]+)+")
WINDOW_SECONDS = 300
MAX_FOR_A_NAME, MAX_FOR_AN_ADDRESS = 5, 50  # Failures within the window


class Throttle:
    def __init__(self) -> None:
        self._tries: collections.deque[tuple[float, str, str]] = collections.deque()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def attempt(self, name: str, address: str) -> Iterator[None]:
        """It counts as a failure until it has succeeded, so guesses sent at once count too."""
        now, name = time.monotonic(), name.strip().casefold()
        with self._lock:
            while self._tries and self._tries[0][0] < now - WINDOW_SECONDS:
                self._tries.popleft()
            if sum(tried == name for _, tried, _ in self._tries) >= MAX_FOR_A_NAME or (
                address
                and sum(tried == address for _, _, tried in self._tries) >= MAX_FOR_AN_ADDRESS
            ):
                minutes = WINDOW_SECONDS // 60
                raise refusals.TooOften(f"too many wrong passwords; try again in {minutes} minutes")
            self._tries.append((now, name, address))
        yield
        with self._lock:
            self._tries = collections.deque(
                attempt for attempt in self._tries if attempt[1:] != (name, address)
            )

    def forget(self, name: str) -> None:
        with self._lock:
            others = (attempt for attempt in self._tries if attempt[1] != name.strip().casefold())
            self._tries = collections.deque(others)


@router.get("/sign-in")
def form(request: Request) -> Response:
    return rendering.page(request, "sign_in.html", message="", typed="")


@router.post("/sign-in")
def sign_in(
    request: Request, clinic: guards.Clinic, name: _Field, password: _Field, wanted: _Next = "/"
) -> Response:
    try:
        with request.app.state.throttle.attempt(name, _address(request)):
            session = accounts.sign_in(clinic.store, name, password)
    except refusals.Refusal as error:
        return rendering.page(request, "sign_in.html", error.status, message=str(error), typed=name)
    return _begin(request, session, wanted if _OWN_PAGE.fullmatch(wanted) else "/")


@router.post("/sign-out")
def sign_out(request: Request, _: guards.Anyone, clinic: guards.Clinic) -> Response:
    with clinic.store.writing() as db:
        accounts.forget(db, request.session.pop(accounts.SESSION, ""))
    return responses.RedirectResponse("/sign-in", 303)


@router.get("/welcome/{invitation}")
def welcome(request: Request, clinic: guards.Clinic, invitation: str) -> Response:
    return _welcome(request, clinic, invitation)


@router.post("/welcome/{invitation}")
def accept(
    request: Request, clinic: guards.Clinic, invitation: str, password: _Field, name: _Field = ""
) -> Response:
    try:
        session = accounts.accept(clinic.store, invitation, name, password)
    except refusals.Refusal as refusal:
        return _welcome(request, clinic, invitation, refusal)
    with clinic.store.reading() as db:
        if account := accounts.known_by(db, accounts.SESSION, session):
            request.app.state.throttle.forget(account.name)
    return _begin(request, session, "/")


def _address(request: Request) -> str:
    """A proxy puts the sender's address last. Its own is everyone's, and so counts for nobody."""
    if request.app.state.is_behind_proxy:
        return ",".join(request.headers.getlist("x-forwarded-for")).rpartition(",")[2].strip()
    return request.client.host if request.client else ""


def _welcome(
    request: Request, clinic: guards.Clinic, secret: str, refusal: refusals.Refusal | None = None
) -> Response:
    with clinic.store.reading() as db:
        invited = accounts.invited(db, secret)
    status, message = (refusal.status, str(refusal)) if refusal else (200, "")
    return rendering.page(request, "welcome.html", status, invited=invited, message=message)


def _begin(request: Request, session: str, path: str) -> Response:
    request.session[accounts.SESSION] = session
    return responses.RedirectResponse(path, 303)
