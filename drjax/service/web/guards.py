"""The arguments by which a route asks for a role, and for the service's parts."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request, security

from drjax.service import accounts, arrivals, lists, refusals, viewing, visits
from drjax.service import clinic as clinics
from drjax.service.accounts import Account

_Token = Annotated[
    security.HTTPAuthorizationCredentials | None, Depends(security.HTTPBearer(auto_error=False))
]


async def _clinic(request: Request) -> clinics.Clinic:
    return request.app.state.clinic


Clinic = Annotated[clinics.Clinic, Depends(_clinic)]


def _role(*roles: str) -> Any:
    def check(request: Request, clinic: Clinic, token: _Token) -> Account:
        kind = accounts.TOKEN if token else accounts.SESSION
        secret = token.credentials if token else request.session.get(accounts.SESSION, "")
        with clinic.store.reading() as db:
            account = accounts.known_by(db, kind, secret)
        if not account:
            raise refusals.Unknown("sign in, or send the header `Authorization: Bearer TOKEN`")
        request.state.account = account
        if not account.may(*roles):
            raise refusals.Forbidden(f"this needs the role {roles[0]}, and yours is {account.role}")
        return account

    return Depends(check)


# An administrator may do all that the others may.
Anyone = Annotated[Account, _role(*accounts.ROLES)]
Photographer = Annotated[Account, _role(accounts.PHOTOGRAPHER)]
Reader = Annotated[Account, _role(accounts.READER)]
Administrator = Annotated[Account, _role(accounts.ADMINISTRATOR)]


def _viewer(signed_in: Any) -> Any:
    async def make(
        account: signed_in,
        token: _Token,
        grader: Annotated[bool, Query(description="A second reader asks for its result")] = False,
    ) -> viewing.Viewer:
        return viewing.Viewer(account, is_program=bool(token), wants_grader=grader)

    return Depends(make)


async def _filter(
    search: Annotated[str, Query(max_length=200, description="Parts of an id, name or day")] = "",
    camera: Annotated[str, Query(max_length=arrivals.MAX_TEXT)] = "",
) -> lists.Filter:
    return lists.Filter(search, camera)


Viewer = Annotated[viewing.Viewer, _viewer(Reader)]
AnyViewer = Annotated[viewing.Viewer, _viewer(Anyone)]
Filter = Annotated[lists.Filter, Depends(_filter)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Skip = Annotated[int, Query(ge=0, le=10**9)]
Number = Annotated[int, Path(ge=1, le=visits.LAST_ID)]
Before = Annotated[int, Query(ge=1, le=visits.LAST_ID, description="Only ids below this one")]
