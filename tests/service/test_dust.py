"""The service maps each camera's dust by itself, removes it, and says when to clean."""

import pytest

from drjax.service import calibration, dust_maps
from tests import dusty
from tests.service import stand_ins


@pytest.fixture
def service(start):
    """Its camera `one` has been mapped on thirty dusty photographs."""
    service = start(works=False, engine=stand_ins.Engine(function=dusty.grade))
    assert grades(service, range(30)) == [2] * 30
    dust_maps.refresh(service.clinic)
    return service


def grades(service, seeds, specks=dusty.SPECKS, camera="one"):
    found = []
    for seed in seeds:
        fields = {"patient": f"P{seed // 2}", "eye": ("left", "right")[seed % 2], "camera": camera}
        fields["visit"] = "2026-03-01"
        number = service.send(dusty.as_file(dusty.eye(seed, specks)), wait=False, **fields).json()[
            "id"
        ]
        service.grader.grade_next()
        found.append(service.reader.get(f"/api/photographs/{number}").json()["grade"])
    return found


def test_a_map_serves_its_own_camera_until_that_is_cleaned(service):
    assert grades(service, range(30, 36)) == [0] * 6
    assert grades(service, [36], camera="two") == [2]
    assert "show 6 dark specks" in service.admin.get("/cameras").text
    one, two = service.admin.get("/api/cameras").json()
    assert one["dust"]["dark"] == 6 and two["dust"] is None
    assert service.reader.get("/api/photographs/31/picture").status_code == 200
    specks = service.reader.get("/api/photographs/31/specks").json()
    places = sorted((round(own["x"] * 272 - 0.5), round(own["y"] * 272 - 0.5)) for own in specks)
    assert places == sorted(dusty.SPECKS)
    assert grades(service, range(38, 42), ()) == [0] * 4
    assert "Clean this camera" not in service.admin.get("/cameras").text


def test_new_dust_is_mapped_after_thirty_more_photographs(service):
    moved = [(x + 9, y + 9) for x, y in dusty.SPECKS]
    grades(service, range(30, 59), moved)
    dust_maps.refresh(service.clinic)
    assert grades(service, [59], moved) == [2]
    dust_maps.refresh(service.clinic)
    assert grades(service, [60], moved) + grades(service, [61]) == [0, 0]


def test_a_calibration_of_the_release_keeps_its_dust_and_an_anchoring_is_made_again(
    service, monkeypatch
):
    monkeypatch.setattr(calibration, "MIN_FOR_ANCHORING", 10)
    decision = '{"rule": "median", "threshold": 0.5}'
    with service.store.writing() as db:
        query = "INSERT INTO adjustments VALUES (1, 'one', ?, 'accepted', 0, ?, 'null', ?, NULL)"
        db.execute(query, [service.engine.metadata.digest, decision, '{"count": 100}'])
    assert grades(service, [30]) == [2]
    assert not service.admin.get("/api/cameras").json()[0]["dust"]["is_removed"]
    with service.store.writing() as db:
        db.execute("UPDATE adjustments SET effect = 'null'")
    assert grades(service, range(32, 52)) == [0] * 20
    (camera,) = service.admin.get("/api/cameras").json()
    assert camera["in_force"] == 2 and len(camera["adjustments"]) == 2
