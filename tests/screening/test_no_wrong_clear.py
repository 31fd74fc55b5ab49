"""Random clinics, whose ids collide and whose records differ in how they tell people apart."""

import datetime
import random
from typing import NamedTuple

from tests.screening.clinics import Clinic

EYES = [("left", "right"), ("OS", "OD"), ("OI", "OD"), ("gauche", "droit"), ("links", "rechts")]
DATES = "%Y%m%d", "%Y-%m-%d", "%d.%m.%Y", "%d%b%Y", "%d%m%y", "%B %d %Y", "%d-%m-%y", "%b%Y"
HEADINGS = "Date", "Date taken", "Aufnahme", "x"
SURNAMES = "Jones", "Smith", "Müller", "García"


class Encounter(NamedTuple):
    """The truth. No two share a surname, birth date, folder, study or day."""

    number: int
    id: str
    kinds: dict  # For each eye, those of its photographs

    @property
    def may_be_clear(self):
        return all("well" in kinds and "ill" not in kinds for kinds in self.kinds.values())


def encounters(dice, is_ordinary):
    def kinds():
        return dice.choices(["well", "disc", "dark", "poor", "ill"], [9, 1, 2, 1, 1], k=count())

    def count():
        return dice.choice([0, 1, 1, 1, 1, 2, 2])

    usual, fillers = [["7"], ["7", "8"], ["P1", "P2", "P3"]], [["0", "12"], ["1.2E+11", "5"]]
    ids = dice.choice(usual if is_ordinary else usual + fillers)
    return [
        Encounter(n, dice.choice(ids), {0: kinds(), 1: kinds()}) for n in range(dice.randint(1, 4))
    ]


def write(clinic, dice, is_ordinary=False):
    """Records the encounters in one way, with one sign to tell them by. Gives each file's."""
    words, spelling, heading = map(dice.choice, (EYES, DATES, HEADINGS))
    medium = dice.choice(["name", "table", "tags"])
    sign = dice.choice(["folder", "date", "surname", "dated folder"])
    if is_ordinary:
        spelling, heading, sign = dice.choice(DATES[:4]), dice.choice(HEADINGS[:2]), "date"
    owners, rows = {}, [f"image,patient,eye,{heading},Surname"]
    for encounter in encounters(dice, is_ordinary):
        day = datetime.date(2021 + encounter.number, 3, dice.randint(1, 28))
        date, surname = day.strftime(spelling), SURNAMES[encounter.number]
        folder = {"folder": f"site{encounter.number}/", "dated folder": f"{date}/"}.get(sign, "")
        for eye, kinds in encounter.kinds.items():
            for count, kind in enumerate(kinds, 1):
                name = f"{folder}IMG_{len(owners):04}"
                if medium == "name":
                    suffix = {"date": f"_{date}", "surname": f"_{surname}"}.get(sign, "")
                    name = f"{folder}{encounter.id}_{words[eye]}{suffix}_{count}.jpg"
                elif medium == "table":
                    name += ".jpg"
                    cells = date if sign == "date" else "", surname if sign == "surname" else ""
                    rows.append(",".join([name, encounter.id, words[eye], *cells]))
                else:
                    name += ".dcm"
                    tags = {"PatientID": encounter.id, "ImageLaterality": "LR"[eye]}
                    tags |= {"StudyDate": f"{day:%Y%m%d}"} if sign == "date" else {}
                    tags |= {"PatientName": surname} if sign == "surname" else {}
                    tags |= (
                        {"StudyInstanceUID": f"2.25.{encounter.number}"}
                        if dice.random() < 0.5
                        else {}
                    )
                    kind = kind, tags
                clinic.add({name: kind})
                owners[(clinic.folder / name).as_posix()] = encounter
    if medium == "table" and owners:
        (clinic.folder / "list.csv").write_text("\n".join(rows))
    return owners


def test_nobody_with_an_unseen_or_sick_eye_is_cleared(tmp_path):
    cleared = 0
    for seed in range(400):
        clinic = Clinic(tmp_path / str(seed))
        if not (owners := write(clinic, random.Random(seed))):
            continue
        screened, by_visit = clinic.screen()
        for visit in (visit for visit in by_visit if visit.outcome == "clear"):
            own = {
                owners[screened[place].image].number: owners[screened[place].image]
                for place in visit.members
            }
            assert len(own) == 1 and all(encounter.may_be_clear for encounter in own.values()), seed
            cleared += 1
    assert cleared > 50


def test_everyone_who_deserves_it_is_cleared_where_the_records_are_ordinary(tmp_path):
    """Ids may return on another day, and names hold only an id, eye, date and counter."""
    deserving = 0
    for seed in range(400):
        clinic = Clinic(tmp_path / str(seed))
        if not (owners := write(clinic, random.Random(seed), is_ordinary=True)):
            continue
        screened, by_visit = clinic.screen()
        places = [visit.members[0] for visit in by_visit if visit.outcome == "clear"]
        cleared = {owners[screened[place].image].number for place in places}
        assert cleared == {owner.number for owner in owners.values() if owner.may_be_clear}, seed
        deserving += len(cleared)
    assert deserving > 200
