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
        method, path = re.sub(r"\{.*\}", "99", route).split()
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


def test_guessing_is_stopped_even_for_the_right_password(service):
    person(service, "Rita", "reader")

    def status(password):
        fields = {"name": "Rita", "password": password}
        return service.stranger.post("/sign-in", data=fields).status_code

    assert [status(f"guess {n}") for n in range(sign_in.MAX_FOR_A_NAME)] == [401] * 5
    assert status(PASSWORD) == 429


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
    service.photograph("P1", "left")
    assert service.photographer.get("/api/photographs/1/thumbnail").status_code == 200
    with service.store.writing() as db:
        db.execute("UPDATE photographs SET arrived = ?", [time.time() - 25 * 3600])
    assert service.photographer.get("/api/photographs/1/thumbnail").status_code == 403
    assert "P1" not in service.photographer.get("/chair/encounters?patient=P1").text


def test_a_failure_names_no_patient_and_the_folder_is_private(service, monkeypatch, capsys):
    service.visit("Roe1970")
    monkeypatch.setattr(photographs, "of_visits", lambda db, _: {}["Roe" + "1970"])
    assert service.reader.get("/api/visits/1").status_code == 500
    printed = capsys.readouterr()
    assert "KeyError" in printed.out and "Roe1970" not in printed.out + printed.err
    assert not any(
        path.stat().st_mode & 0o077 for path in (service.folder, *service.folder.rglob("*"))
    )
