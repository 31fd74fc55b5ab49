"""People and programs, their roles, and the secrets by which they are known."""

import functools
import hashlib
import secrets
import threading
import time
from typing import NamedTuple

import argon2

from drjax.identity import words
from drjax.service import log, refusals
from drjax.service.store import Db, Store

ROLES = PHOTOGRAPHER, READER, ADMINISTRATOR = "photographer", "reader", "administrator"
TOKEN, SESSION, INVITATION = "token", "session", "invitation"
SECONDS = {SESSION: 12 * 3600, INVITATION: 3 * 24 * 3600}  # A token lasts until it is revoked.
MIN_PASSWORD, MAX_NAME = 12, 64
_CHOSE_A_PASSWORD = "chose a password"
_HASHER = argon2.PasswordHasher()
_HASHING = threading.Semaphore(2)  # Each hash takes 64 MB.


class Account(NamedTuple):
    id: int
    name: str
    role: str

    def may(self, *roles: str) -> bool:
        return self.role in (*roles, ADMINISTRATOR)


def known_by(db: Db, kind: str, secret: str) -> Account | None:
    query = """SELECT accounts.id, name, role FROM secrets JOIN accounts ON account = accounts.id
        WHERE digest = ? AND kind = ? AND (expires IS NULL OR expires > ?)"""
    row = db.execute(query, [_digest(secret), kind, time.time()]).fetchone()
    return Account(*row) if row else None


def listed(db: Db) -> list[dict[str, object]]:
    query = """SELECT id, name, role, created, CASE
            WHEN password IS NOT NULL THEN 'password'
            ELSE coalesce((SELECT kind FROM secrets WHERE account = accounts.id), 'revoked')
        END AS access FROM accounts ORDER BY name"""
    return [dict(row) for row in db.execute(query)]


def make_token(db: Db, actor: str, role: str, name: str = "") -> str:
    """The name of a revoked token can be used again, but never that of a person."""
    name = name or f"token {secrets.token_hex(3)}"
    known = _named(db, name)
    query = """SELECT 1 FROM secrets WHERE account = ?
        UNION ALL SELECT 1 FROM events WHERE actor = ? AND action = ?"""
    if known and not db.execute(query, [known.id, known.name, _CHOSE_A_PASSWORD]).fetchone():
        account: int | None = known.id
        db.execute("UPDATE accounts SET role = ? WHERE id = ?", [role, account])
    else:
        account = _add(db, name, role)
    log.record(db, actor, f"gave {name} a token, as {role}")
    return _issue(db, TOKEN, account)


def invite(db: Db, actor: str, name: str, role: str, must_be_new: bool = False) -> str:
    """Returns the secret with which a person chooses a password.

    Only with exactly her name and role is this taken for a reset of someone's password.
    """
    known = _named(db, name)
    if known and (known.name, known.role) == (name, role) and not must_be_new:
        return reset(db, actor, known.id)
    account = _add(db, name, role)
    log.record(db, actor, f"invited {name}, as {role}")
    return _issue(db, INVITATION, account)


def reset(db: Db, actor: str, number: int) -> str:
    """Ends her password at once, and returns a new invitation. Her role stays."""
    revoke(db, actor, number)
    log.record(db, actor, f"invited {get(db, number).name} again")
    return _issue(db, INVITATION, number)


def set_role(db: Db, actor: str, number: int, role: str) -> None:
    account = _of_another(db, actor, number)
    db.execute("UPDATE accounts SET role = ? WHERE id = ?", [role, number])
    log.record(db, actor, f"gave {account.name} the role {role}")


def get(db: Db, number: int) -> Account:
    row = db.execute("SELECT id, name, role FROM accounts WHERE id = ?", [number]).fetchone()
    if not row:
        raise refusals.NotFound("there is no such account")
    return Account(*row)


def invite_first(db: Db) -> str | None:
    """Unless an administrator can sign in. Only the latest such invitation holds."""
    db.execute("DELETE FROM secrets WHERE account IS NULL")
    query = "SELECT 1 FROM accounts WHERE role = ? AND password IS NOT NULL"
    if db.execute(query, [ADMINISTRATOR]).fetchone():
        return None
    return _issue(db, INVITATION, None)


def invited(db: Db, secret: str) -> Account | None:
    """Returns whose invitation it is; None if it is the first administrator's."""
    query = "SELECT 1 FROM secrets WHERE digest = ? AND kind = ? AND expires > ?"
    if not db.execute(query, [_digest(secret), INVITATION, time.time()]).fetchone():
        raise refusals.Forbidden("this link has been used, or is too old; ask for a new one")
    return known_by(db, INVITATION, secret)


def accept(store: Store, invitation: str, name: str, password: str) -> str:
    """Gives a session. Only the first administrator chooses a name."""
    with store.reading() as db:
        invited(db, invitation)
    if len(password) < MIN_PASSWORD:
        raise refusals.Refusal(f"choose a password of {MIN_PASSWORD} characters or more")
    with _HASHING:
        hashed = _HASHER.hash(password)
    with store.writing() as db:
        known = invited(db, invitation)
        account = known.id if known else _add(db, name, ADMINISTRATOR)
        forget(db, invitation)
        db.execute("UPDATE accounts SET password = ? WHERE id = ?", [hashed, account])
        log.record(db, known.name if known else name.strip(), _CHOSE_A_PASSWORD)
        return _issue(db, SESSION, account)


def sign_in(store: Store, name: str, password: str) -> str:
    """Gives a session. A name that is not known takes as long as one that is."""
    query = "SELECT * FROM accounts WHERE name = ? AND password IS NOT NULL"
    with store.reading() as db:
        row = db.execute(query, [name.strip()]).fetchone()
    is_right = _matches(row["password"] if row else _decoy(), password)
    with store.writing() as db:
        # It may have been revoked while the password was checked.
        if is_right and row == db.execute(query, [name.strip()]).fetchone():
            db.execute("DELETE FROM secrets WHERE expires < ?", [time.time()])
            log.record(db, row["name"], "signed in")
            return _issue(db, SESSION, row["id"])
        if row:
            log.record(db, row["name"], "gave a wrong password")
    raise refusals.Unknown("the name or the password is wrong")


def revoke(db: Db, actor: str, account: int) -> None:
    """The name stays, as readings bear it."""
    name = _of_another(db, actor, account).name
    db.execute("DELETE FROM secrets WHERE account = ?", [account])
    db.execute("UPDATE accounts SET password = NULL WHERE id = ?", [account])
    log.record(db, actor, f"revoked the access of {name}")


def forget(db: Db, secret: str) -> None:
    db.execute("DELETE FROM secrets WHERE digest = ?", [_digest(secret)])


def cookie_key(db: Db) -> str:
    db.execute("INSERT OR IGNORE INTO facts VALUES ('cookie key', ?)", [secrets.token_hex(32)])
    return db.execute("SELECT value FROM facts WHERE name = 'cookie key'").fetchone()[0]


def _add(db: Db, name: str, role: str) -> int | None:
    name = name.strip()
    if not (0 < len(name) <= MAX_NAME and name.isprintable()) or "\\" in name:
        raise refusals.Refusal(f"give a name of 1 to {MAX_NAME} characters, without a backslash")
    if known := _named(db, name):
        raise refusals.Conflict(
            f"there is an account named {known.name}, with the role {known.role}; choose another "
            "name for a new person, or reset that account's password"
        )
    query = "INSERT INTO accounts (name, role, created) VALUES (?, ?, ?)"
    return db.execute(query, [name, role, time.time()]).lastrowid


def _named(db: Db, name: str) -> Account | None:
    everyone = (Account(*row) for row in db.execute("SELECT id, name, role FROM accounts"))
    return next((one for one in everyone if words.folded(one.name) == words.folded(name)), None)


def _of_another(db: Db, actor: str, number: int) -> Account:
    if (account := get(db, number)).name == actor:
        raise refusals.Conflict("that is your own account; ask another administrator")
    return account


def _issue(db: Db, kind: str, account: int | None) -> str:
    secret = secrets.token_hex(32)
    expires = time.time() + SECONDS[kind] if kind in SECONDS else None
    db.execute("INSERT INTO secrets VALUES (?, ?, ?, ?)", [_digest(secret), kind, account, expires])
    return secret


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _matches(hashed: str, password: str) -> bool:
    try:
        with _HASHING:
            return _HASHER.verify(hashed, password)
    except argon2.exceptions.VerificationError:
        return False


@functools.cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_hex(32))
