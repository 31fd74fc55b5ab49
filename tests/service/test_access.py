"""Who may do what, and how people sign in."""

import re
import time

import argon2
import pytest
from fastapi import routing

from drjax.service import accounts, photographs
from drjax.service.web import sign_in

PASSWORD = "a long enough password"
PAGE = {"Accept": "text/html"}
OPEN = {
    *("GET /health", "GET /sign-in", "POST /sign-in"),
    *("GET /welcome/{invitation}", "POST /welcome/{invitation}"),
}
ANYONES = {
    *("GET /", "GET /openapi.json", "POST /sign-out"),
    *("GET /api/photographs/{number}/thumbnail", "DELETE /api/photographs/{number}"),
    *("PATCH /api/photographs/{number}", "PATCH /api/visits/{number}"),
    *("PUT /api/photographs/{number}/flag", "DELETE /api/photographs/{number}/flag"),
    "POST /api/photographs/{number}/restore",
}
ALLOWED = {  # All other routes are an administrator's.
    "photographer": {"POST /api/photographs", "GET /chair", "GET /chair/encounters"},
    "reader": {
        *(
            f"GET /api/photographs/{{number}}{ending}"
            for ending in ("", "/picture", "/marks", "/specks")
        ),
        *(f"GET /api/visits/{{number}}{ending}" for ending in ("", "/fhir", "/dicom")),
        *(f"POST /api/visits/{{number}}/{ending}" for ending in ("readings", "second-reading")),
        *(
            f"GET /{page}"
            for page in ("api/visits", "api/queue", "api/audit", "queue", "next", "audit")
        ),
        *(f"GET /visits{ending}" for ending in ("", "/{number}", "/{number}/report")),
        *("GET /api/audit/totals", "DELETE /api/visits/{number}/second-reading"),
        *("GET /follow-ups/{kind}", "GET /api/follow-ups/{kind}", "GET /api/follow-ups/{kind}/csv"),
        *(
            f"{method} /api/visits/{{number}}/{ending}"
            for method in ("PUT", "DELETE")
            for ending in ("lock", "follow-ups/{kind}")
        ),
    },
}


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    """The tests that start a server of its own, or a browser, have the real cost."""
    monkeypatch.setattr(accounts, "_HASHER", argon2.PasswordHasher(1, 64, 1))


def first_link(service):
    with service.store.writing() as db:
        return f"/welcome/{accounts.invite_first(db)}"


def person(service, name, role):
    path = service.admin.post("/api/invitations", json={"name": name, "role": role}).json()["path"]
    client = service.client()
    assert client.post(path, data={"password": PASSWORD}).status_code == 303
    return client


def test_each_route_refuses_a_stranger_and_the_wrong_role(service):
    found = {
        f"{method} {route.path}"
        for route in routing.iter_route_contexts(service.app.routes)
        for method in route.methods
    }
    assert found > OPEN | ANYONES | ALLOWED["photographer"] | ALLOWED["reader"]
    forged = service.client()
    forged.headers["Authorization"] = f"Bearer {'0' * 64}"
    for route in sorted(found - OPEN):
        method, path = re.sub(r"\{.*?\}", "99", route).split()
        for client in service.stranger, forged:
            assert client.request(method, path).status_code == 401, route
        for role, allowed in ALLOWED.items():
            status = getattr(service, role).request(method, path).status_code
            assert (status == 403) == (route not in allowed | ANYONES) and status < 500, route
        assert service.admin.request(method, path).status_code not in (401, 403, 500), route
    assert service.stranger.get("/health").json() == {"status": "ok"}
    assert "/api/photographs" in service.reader.get("/openapi.json").json()["paths"]


def test_the_first_link_makes_one_administrator_once(service):
    stale, link, browser = first_link(service), first_link(service), service.client()
    fields = {"name": "Ada", "password": PASSWORD}
    assert browser.post(stale, data=fields).status_code == 403
    assert browser.post(link, data=fields | {"password": "short"}).status_code == 422
    reply = browser.post(link, data=fields)
    assert re.search("httponly; samesite=lax", reply.headers["set-cookie"])
    assert "Ada" in browser.get("/administration").raise_for_status().text
    assert service.stranger.post(link, data=fields | {"name": "Eve"}).status_code == 403
    with service.store.writing() as db:
        assert accounts.invite_first(db) is None
    stored = b"".join(path.read_bytes() for path in service.folder.glob("drjax.sqlite*"))
    token = service.admin.headers["Authorization"].split()[1]
    assert not any(secret.encode() in stored for secret in (PASSWORD, token, link[-64:]))


def test_a_session_ends_by_signing_out_by_revoking_and_by_age(service, monkeypatch):
    browser = person(service, "Rita", "reader")

    def sign_in():
        reply = browser.post("/sign-in?next=/audit", data={"name": "rita", "password": PASSWORD})
        return reply.headers.get("location")

    copy = service.client()
    copy.cookies = browser.cookies
    assert copy.get("/queue").status_code == 200
    browser.post("/sign-out")
    assert copy.get("/queue", headers=PAGE).headers["location"] == "/sign-in?next=%2Fqueue"

    with monkeypatch.context() as patch:
        patch.setitem(accounts.SECONDS, accounts.SESSION, -1)
        assert sign_in() == "/audit" and browser.get("/queue").status_code == 401

    assert sign_in() and browser.get("/queue").status_code == 200
    (rita,) = (
        account
        for account in service.admin.get("/api/accounts").json()
        if account["name"] == "Rita"
    )
    service.admin.delete(f"/api/accounts/{rita['id']}").raise_for_status()
    assert browser.get("/queue").status_code == 401 and sign_in() is None


def account_of(service, name):
    return next(row for row in service.admin.get("/api/accounts").json() if row["name"] == name)


def test_guessing_is_stopped_even_for_the_right_password_until_a_reset(service):
    person(service, "Rita", "reader")

    def status(password):
        fields = {"name": "Rita", "password": password}
        return service.stranger.post("/sign-in", data=fields).status_code

    assert [status(f"guess {n}") for n in range(sign_in.MAX_FOR_A_NAME)] == [401] * 5
    assert status(PASSWORD) == 429
    link = service.admin.post(f"/api/accounts/{account_of(service, 'Rita')['id']}/reset").json()
    service.client().post(link["path"], data={"password": f"{PASSWORD}!"})
    assert status(f"{PASSWORD}!") == 303 and account_of(service, "Rita")["role"] == "reader"


def test_behind_a_proxy_each_user_is_throttled_alone(service):
    person(service, "Rita", "reader")
    service.app.state.is_behind_proxy = True

    def status(name, password, address):
        headers = {"X-Forwarded-For": f"192.0.2.99, {address}"}
        fields = {"name": name, "password": password}
        return service.stranger.post("/sign-in", data=fields, headers=headers).status_code

    tries = range(sign_in.MAX_FOR_AN_ADDRESS + 1)
    assert [status(f"name {n}", "guess", "192.0.2.1") for n in tries][-2:] == [401, 429]
    assert status("Rita", PASSWORD, "192.0.2.2") == 303


def test_a_newcomer_never_gets_another_persons_account(service):
    maria = person(service, "Maria", "reader")
    for name, role, query in [
        ("maria", "reader", ""),
        ("Maria", "photographer", ""),
        ("Maria", "reader", "?new=true"),
    ]:
        refused = service.admin.post(f"/api/invitations{query}", json={"name": name, "role": role})
        assert refused.status_code == 409 and "named Maria" in refused.json()["detail"]
    assert maria.get("/queue").status_code == 200
    service.admin.patch(
        f"/api/accounts/{account_of(service, 'Maria')['id']}", json={"role": "photographer"}
    )
    assert maria.get("/queue").status_code == 403


def test_a_revoked_tokens_name_can_be_used_again_and_a_persons_cannot(service):
    old = service.client("reader", "camera")
    person(service, "Rita", "reader")
    for name, status in ("camera", 200), ("Rita", 409):
        wish = {"name": name, "role": "photographer"}
        assert service.admin.post("/api/tokens", json=wish).status_code == 409
        service.admin.delete(f"/api/accounts/{account_of(service, name)['id']}")
        assert service.admin.post("/api/tokens", json=wish).status_code == status
    assert old.get("/api/queue").status_code == 401


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}],
)
def test_another_sites_page_can_change_nothing(service, headers):
    browser = person(service, "Ada", "administrator")
    assert browser.post("/api/outbox/retry", headers=headers).status_code == 403
    assert browser.post("/api/outbox/retry", headers={"Origin": service.url}).status_code == 204


def test_signing_in_leads_to_no_other_site(service):
    browser, fields = person(service, "Rita", "reader"), {"name": "Rita", "password": PASSWORD}
    reply = browser.post("/sign-in", params={"next": "//127.0.0.1:1/a"}, data=fields)
    assert reply.headers["location"] == "/"


def test_a_photographer_sees_only_the_last_day(service):
    service.photograph("P1", "left", 4)
    assert service.photographer.get("/api/photographs/1/thumbnail").status_code == 200
    with service.store.writing() as db:
        db.execute("UPDATE photographs SET arrived = ?", [time.time() - 25 * 3600])
    assert service.photographer.get("/api/photographs/1/thumbnail").status_code == 403
    assert "P1" not in service.photographer.get("/chair/encounters?patient=P1").text
    assert service.photographer.patch("/api/visits/1", json={"patient": "P2"}).status_code == 403
    row = service.send(b"x", patient="P1", eye="left", visit="2026-03-01").json()
    assert [row[key] for key in ("eye_grade", "patient_grade", "patient_refer")] == [None] * 3


def test_a_failure_names_no_patient_and_the_folder_is_private(service, monkeypatch, capsys):
    service.visit("Roe1970")
    monkeypatch.setattr(photographs, "of_visits", lambda *_, **__: {}["Roe" + "1970"])
    assert service.reader.get("/api/visits/1").status_code == 500
    printed = capsys.readouterr()
    assert "KeyError" in printed.out and "Roe1970" not in printed.out + printed.err
    assert not any(
        path.stat().st_mode & 0o077 for path in (service.folder, *service.folder.rglob("*"))
    )
