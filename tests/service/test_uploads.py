"""Many uploads at once, and those that break off."""

import concurrent.futures
import socket
import threading
import time

from drjax.service import arrivals
from drjax.service.web import api_photographs, shield
from tests.service import stand_ins


def half_an_upload(service):
    connection = socket.create_connection(("127.0.0.1", service.photographer.base_url.port))
    connection.sendall(
        f"POST /api/photographs HTTP/1.1\r\nHost: a\r\nContent-Length: 9000\r\nAuthorization: "
        f"{service.photographer.headers['Authorization']}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n".encode()
    )
    return connection


def test_only_a_few_uploads_are_in_memory_at_once(service, monkeypatch):
    of_form, inside, counts = arrivals.of_form, set(), []

    def slowly(*arguments):
        inside.add(threading.get_ident())
        counts.append(len(inside))
        time.sleep(0.05)
        inside.remove(threading.get_ident())
        return of_form(*arguments)

    monkeypatch.setattr(arrivals, "of_form", slowly)
    with concurrent.futures.ThreadPoolExecutor(24) as senders:
        list(senders.map(lambda number: service.photograph(f"P{number}", "left"), range(24)))
    assert len(counts) == 24 and max(counts) <= 3


def test_dead_uploads_free_their_slots_in_silence(start, monkeypatch, capsys, eventually):
    monkeypatch.setattr(api_photographs, "MAX_ARRIVING", 2)
    monkeypatch.setattr(shield, "SILENT_SECONDS", 2)
    service, content = start(), stand_ins.picture("left")
    with half_an_upload(service) as silent, half_an_upload(service) as dropped:
        eventually(service.app.state.uploads.arriving.locked)
        refused = service.send(content, patient="P1", eye="left", visit="1")
        assert refused.status_code == 429 and refused.headers["Retry-After"]
        dropped.close()
        assert b" 408 " in silent.recv(100)
    assert service.photograph("P1", "left")["status"] == "ok"
    assert "failed" not in capsys.readouterr().out
