"""The arguments by which a route asks for a role, and for the service's parts."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request, security

from drjax.service import accounts, refusals, visits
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

Number = Annotated[int, Path(ge=1, le=visits.LAST_ID)]
Before = Annotated[int, Query(ge=1, le=visits.LAST_ID, description="Only ids below this one")]
